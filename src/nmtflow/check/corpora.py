"""Reads every corpus and every external system's file, unless a check has read the same content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Literal

from nmtflow.check.scratch import passed, whose
from nmtflow.config.schema import Filter
from nmtflow.data.corpora import Corpora, Corpus, content_of
from nmtflow.data.names import Languages
from nmtflow.data.words import relevant
from nmtflow.model.layout import ScoredSet
from nmtflow.plan.added_sets import split_digest
from nmtflow.plan.corpora import Identity, profile_of
from nmtflow.plan.corpus_tasks import Synthesis
from nmtflow.plan.directions import pair_of
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.runtime import console
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import UserError

SAMPLE_PAIRS = 200
# Of the pairs in a corpus, most may be copies, duplicates or empty.
_TIMES_AS_MANY = 5
# Aligning loses some sentences, and dev and test take whole documents.
_MOST_YIELD, _MOST_DRAWN = 0.7, 0.4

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


def _is_split(experiment: Experiment) -> bool:
    data = experiment.data(SPLIT)
    return Path(data.stats).exists() and split_digest(data) == experiment.digests[SPLIT]


def _try_split(experiment: Experiment) -> None:
    config, corpora = experiment.config, experiment.corpora.without(experiment.added.names)
    counts = {} if experiment.drawn_before else dict(experiment.counts)
    hold_out = [corpus.hold_out for corpus in corpora.train]
    sets = {name: _identity(each) for name, each in corpora.held_out().items()}
    settings = [experiment.languages, counts, hold_out, config.seed, config.clean.model_dump()]
    if not (cache := passed("split", _identity(corpora.train), sets, settings)).read():
        from nmtflow.check import reading

        try:
            reading.try_split(config, corpora, counts, experiment.languages)
        except UserError as error:
            raise (
                UserError(f"in {experiment.pair}, {error}") if experiment.pair else error
            ) from None
        cache.write()


def _refuse_shared_sets(experiment: Experiment) -> None:
    """Refuse a dev that is much like a test. A split that is made already stays as it is."""
    config, sets = experiment.config, experiment.corpora.held_out()
    exempt = {name for name, each in config.extra_tests.items() if each.allow_overlap}
    if _is_split(experiment):
        exempt |= {"test", *config.extra_tests} - {*experiment.added.names}
    sets = {name: each for name, each in sets.items() if name not in exempt}
    cache = passed("sets", experiment.languages, {n: _identity(each) for n, each in sets.items()})
    if config.clean.drop_held_out and len(sets) > 1 and not cache.read():
        from nmtflow.check import reading

        reading.refuse_shared_sets(sets, experiment.languages)
        cache.write()


def _refuse_large_sets(counts: dict[str, int], drawn_from: float, pairs: float) -> None:
    """Refuse a draw that would take most documents, of which it is not yet known what they give."""
    if (taken := sum(counts.values())) > (
        most := min(drawn_from * _MOST_YIELD, pairs * _MOST_DRAWN)
    ):
        keys = " and ".join(f"`{name}: {max(1, int(most / 3 / len(counts)))}`" for name in counts)
        raise UserError(
            f"dev and test ask for {taken:,} pairs, but the documents and corpora that they are "
            f"drawn from give only about {round(drawn_from):,}.\nSet {keys}, or add documents."
        )


def refuse_too_few_pairs(top: Experiment) -> None:
    for pair in top.pairs:
        _refuse_too_few(pair)


def _refuse_too_few(top: Experiment) -> None:
    """Raise the split's error if dev and test may take all pairs. Large corpora are not read."""
    taken, corpora = sum(top.counts.values()), top.corpora
    if not taken or not all(file.path.exists() for c in corpora.users_own() for file in c.files):
        return
    drawn_from = [corpus for corpus in corpora.train if corpus.hold_out]
    pairs = 1e6 * profile_of(drawn_from, top.languages).pairs if drawn_from else 0
    if any(corpus.align for corpus in corpora.train):
        _refuse_large_sets(dict(top.counts), pairs, 1e6 * top.workload.train.pairs)
    elif pairs < _TIMES_AS_MANY * taken + 100 and not _is_split(top):
        _try_split(top)


