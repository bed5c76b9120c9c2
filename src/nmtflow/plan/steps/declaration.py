"""What is declared about a step of the workflow, and about the stage whose settings it follows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, Self

from nmtflow.config.schema import Config
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.plan.sizing.formula import CorpusSize, Formula, Workload
from nmtflow.runtime.paths import DataFolder, SubwordFolder


@dataclass(frozen=True, eq=False)
class Stage:
    """A part of the workflow that depends on some keys of the config, and on earlier stages.

    Experiments that agree on all of those settings share the stage's jobs.
    """

    name: str
    keys: tuple[str, ...] = ()
    """The top-level keys that it reads. Corpora count by their text instead."""
    after: "Stage | None" = None
    version: int = 1
    """Raise it when its steps come to write something else for the same settings."""
    is_costly: bool = True
    """Whether its results outlast a new version, until `nmtflow refresh`."""
    resumes: bool = False
    """Whether its job goes on from earlier work when only the end of that work changes."""
    size_key: str | None = None
    """For a tokenizer: the key whose value is in the name of its folder, as in `bpe-8000`."""
    per_model: bool = False
    """Whether its jobs and folders are named for an experiment."""
    per_text: bool = False
    """Whether they are named for one item of `corpora`, and shared by all that name it."""

    per_pair: bool = False
    """Whether each pair of a project's languages goes through it alone."""

    def of(self, part: str) -> Self:
        """Return the stage under the name by which its choices for one pair are recorded."""
        return replace(self, name=f"{self.name} {part}") if part else self

    def has_key(self, dotted: str) -> bool:
        return dotted.partition(".")[0] in self.keys

    def chain(self) -> Iterator["Stage"]:
        """Yield the stages from the first to this one."""
        yield from self.after.chain() if self.after else ()
        yield self


FIND = Stage("find", ("corpora", "subfolders"), is_costly=False)
"""It has no jobs. It holds the defaults that decide which text there is, for all experiments."""
CONCATENATE = Stage("concatenate", version=2, per_pair=True)
SPLIT = Stage("split", ("dev", "test", "seed", "clean"), CONCATENATE, version=2, per_pair=True)
FILTER = Stage("filter", ("filter",), after=SPLIT, per_pair=True)
SAMPLING = Stage("sampling")
"""It has no jobs. It holds the temperature that `auto` chose for several directions."""
# The stage of an experiment's tokenizer comes between FILTER and these two.
TRAIN = Stage("train", ("train",), version=2, resumes=True, per_model=True)
TRANSLATE = Stage("translate", ("translate",), version=2, is_costly=False, per_model=True)
SCORE = Stage("score", ("metrics", "bleu_tokenizer", "comet_model"), is_costly=False)
"""How all systems are scored. Its digest joins that of the translations."""


def shard_names(work: Workload) -> list[str]:
    return [f"{number}-of-{work.shards}" for number in range(1, work.shards + 1)]


def small_job(work: Workload, threads: int) -> Formula:
    """Return the cost of a step that streams the corpus in one thread and keeps little of it."""
    return Formula(1, {"base": 150}, {"base": 5, "text": work.corpus.text / 2})


@dataclass(frozen=True)
class Step:
    """The one declaration of a step. Its rule adds only the files and the arguments."""

    name: str
    """The name of its rule."""
    function: str
    """What a job calls, as `MODULE:FUNCTION` inside the package `nmtflow`."""
    stage: Stage | None
    """The settings that it depends on. None for a step that runs once, after every experiment."""
    cost: Callable[[Workload, int], Formula] = small_job
    """The memory and time of one job that may use the given number of threads."""
    target: Literal["data", "all"] | None = None
    """The target that asks for its outputs. With None, it runs when another step needs it."""
    wildcards: Mapping[str, Callable[[Workload], list[str]]] = field(default_factory=dict)
    """Its wildcards beyond those of its stage, each with a function that gives all its values."""
    for_each_pair: bool = False
    """Whether it has a job for each pair of languages, although they share its stage."""
    in_trainer: bool = False
    """Whether it runs in the trainer's environment. A model's step that does so replaces it."""
    in_comet: bool = False
    """Whether it runs in COMET's environment."""
    trains: bool = False
    """Whether it may use GPUs and several nodes, and goes on in a new job after a time limit."""
    fitted_as: str | None = None
    """The name of its coefficients and its history, where similar steps share them."""
    warn: Callable[[Config], None] | None = None
    """Gives, before the job is queued, the warnings that it would otherwise give only in a log."""
    for_pretrained: "Step | None" = None
    """What holds in place of this declaration for a model that starts from a pretrained one."""

    def with_pretrained(self, cost: Callable[[Workload, int], Formula], **changes: Any) -> Self:
        """Return this step with another cost, and any other changes, for pretrained models."""
        other = replace(self, cost=cost, fitted_as=f"{self.name}_published", **changes)
        return replace(self, for_pretrained=other)

    def jobs(self, work: Workload, of_stage: Mapping[str, str]) -> list[dict[str, str]]:
        """Return the wildcards of each of its jobs, given those of its stage."""
        values = product(*(each(work) for each in self.wildcards.values()))
        return [{**of_stage, **dict(zip(self.wildcards, own, strict=True))} for own in values]

    @property
    def per_pair(self) -> bool:
        return self.for_each_pair or bool(self.stage and self.stage.per_pair)

    @property
    def sized_as(self) -> str:
        return self.fitted_as or self.name


@dataclass(frozen=True)
class SubwordSteps:
    """The steps that take the split text to a `SubwordFolder`."""

    name: str
    stage: Stage
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class TokenizerSteps(SubwordSteps):
    """The steps of a tokenizer that is learnt from the corpus, and what else is known of it."""

    automatic_size: Callable[[CorpusSize, Profile, bool], int]
    """What `auto` chooses as its size, for a model that trains with or without GPUs."""
    vocabulary: Callable[[int, Profile], float]
    """About how many subwords that size gives, for sizing the model."""
    model_files: Callable[[DataFolder, SubwordFolder, Languages], list[str]]
    """Where its steps leave each of its `Tokenizer.FILES`, for one direction of translation."""
    filter_stats: Callable[[DataFolder, SubwordFolder], str]
    """Where its steps leave the counts of the length filter."""
    rehearsal_size: int
    needs_spaces: bool = False
    """Whether it can only split text that has spaces between its words."""

    vocabulary_by_pair: bool = False
    """Whether each pair's job writes the whole vocabulary, so that the trainer may take any."""

    @property
    def size_key(self) -> str:
        """The dotted key of its size. Its section of the config has the name of its stage."""
        return f"{self.stage.name}.{self.stage.size_key}"
