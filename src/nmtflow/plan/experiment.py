"""One model's settings, and where the data that it trains on lies."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from nmtflow import tokenizers
from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.mixing import Weight
from nmtflow.config.schema import Config
from nmtflow.config.train import Train
from nmtflow.data.corpora import VALIDATION, Corpora, Corpus
from nmtflow.data.fetch.find import find_corpora, with_validation
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.model import layout
from nmtflow.model.architecture import Architecture
from nmtflow.model.parent import Parent
from nmtflow.model.pretrained import state_of
from nmtflow.plan import recipes
from nmtflow.plan.added_sets import AddedSets, added_sets
from nmtflow.plan.choices import choices
from nmtflow.plan.digests import digests, identity
from nmtflow.plan.direction import for_data
from nmtflow.plan.mixing import used_share, weights
from nmtflow.plan.sizing.formula import Workload
from nmtflow.plan.state import profile_of
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import (
    CONCATENATE,
    FILTER,
    SPLIT,
    TRAIN,
    TRANSLATE,
    Stage,
    Step,
    SubwordSteps,
)
from nmtflow.plan.steps.finetuning import FROM_PARENT, PARENT
from nmtflow.plan.steps.model import MIX
from nmtflow.plan.steps.requests import shard_count, workload
from nmtflow.plan.variants import variants
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import WRITTEN_WITHOUT_SPACES, base_language, english_name
from nmtflow.runtime.paths import DataFolder, Output, SubwordFolder, TrainingFolder
from nmtflow.train import backend

# The first release put spaces inside Hebrew words, and its BLEU took a Thai sentence for one word.
_CORRECTED_TARGETS = {"he", *WRITTEN_WITHOUT_SPACES} - {"zh", "ja"}


def _with_size(config: Config, stage: Stage, size: int) -> Config:
    """Return the config with the tokenizer of this stage, at this size."""
    [name] = (name for name, each in TOKENIZERS.items() if each.stage is stage)
    section = getattr(config, stage.section).model_copy(update={stage.size_key: size})
    return config.model_copy(update={"tokenizer": name, stage.section: section})


class Experiment:
    """One run's config, with the folders, the digests and the workload that follow from it."""

    def __init__(
        self,
        name: str,
        config: Config,
        output: Output,
        top: Self | None,
        sweep: str | None = None,
        parent: Parent | None = None,
        made: Mapping[int, Corpus] = {},
        filters: object = None,
    ) -> None:
        """`top` is None for the top level itself, which has data but no model.

        `made` has its synthetic corpora, by their places in `corpora`. `filters` stands for the
        encoder and the command that score its pairs.
        """
        self.parent, self._made, self._filters = parent, made, filters
        self.name, self.config, self.sweep = name, config, sweep
        self._output, self._top = output, top or self
        self.backwards = config.source != self._top.config.source
        self.tokenizer = TOKENIZERS[config.chosen_tokenizer]
        """The tokenizer that its config chooses. A model with a parent does not use it."""
        self.subword_steps: SubwordSteps = FROM_PARENT if parent else self.tokenizer
        self.tokenizer_name = parent.tokenizer if parent else self.tokenizer.name
        self.is_published = self.tokenizer_name == tokenizers.PUBLISHED
        self.backend = backend.PUBLISHED if self.is_published else backend.DEFAULT
        self.trains = config.train.steps > 0
        self.model = output.model(name)
        self.trained_as = name
        """Whose training it uses: another's, if the two differ only in `translate`."""
        self._readers: dict[str, Experiment] = top._readers if top else {"": self}
        self._splitters: dict[str, Experiment] = top._splitters if top else {"": self}

    @cached_property
    def data_config(self) -> Config:
        """Its config in the top level's direction, which is that of `corpora` and of its data."""
        return for_data(self.config, self._top.config, self.trains and bool(self.name))

    @cached_property
    def variants(self) -> dict[Stage, str]:
        """The ending of the folder's name, for each stage of the data of every tokenizer."""
        more: dict[Stage, dict[str, object]] = {}
        if self._validates_on:
            more[SPLIT] = {"train.dev": self._validates_on.model_dump(exclude_defaults=True)}
        if self.parent:
            more[PARENT] = {"train.from": [self.config.train.parent, self.needs_of_parent]}
        return variants(self.data_config, self._top.data_config, more)

    @property
    def _validates_on(self) -> CorpusEntry | None:
        """Its `train.dev`. The top level's own split keeps the dev that models are scored on."""
        return self.data_config.train.dev if self.name else None

    @property
    def needs_of_parent(self) -> dict[str, object]:
        """What decides how its parent's tokenizer is adapted, beside the text."""
        train, names = self.config.train, (self.config.source, self.config.target)
        follows = self.parent and "augment" not in train.model_fields_set
        return {
            "trains": self.trains,
            "backwards": self.backwards,
            "placeholders": self.parent.has_placeholders
            if self.parent and follows
            else train.augment,
            "prefix": train.prefix,
            "task": "translate {} to {}:".format(*(english_name(each) or each for each in names)),
        } | ({"tagged": True} if self.is_published and any(w.tagged for w in self.mixing) else {})

    @cached_property
    def mixing(self) -> list[Weight]:
        """The weight of each item of `corpora`, or nothing if all their pairs count alike."""
        return weights(self.config, self._top.config) if self.name and self.trains else []

    @cached_property
    def corpora(self) -> Corpora:
        """Its files, to be read with the languages of `data_config`."""
        found = self._reader._corpora
        return with_validation(found, self.data_config) if self._validates_on else found

    @cached_property
    def _corpora(self) -> Corpora:
        return find_corpora(self.data_config, self._made)

    @cached_property
    def _reader(self) -> "Experiment":
        """The first experiment with these corpora, which looks at their files for all."""
        return self._readers.setdefault(self.variants[CONCATENATE], self)

    @cached_property
    def _sizes(self) -> tuple[Profile, dict[str, Profile], int]:
        if self._reader is not self:
            return self._reader._sizes
        languages = Languages(self.data_config.source, self.data_config.target)
        own = {name: profile_of(each, languages) for name, each in self._corpora.own.items()}
        return (
            profile_of(self.corpora.train, languages),
            own,
            shard_count(self.corpora.text_bytes()),
        )

    @cached_property
    def workload(self) -> Workload:
        train, own, shards = self._sizes
        if validation := self.corpora.validation:
            languages = Languages(self.data_config.source, self.data_config.target)
            own = own | {VALIDATION: profile_of(validation, languages)}
        used = used_share(self.mixing, self.corpora, self.data_config)
        return workload(self.data_config, train, own, shards, self.parent, used)

    @cached_property
    def drawn_before(self) -> list[str]:
        """The top level's drawn dev and test, which a split of other corpora holds out too."""
        drawn = self.config.drawn if self.variants[SPLIT] else {}
        return [
            path for name in drawn for path in self.sides(f"{self._output.data().split}/{name}")
        ]

    @cached_property
    def added(self) -> AddedSets:
        """The extra tests that its split does without."""
        if (first := self._splitters.setdefault(self.variants[SPLIT], self)) is not self:
            return first.added
        return added_sets(
            self.data_config,
            self.corpora,
            self.data(SPLIT),
            lambda sets: self._digests(sets)[SPLIT],
        )

    @cached_property
    def digests(self) -> dict[Stage, str]:
        found = self._digests(self.added.names)
        if added := {name: identity(self.corpora.own[name]) for name in self.added.names}:
            found[TRANSLATE] = digest([found[TRANSLATE], added])
        return found

    def _digests(self, added: list[str]) -> dict[Stage, str]:
        stages = [*self.subword_steps.stage.chain(), TRAIN, TRANSLATE]
        more: dict[Stage, object] = {
            SPLIT: self._top.digests[SPLIT] if self.drawn_before else None,
            PARENT: self.parent and [self.parent.digest, self.needs_of_parent],
            TRAIN: self.backwards and "backwards",
            TRANSLATE: base_language(self.config.target) in _CORRECTED_TARGETS and "corrected",
        }
        if self._top.serves_unspaced_text:
            # A split by the first release missed the leaks in such text, and must be made again.
            more[SPLIT] = [more[SPLIT], "words are estimated"]
        for stage, also in {SPLIT: self._filters, TRAIN: self.mixing}.items():
            more[stage] = [more[stage], also] if also else more[stage]
        config, corpora = self.resolved(self.data_config), self.corpora.without(added)
        if self._reader is self:
            return digests(stages, config, corpora, more)
        first = self._reader.digests[CONCATENATE]
        return {CONCATENATE: first} | digests(stages[1:], config, corpora, more, first)

    @property
    def data_digest(self) -> str:
        """A digest of all that decides the text which it trains on."""
        return digest([self.digests[self.subword_steps.stage], self.backwards])

    @cached_property
    def serves_unspaced_text(self) -> bool:
        """Whether a language has no spaces, and some run has a tokenizer that can split it."""
        used = (TOKENIZERS[run.config.chosen_tokenizer] for run in self.config.runs().values())
        return self.config.lacks_spaces and not all(each.needs_spaces for each in used)

    def resolved(self, config: Config) -> Config:
        """Return its config, in either direction, with what `auto` chose written out."""
        if not self.parent:
            config = _with_size(config, self.tokenizer.stage, self.workload.size)
        return config.model_copy(
            update={"train": self.train.model_copy(update={"dev": config.train.dev})}
        )

    @property
    def train(self) -> Train:
        """Its `train` section, with what `auto` chose written out."""
        return self.workload.config.train

    @property
    def splits_unknown(self) -> bool:
        """Whether its model splits unknown subwords. A tokenizer that has none lacks the key."""
        if self.parent:
            return self.parent.splits_unknown
        return getattr(getattr(self.config, self.tokenizer.stage.section), "split_unknown", False)

    @property
    def corpus_size(self) -> recipes.CorpusSize:
        return self.workload.corpus_size

    @property
    def choices(self) -> list[recipes.Choice]:
        return choices(self.config, self.parent, self.workload)

    def with_size(self, stage: Stage, size: int) -> Self:
        """Return the experiment for subwords that only a target on the command line asks for."""
        config, added = _with_size(self.config, stage, size), (self._made, self._filters)
        return type(self)(self.name, config, self._output, self._top, None, None, *added)

    def declared(self, step: Step) -> Step:
        """Return the declaration of a step that holds for this experiment."""
        return (step.for_published if self.is_published else None) or step

    @cached_property
    def as_parent(self) -> Parent:
        """The model that it will make, for an experiment that starts from that."""
        if self.parent:
            origin = self.parent
        else:
            shape = Architecture.from_options(
                self.train.trainer_options(), self.workload.vocabulary
            )
            origin = Parent("", Path(), self.tokenizer_name, shape, None)
        return replace(
            origin,
            name=self.name,
            folder=Path(self.model),
            digest=self.digests[TRAIN],
            languages=Languages(self.config.source, self.config.target),
            has_placeholders=origin.has_placeholders or (self.trains and self.train.augment),
            splits_unknown=self.splits_unknown,
            text_bytes=self.corpus_size.text_bytes * self.trains,
            experiment=self.name,
        )

    def about_parent(self, trained_as: str) -> dict[str, object]:
        """Return what the step `apply_parent` is told. `trained_as` names the parent's training."""
        assert self.parent
        state = None if self.parent.experiment else state_of(self.parent.folder)
        own = {"name": self.parent.name, "trained_as": trained_as, "state": state}
        return self.needs_of_parent | own

    def jobs(self, step: Step) -> list[dict[str, str]]:
        """Return the wildcards of each job that a step has for this experiment."""
        values = {}
        if step.stage and step.stage.per_model:
            values["model"] = self.trained_as if step.trains or step is MIX else self.name
        elif step.stage:
            values["variant"] = self.variants[step.stage]
            if step.stage.size_key:
                values[step.stage.size_key] = str(self.workload.size)
        return step.jobs(self.workload, values) if step.wildcards else [values]

    def sides(self, prefix: str) -> list[str]:
        """Return the two files of some data, in the top level's direction."""
        return [f"{prefix}.{self.data_config.source}", f"{prefix}.{self.data_config.target}"]

    def data(self, stage: Stage) -> DataFolder:
        return self._output.data(self.variants[stage])

    @property
    def subwords(self) -> SubwordFolder:
        if self.parent:
            return self.data(PARENT).for_parent
        stage = self.tokenizer.stage
        return self.data(stage).subwords(stage.name, self.workload.size)

    @property
    def tokenizer_files(self) -> list[str]:
        if self.parent:
            names = tokenizers.tokenizer_class(self.tokenizer_name).FILES
            return [f"{self.subwords.root}/{name}" for name in names]
        languages = Languages(self.config.source, self.config.target)
        return self.tokenizer.model_files(self.data(SPLIT), self.subwords, languages)

    @property
    def model_files(self) -> list[str]:
        """The files that `export` is known to put in its model folder."""
        has_weights = not self.parent or (self.parent.has_weights and not self.is_published)
        return [layout.WEIGHTS] * has_weights + layout.files_to_translate(self.tokenizer_name)

    @property
    def filter_stats(self) -> str:
        if self.parent:
            return self.subwords.stats
        return self.tokenizer.filter_stats(self.data(FILTER), self.subwords)

    @property
    def mixture(self) -> list[str]:
        """The file that says how its corpora are mixed, if they are."""
        return [self._output.data().mixture(self.trained_as)] if self.mixing else []

    @property
    def training(self) -> TrainingFolder:
        return self._output.training(self.trained_as)
