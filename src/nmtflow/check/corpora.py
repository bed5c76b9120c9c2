"""Reads every corpus and every external system's file, unless a check has read the same content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any, Literal

from nmtflow.check.scratch import passed, whose
from nmtflow.config.schema import Config
from nmtflow.data.corpora import Corpora, Corpus, content_of
from nmtflow.data.names import Languages
from nmtflow.data.words import relevant
from nmtflow.plan.corpora import Identity
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.plan.text_work import ExternalSystem, Synthesis
from nmtflow.runtime import console
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import UserError

SAMPLE_PAIRS = 200

Sample = list[list[str]]
Use = Literal["train", "held out"] | int
"""What a corpus is for. A number is the side that a model is to translate."""


def _in_turn(summaries: Iterable[dict[str, Any] | None]) -> Sample:
    samples = [summary.get("sample", []) for summary in summaries if summary]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*samples))), SAMPLE_PAIRS))


def _identity(corpora: Sequence[Corpus]) -> object:
    # With their names, which can decide the format and which the warnings give.
    return [
        [corpus.model_dump(exclude={"hold_out"}), [content_of(f) for f in corpus.files]]
        for corpus in corpora
    ]


class _Reader:
    def __init__(self, languages: Languages, needs_spaces: bool, filters: bool) -> None:
        self._languages, self._heeds = languages, (needs_spaces, filters)
        self.summaries: dict[str, dict[str, Any] | None] = {}
        self.faults: list[UserError] = []

    def _summary(self, corpora: Sequence[Corpus], use: Use) -> dict[str, Any] | None:
        """Return what reading found, or None for a corpus that is refused or is not made yet."""
        if any(corpus.is_made for corpus in corpora):
            return None
        cache = passed("corpus", self._languages, use, _identity(corpora))
        if cache.name not in self.summaries:
            summary = self.summaries[cache.name] = cache.read() or self._read(corpora, use, cache)
            for warning in relevant(summary["warnings"] if summary else (), *self._heeds):
                console.warn(warning)
        return self.summaries[cache.name]

    def _read(self, corpora: Sequence[Corpus], use: Use, cache: Cache) -> dict[str, Any] | None:
        from nmtflow.check import reading

        console.tell(f"Reading {', '.join(corpus.name for corpus in corpora)}")
        try:
            if use == "train":
                summary = reading.read_training(corpora[0], self._languages)
            elif use == "held out":
                summary = reading.read_held_out(corpora, self._languages)
            else:
                summary = reading.read_monolingual(corpora, self._languages, use)
        except UserError as error:
            self.faults.append(error)
        except OSError as error:
            self.faults.append(UserError(f"cannot read {corpora[0].name}: {error}.\nMend that."))
        else:
            cache.write(summary)
            return summary
        return None

    def sample(self, corpora: Corpora) -> Sample:
        return _in_turn(self._summary([corpus], "train") for corpus in corpora.train)

    def check_monolingual(self, synthesis: Synthesis) -> None:
        self._summary(synthesis.corpora, synthesis.side)

    def check(self, config: Config, corpora: Corpora, counts: dict[str, int], start: str) -> None:
        """Check that the corpora can be split.

        `counts` are the sets to draw from these corpora, and `start` begins a message.
        """
        train = [self._summary([corpus], "train") for corpus in corpora.train]
        own = [self._summary(each, "held out") for each in corpora.held_out().values()]
        if not all([*train, *own]):
            return
        taken = sum(counts.values()) + sum(each["pairs"] for each in own if each)
        usable = [
            each["distinct"] * (each["right_language"] if config.clean.drop_wrong_language else 1)
            for corpus, each in zip(corpora.train, train, strict=True)
            if each and (corpus.hold_out or not counts)
        ]
        # Corpora may repeat each other, and a held-out sentence can take several pairs with it.
        if max(usable, default=0) > 3 * taken + 100:
            return
        hold_out = [corpus.hold_out for corpus in corpora.train]
        sets = {name: _identity(each) for name, each in corpora.held_out().items()}
        settings = [self._languages, counts, hold_out, config.seed, config.clean.model_dump()]
        if (cache := passed("split", _identity(corpora.train), sets, settings)).read():
            return
        from nmtflow.check import reading

        try:
            reading.try_split(config, corpora, counts, self._languages)
        except UserError as error:
            self.faults.append(UserError(f"{start}{error}"))
        else:
            cache.write()


def corpus_faults(project: Project) -> tuple[list[UserError], Sample, Callable[[Corpora], Sample]]:
    """Return the faults, a sample of all that could be read, and a way to sample some corpora."""
    top = project.top
    filters = any(each.config.clean.min_similarity is not None for each in project.everything)
    reader = _Reader(Languages(top.config.source, top.config.target), project.needs_spaces, filters)
    sharers = defaultdict(list)
    for experiment in project.everything:
        sharers[experiment.variants[SPLIT]].append(experiment)
    for first, *others in sharers.values():
        names = [] if first is top else [each.name for each in (first, *others)]
        counts = top.config.drawn if first is top else {}
        reader.check(first.config, first.corpora, counts, whose(names, project))
    for work in project.lineage.text_work.values():
        if isinstance(work, Synthesis):
            reader.check_monolingual(work)
    return reader.faults, _in_turn(reader.summaries.values()), reader.sample


def _doubts(system: ExternalSystem, name: str, corpus: Corpus) -> list[str]:
    from nmtflow.data import lines
    from nmtflow.data.clean import pairs
    from nmtflow.data.clean.held_out import read_own
    from nmtflow.evaluate.external import doubts, translations

    top, languages = system.experiment, system.experiment.languages
    if name in top.config.drawn:
        translations(corpus, languages, name, top.config.drawn[name])
        return []
    own, (source, target) = read_own(top.corpora.own[name], languages), pairs.SIDES
    found = translations(corpus, languages, name, len(own.pairs))
    texts = own.pairs[source], *(each[target] for each in own.references)
    return doubts(corpus, found, *map(lines.to_strings, texts))


def system_faults(project: Project) -> list[UserError]:
    faults, top = [], project.top
    for system in project.lineage.external:
        for name, corpus in zip(system.sets, system.corpora, strict=True):
            held_out = top.config.drawn.get(name) or Identity.of(top.corpora.own[name])
            cache = passed(
                "system", system.experiment.languages, corpus.name, Identity.of([corpus]), held_out
            )
            try:
                doubts = cache.answer(partial(_doubts, system, name, corpus))
            except UserError as error:
                faults.append(error)
                continue
            for warning in doubts:
                console.warn(warning)
    return faults
