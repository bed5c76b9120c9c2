"""A run once it is resolved: its settings, its digests and its folders. Nothing here changes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.config.schema import ResolvedConfig
from nmtflow.config.search import Search
from nmtflow.data.corpora import Corpora
from nmtflow.data.names import Languages
from nmtflow.model import layout
from nmtflow.model.architecture import Architecture
from nmtflow.model.parent import Parent
from nmtflow.model.pretrained import state_of
from nmtflow.plan.added_sets import AddedSets
from nmtflow.plan.corpora import Mixture
from nmtflow.plan.recipes import Choice
from nmtflow.plan.scoring import Scorer
from nmtflow.plan.sizing.formula import CorpusSize, Workload
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import (
    FILTER,
    SPLIT,
    TRAIN,
    Stage,
    Step,
    SubwordSteps,
    TokenizerSteps,
)
from nmtflow.plan.steps.model import FROM_PARENT, MIX, PARENT, held_out_shard_names
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import DataFolder, Output, SubwordFolder, TrainingFolder
from nmtflow.train import backend


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """The top level is one too, with no name. It has data, but no model."""

    name: str
    sweep: str | None
    config: ResolvedConfig
    languages: Languages
    """The direction of its data, which is the top level's."""
    corpora: Corpora
    mixture: Mixture
    scorers: list[Scorer]
    """The encoder and the command that score its pairs."""
    parent: Parent | None
    needs_of_parent: dict[str, object]
    """What decides how its parent's tokenizer is adapted, beside the text."""
    added: AddedSets
    """The extra tests that its split does without."""
    drawn_before: list[str]
    """The top level's drawn dev and test, which a split of other corpora holds out too."""
    variants: Mapping[Stage, str]
    """The ending of the folder's name, for each stage of the data of every tokenizer."""
    digests: Mapping[Stage, str]
    versions: Mapping[Stage, int]
    """An older version of a stage holds for as long as its results do."""
    search: Search
    """Its `translate` keys, with the terms of the glossary."""
    files_of_options: dict[str, str | None]
    """A hash of each file that `train.options` names."""
    choices: list[Choice]
    """What `auto` chose, or what follows from the parent, and why."""
    workload: Workload
    output: Output
    trained_as: str
    """Whose training it uses: another's, if the two differ only in `translate`."""

    @property
    def backwards(self) -> bool:
        return self.config.source != self.languages.source

    @property
    def trains(self) -> bool:
        return self.config.train.steps > 0

    @property
    def is_taken_as_it_is(self) -> bool:
        """Whether its model is from outside and untrained, and so follows from none of our data."""
        uses_data = self.trains or self.config.train.shots
        return bool(self.parent and not self.parent.experiment and not uses_data)

    @property
    def tokenizer(self) -> TokenizerSteps:
        """The tokenizer that its config chooses. A model with a parent does not use it."""
        return TOKENIZERS[self.config.tokenizer]

    @property
    def subword_steps(self) -> SubwordSteps:
        return FROM_PARENT if self.parent else self.tokenizer

    @property
    def tokenizer_name(self) -> str:
        return self.parent.tokenizer if self.parent else self.tokenizer.name

    @property
    def is_pretrained(self) -> bool:
        return self.tokenizer_name == tokenizers.PUBLISHED

    @property
    def backend(self) -> str:
        return backend.PUBLISHED if self.is_pretrained else backend.DEFAULT

    @property
    def model(self) -> str:
        return self.output.model(self.name)

    @property
    def data_digest(self) -> str:
        """A digest of all that decides the text which it trains on."""
        return digest([self.digests[self.subword_steps.stage], self.backwards])

    @property
    def made_with(self) -> dict[str, object]:
        """What decides its training, beside the options and the text."""
        return {"version": self.versions[TRAIN], "files": self.files_of_options}

    @property
    def splits_unknown(self) -> bool:
        """Whether its model splits unknown subwords. A tokenizer that has none lacks the key."""
        if self.parent:
            return self.parent.splits_unknown
        return getattr(getattr(self.config, self.tokenizer.stage.name), "split_unknown", False)

    @property
    def corpus_size(self) -> CorpusSize:
        return self.workload.corpus_size

    def declared(self, step: Step) -> Step:
        """Return the declaration of a step that holds for this experiment."""
        return (step.for_pretrained if self.is_pretrained else None) or step

    @property
    def as_parent(self) -> Parent:
        """The model that it will make, for an experiment that starts from that."""
        if self.parent:
            origin = self.parent
        else:
            shape = Architecture.from_options(
                self.config.train.trainer_options(), self.workload.vocabulary
            )
            origin = Parent("", Path(), self.tokenizer_name, shape, None)
        return replace(
            origin,
            name=self.name,
            folder=Path(self.model),
            digest=self.digests[TRAIN],
            languages=Languages(self.config.source, self.config.target),
            has_placeholders=origin.has_placeholders or (self.trains and self.config.train.augment),
            splits_unknown=self.splits_unknown,
            ancestry=self.workload.ancestry,
            experiment=self.name,
        )

    @property
    def about_parent(self) -> dict[str, object]:
        """What the step `apply_parent` is told."""
        assert self.parent
        state = None if self.parent.experiment else state_of(self.parent.folder)
        return self.needs_of_parent | {"name": self.parent.name, "state": state}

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
        return [f"{prefix}.{code}" for code in self.languages]

    def data(self, stage: Stage) -> DataFolder:
        return self.output.data(self.variants[stage])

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
        has_weights = not self.parent or (self.parent.has_weights and not self.is_pretrained)
        return [layout.WEIGHTS] * has_weights + layout.files_to_translate(self.tokenizer_name)

    @property
    def filter_stats(self) -> str:
        if self.parent:
            return self.subwords.stats
        return self.tokenizer.filter_stats(self.data(FILTER), self.subwords)

    @property
    def mixture_file(self) -> list[str]:
        """The file that says how its corpora are mixed, if they are."""
        return [self.output.data().mixture(self.trained_as)] if self.mixture.weights else []

    @property
    def held_out_shards(self) -> list[str]:
        """The files in which its held-out sets are translated, if one job would take too long."""
        names = held_out_shard_names(self.workload) if self.is_pretrained else []
        return [self.output.data().held_out_shard(self.name, name) for name in names]

    @property
    def training(self) -> TrainingFolder:
        return self.output.training(self.trained_as)
