"""Reads the file of each outside system, and compares it with its set as far as that is known."""

from nmtflow.check.cache import CheckCache
from nmtflow.data.corpora import Corpus
from nmtflow.plan.digests import identity
from nmtflow.plan.outside import OutsideSystem
from nmtflow.plan.project import Project
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError


def _doubts(system: OutsideSystem, name: str, corpus: Corpus) -> list[str]:
    from nmtflow.data import lines
    from nmtflow.data.clean import pairs
    from nmtflow.data.clean.held_out import read_own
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
