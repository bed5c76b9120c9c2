"""Reads the file of each outside system, and compares it with its set as far as that is known."""

from nmtflow import console
from nmtflow.check.cache import CheckCache
from nmtflow.corpus.corpora import Corpus
from nmtflow.errors import UserError
from nmtflow.project.digests import identity
from nmtflow.project.outside import OutsideSystem
from nmtflow.project.project import Project


def _doubts(system: OutsideSystem, name: str, corpus: Corpus) -> list[str]:
    from nmtflow.corpus import lines, pairs  # The readers are slow to import.
    from nmtflow.corpus.held_out import read_own
    from nmtflow.evaluate.outside import doubts, translations

    top, languages = system.experiment, system.languages
    if name in top.config.drawn:
        translations(corpus, languages, name, top.config.drawn[name])
        return []
    own = read_own(top.corpora.own[name], languages).pairs
    found = translations(corpus, languages, name, len(own))
    return doubts(corpus, found, *(lines.to_strings(own[side]) for side in pairs.SIDES))


def findings(project: Project) -> list[UserError]:
    faults, top = [], project.top
    for system in project.lineage.outside:
        for name, corpus in zip(system.sets, system.corpora, strict=True):
            held_out = top.config.drawn.get(name) or identity(top.corpora.own[name])
            cache = CheckCache(
                "system", system.languages, corpus.name, identity([corpus]), held_out
            )
            try:
                if not (known := cache.read()):
                    cache.write(**(known := {"warnings": _doubts(system, name, corpus)}))
            except UserError as error:
                faults.append(error)
                continue
            for warning in known["warnings"]:
                console.warn(warning)
    return faults