class _Reader:
    def __init__(self, languages: Languages, needs_spaces: bool, filters: bool) -> None:
        self._languages, self._heeds = languages, (needs_spaces, filters)
        self.summaries: dict[str, dict[str, Any] | None] = {}
        self.faults: list[UserError] = []

    def _summary(self, corpora: Sequence[Corpus], use: Use) -> dict[str, Any] | None:
        """Return what reading found, or None for a corpus that is refused or is synthetic."""
        if any(corpus.is_synthetic for corpus in corpora):
            return None
        cache = passed("corpora", self._languages, use, _identity(corpora))
        if cache.name not in self.summaries:
            summary = self.summaries[cache.name] = cache.read() or self._read(corpora, use, cache)
            for warning in relevant(summary["warnings"] if summary else (), *self._heeds):
                console.warn(warning)
        return self.summaries[cache.name]

    def _read(self, corpora: Sequence[Corpus], use: Use, cache: Cache) -> dict[str, Any] | None:
        from nmtflow.check import reading

        console.tell(f"Reading {', '.join(corpus.name for corpus in corpora)}")
        try:
            if corpora[0].align:
                summary = reading.read_documents(corpora[0].made_from, self._languages)
            elif use == "train":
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

    def check(self, experiment: Experiment) -> None:
        """Raise an error unless an experiment's corpora can be split."""
        config, corpora = experiment.config, experiment.corpora
        counts = {} if experiment.drawn_before else experiment.counts
        train = [self._summary([corpus], "train") for corpus in corpora.train]
        own = [self._summary(each, "held out") for each in corpora.held_out().values()]
        if all(own):
            _refuse_shared_sets(experiment)
        if not all([*train, *own]):
            return
        if any(corpus.align for corpus in corpora.train):
            both = zip(corpora.train, train, strict=True)
            found = [(corpus.hold_out, each["pairs"]) for corpus, each in both if each]
            _refuse_large_sets(
                dict(counts), sum(n for may, n in found if may), sum(n for _, n in found)
            )
            return
        taken = sum(counts.values()) + sum(each["pairs"] for each in own if each)
        usable = [
            each["distinct"] * (each["right_language"] if config.clean.drop_wrong_language else 1)
            for corpus, each in zip(corpora.train, train, strict=True)
            if each and (corpus.hold_out or not counts)
        ]
        # Corpora may repeat each other, and a held-out sentence can take several pairs with it.
        if max(usable, default=0) <= 3 * taken + 100:
            _try_split(experiment)

    def check_lengths(self, corpus: Corpus, limits: Filter, unit: str) -> None:
        """Raise an error if the length filter, counting in this `unit`, drops most of a corpus."""
        cache = passed("lengths", self._languages, _identity([corpus]), dict(limits), unit)
        if (summary := self._summary([corpus], "train")) and not cache.read():
            from nmtflow.check import reading

            reading.refuse_losses(summary["lengths"], limits, unit)
            cache.write()


def corpus_faults(
    project: Project,
) -> tuple[list[UserError], Sample, Callable[[Experiment], Sample]]:
    """Return the faults, a sample of all that could be read, and a way to sample one pair."""
    top = project.top
    filters = any(each.config.clean.min_similarity is not None for each in project.everything)
    pairs = [pair for each in project.everything for pair in each.pairs]
    readers = {e.languages: _Reader(e.languages, project.needs_spaces, filters) for e in pairs}
    sharers, filtered = defaultdict(list), defaultdict(list)
    for experiment in pairs:
        sharers[experiment.data(SPLIT).split].append(experiment)
    for experiment in (each for each in pairs if each.name and each.trains):
        unit = "tokens" if experiment.tokenizer.needs_spaces and not experiment.parent else "words"
        limits = experiment.data(SPLIT).split, str(experiment.config.filter)
        filtered[limits, unit].append(experiment)
    refused: dict[str, list[str]] = defaultdict(list)
    for alike in sharers.values():
        try:
            readers[alike[0].languages].check(alike[0])
        except UserError as error:
            refused[str(error)] += [each.name for each in alike]
    for (_, unit), alike in filtered.items():
        for corpus in alike[0].corpora.train:
            try:
                readers[alike[0].languages].check_lengths(corpus, alike[0].config.filter, unit)
            except UserError as error:
                refused[str(error)] += [each.name for each in alike]
    for work in project.lineage.corpus_tasks.values():
        if isinstance(work, Synthesis):
            readers[work.languages].check_monolingual(work)
    faults = [fault for reader in readers.values() for fault in reader.faults]
    for message, names in refused.items():
        faults.append(UserError(("" if top.name in names else whose(names, project)) + message))
    sample = _in_turn(each for reader in readers.values() for each in reader.summaries.values())
    return faults, sample, lambda pair: readers[pair.languages].sample(pair.corpora)


def _doubts(top: Experiment, scored: ScoredSet, corpus: Corpus) -> list[str]:
    """`top` is the top level on the set's pair of languages."""
    from nmtflow.data import lines
    from nmtflow.data.clean import pairs
    from nmtflow.data.clean.held_out import read_own
    from nmtflow.evaluate.external import doubts, translations

    name, languages = scored.held_out, Languages(*scored.direction)
    if name in top.counts:
        if not top.rounds[1:]:  # A later round may draw fewer.
            translations(corpus, languages, scored.name, top.counts[name])
        return []
    own = read_own(top.corpora.own[name], top.languages)
    source, target = pairs.SIDES if languages == top.languages else pairs.SIDES[::-1]
    found = translations(corpus, languages, scored.name, len(own.pairs))
    texts = own.pairs[source], *(each[target] for each in own.references)
    return doubts(corpus, found, *map(lines.to_strings, texts))


def system_faults(project: Project) -> list[UserError]:
    faults = []
    for system in project.lineage.external:
        for scored, corpus in zip(system.scored, system.corpora, strict=True):
            top, name = project.top.on(pair_of(scored.direction, project.config)), scored.held_out
            held_out = top.counts.get(name) or Identity.of(top.corpora.own[name])
            cache = passed("system", scored.direction, corpus.name, Identity.of([corpus]), held_out)
            try:
                doubts = cache.answer(partial(_doubts, top, scored, corpus))
            except UserError as error:
                faults.append(error)
                continue
            for warning in doubts:
                console.warn(warning)
    return faults
