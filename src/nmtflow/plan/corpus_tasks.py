"""Work on one corpus, which all experiments that name it share: a model translates it, its
documents are aligned, a filter scores its pairs, or it holds an external system's translations."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nmtflow.config.corpus import TrainingEntry
from nmtflow.config.search import SAMPLED_BLOCK
from nmtflow.data.ancestry import Ancestry, TrainingText
from nmtflow.data.corpora import Corpus, Source, content_digest, text_bytes
from nmtflow.data.names import Languages
from nmtflow.data.profile import together
from nmtflow.model import layout
from nmtflow.model.layout import ScoredSet
from nmtflow.plan.corpora import profile_of
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.rounds import Round
from nmtflow.plan.scoring import WHOLE, Scorer
from nmtflow.plan.sizing import estimate, gpu
from nmtflow.plan.sizing.formula import CorpusWorkload, Workload
from nmtflow.plan.steps.data import ALIGN, SCORE_PAIRS
from nmtflow.plan.steps.declaration import CONCATENATE, SPLIT, Stage, Step, shard_names
from nmtflow.plan.steps.synthesis import SYNTHESIS, SYNTHESIZE
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import MadeFolder, SyntheticFolder

# A shard should be short enough to lose, and there should be few enough for any site's limits.
_SHARD_SECONDS, _MOST_SHARDS = 1200, 64
_LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS = 10_000, 4
_LONGEST_LABEL = 60
# With less to do, a job array on CPUs is done before a GPU would be free.
_WORTH_A_GPU_SECONDS = 50 * 3600
_GPU_SHARDS_ARE_LONGER = 6  # Each waits in the queue anew.


def plain(words: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9.-]+", words))[:_LONGEST_LABEL].lstrip(".-") or "text"


def label(words: str, settings: object) -> str:
    """Return a name for files and jobs. It stays the same when other work is added to a project."""
    return f"{plain(words)}-{digest(settings)[:6]}"


@dataclass(frozen=True, eq=False, kw_only=True)
class CorpusTask:
    """It stands where other jobs have their `Experiment`."""

    name: str
    """The wildcard `text` of its jobs."""
    steps: tuple[Step, ...]
    corpora: list[Corpus]
    """What its first step reads."""
    experiment: Experiment
    """The one whose model does the work, or else one that needs it."""
    languages: Languages
    """The pair of languages that it is read for."""
    digests: Mapping[Stage, str]

    @cached_property
    def workload(self) -> CorpusWorkload:
        return self._in_one_shard()

    def _in_one_shard(self, **own: Any) -> CorpusWorkload:
        whole = self.experiment.workload
        model = {each.name: getattr(whole, each.name) for each in fields(Workload)}
        own |= {"shards": 1, "on_gpu": False, "text": profile_of(self.corpora, self.languages)}
        return CorpusWorkload(**model | own)

    def _cpu_seconds(self, step: Step, work: CorpusWorkload) -> float:
        step = self.declared(step)
        return estimate.cpu_seconds(step.sized_as, step.cost(work, 1))

    @staticmethod
    def _sharded(work: CorpusWorkload, seconds: float) -> CorpusWorkload:
        small = min(int(1e6 * work.text.pairs / _LINES_WORTH_A_SHARD), _MOST_SMALL_SHARDS)
        shards = max(1, small * (not work.on_gpu), math.ceil(seconds / _SHARD_SECONDS))
        blocks = math.ceil(1e6 * work.text.pairs / (work.sampled_block or 1)) or 1
        return replace(work, shards=min(shards, blocks, _MOST_SHARDS))

    def declared(self, step: Step) -> Step:
        return self.experiment.declared(step)

    def jobs(self, step: Step) -> list[dict[str, str]]:
        """Return the wildcards of each job of one of its steps."""
        return step.jobs(self.workload, {"text": self.name})


@dataclass(frozen=True, eq=False, kw_only=True)
class Synthesis(CorpusTask):
    """One monolingual text with the model that translates it."""

    entry: TrainingEntry
    """It is in the direction of the data."""
    title: str
    seed: int
    was_begun: bool
    """Whether its jobs have been run or queued with this digest."""
    may_use_gpus: bool = False
    """Whether a run that trains on the result has GPUs."""

    @property
    def side(self) -> int:
        """Which side of the data the text is."""
        return int(bool(self.entry.back_translate))

    @property
    def folder(self) -> SyntheticFolder:
        return self.experiment.output.synthetic(self.name)

    @property
    def sides(self) -> list[str]:
        return [f"{self.folder.pairs}.{code}" for code in self.languages]

    @property
    def direction(self) -> Languages:
        """The direction in which its model translates."""
        return self.languages.reverse if self.side else self.languages

    @property
    def corpus(self) -> Corpus:
        """The corpus that it will make."""
        files = [Source(path=Path(side), made=self.digests[SYNTHESIS]) for side in self.sides]
        return Corpus(name=self.title, files=files, hold_out=False, made_from=self.corpora)

    @property
    def is_finished(self) -> bool:
        shards = (Path(self.folder.translations, name) for name in shard_names(self.workload))
        return self.was_begun and all(map(Path.exists, shards))

    @cached_property
    def has_other_weights(self) -> bool:
        """Whether its model is no longer the one that translated, although its digest is."""
        weights = content_digest(Path(self.experiment.model, layout.FILES[0]))
        note = self.folder.model_hash
        return bool(weights) and note.exists() and note.read_text() != weights

    def shared_with(self, entry: TrainingEntry, user: Experiment) -> "Synthesis":
        """Return the work with what a further run asks of it. The larger request wins."""
        both = {key: [getattr(e, key) for e in (self.entry, entry)] for key in ("gpus", "shards")}
        asked = {k: max((v for v in own if v is not None), default=None) for k, own in both.items()}
        may_use_gpus = self.may_use_gpus or user.config.train.on_gpu
        return replace(self, entry=self.entry.model_copy(update=asked), may_use_gpus=may_use_gpus)

    @cached_property
    def workload(self) -> CorpusWorkload:
        entry, config, cluster = self.entry, self.experiment.config, self.experiment.config.cluster
        search = config.translate.model_copy(update={"beam": 1 if entry.sample else entry.beam})
        config = config.model_copy(update={"translate": search})
        work = self._in_one_shard(config=config, sampled_block=SAMPLED_BLOCK * bool(entry.sample))
        seconds = self._cpu_seconds(SYNTHESIZE, work)
        # A model that needs a GPU for the held-out sets needs one for any text.
        is_worth_it = self.may_use_gpus and seconds > _WORTH_A_GPU_SECONDS
        is_worth_it = (
            is_worth_it and gpu.can_translate(cluster)
        ) or self.experiment.workload.on_gpu
        if entry.gpus or (entry.gpus is None and is_worth_it):
            work = replace(work, on_gpu=True)
            seconds = gpu.translating(seconds, 1e6 * work.text.pairs)[1] / _GPU_SHARDS_ARE_LONGER
        return replace(work, shards=entry.shards) if entry.shards else self._sharded(work, seconds)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scoring(CorpusTask):
    """The pairs of one item of `corpora`, with what scores them. No threshold is a part of it."""

    scorer: Scorer

    @cached_property
    def workload(self) -> CorpusWorkload:
        if self.scorer.step is not SCORE_PAIRS:
            return self._in_one_shard()
        work = self._in_one_shard(**self.scorer.sizes)
        return self._sharded(work, self._cpu_seconds(SCORE_PAIRS, work))

    def files(self) -> Iterator[str]:
        for shard in shard_names(self.workload) if self.scorer.step is SCORE_PAIRS else [WHOLE]:
            yield self.experiment.output.data().pair_scores(self.name, shard)


@dataclass(frozen=True, eq=False, kw_only=True)
class Alignment(CorpusTask):
    """The documents of one item of `corpora`. Each of its `corpora` is one with its translation."""

    title: str
    encoder: Scorer

    @property
    def folder(self) -> MadeFolder:
        return self.experiment.output.aligned(self.name)

    @cached_property
    def workload(self) -> CorpusWorkload:
        largest = profile_of([max(self.corpora, key=lambda c: text_bytes([c]))], self.languages)
        work = self._in_one_shard(**self.encoder.sizes, largest_document=largest.text)
        shards = self._sharded(work, self._cpu_seconds(ALIGN, work)).shards
        return replace(work, shards=min(shards, len(self.corpora)))


@dataclass(frozen=True, eq=False, kw_only=True)
class ExternalSystem(CorpusTask):
    """One of `systems`: translations that were made elsewhere."""

    title: str
    """Its name in the config, which may be any text."""
    scored: list[ScoredSet]
    """The set of each of its `corpora`."""

    @property
    def folder(self) -> str:
        return self.experiment.output.system(self.name)

    def declared(self, step: Step) -> Step:
        return step


@dataclass(frozen=True, eq=False, kw_only=True)
class HoldOut(CorpusTask):
    """The job that draws the sets of one round. Its experiment has all the pairs."""

    round: Round
    earlier: list[Round]
    avoided: Ancestry

    @property
    def pairs(self) -> list[Experiment]:
        return [each for each in self.experiment.pairs if each.pair in self.round.settings["pairs"]]

    def texts(self, scores: Callable[[Experiment, str], list[str]]) -> list[dict[str, object]]:
        """Return what the job is told of each pair, with the sets that no earlier round has."""
        keys = {*self.round.settings["sets"]}
        if not self.experiment.variants[SPLIT]:
            keys = keys.difference(*(each.settings["sets"] for each in self.earlier))
        found = []
        for pair in self.experiment.pairs:
            own = pair.corpora.without(
                [n for n in pair.corpora.own if f"{n}.{pair.pair}" not in keys]
            )
            text: dict[str, object] = {"languages": pair.languages}
            if pair.pair in self.round.settings["pairs"]:
                data = pair.data(CONCATENATE)
                text |= {"concatenated": data.pairs, "contents": data.contents}
                text |= {"counts": {} if pair.drawn_before else pair.counts}
                text |= {
                    "similarities": scores(pair, "score_pairs"),
                    "answers": scores(pair, "run_filter"),
                }
            elif not own.own:
                continue
            found.append(text | {"corpora": own.model_dump(mode="json")})
        return found

    @cached_property
    def trained(self) -> Ancestry:
        """The training text of the earlier rounds, if anything is to be drawn."""
        whole, own = self.experiment, self.round.settings["pairs"]
        settled = {name for each in self.earlier for name in each.settings["pairs"]} - {*own}
        texts = (
            TrainingText.of_split("", e.data(SPLIT).split, e.languages, 1e6 * e.workload.train.text)
            for e in whole.pairs
            if e.pair in settled and whole.config.drawn and not whole.variants[SPLIT]
        )
        return Ancestry(texts=tuple(texts))

    @cached_property
    def workload(self) -> CorpusWorkload:
        text = together([each.workload.train for each in self.pairs])
        return self._in_one_shard(train=text, avoided=Ancestry.of(self.avoided, self.trained))

    def declared(self, step: Step) -> Step:
        return step
