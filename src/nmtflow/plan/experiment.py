"""A run once it is resolved: its settings, its digests and its folders. Nothing here changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.config.schema import ResolvedConfig
from nmtflow.config.search import Search, Terms
from nmtflow.data.corpora import Corpora
from nmtflow.data.names import Languages
from nmtflow.model import layout
from nmtflow.model.architecture import Architecture
from nmtflow.model.layout import ScoredSet
from nmtflow.model.parent import Parent
from nmtflow.model.pretrained import state_of
from nmtflow.plan.added_sets import AddedSets
from nmtflow.plan.corpora import Mixture
from nmtflow.plan.directions import Direction
from nmtflow.plan.recipes import Choice
from nmtflow.plan.rounds import Round
from nmtflow.plan.scoring import Scorer
from nmtflow.plan.sizing.formula import CorpusSize, Workload
from nmtflow.plan.steps import TOKENIZERS, data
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
from nmtflow.train.datasets import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """The top level is one too, with no name. It has data, but no model.

    The jobs on one pair of languages read one of its `pairs`: the same experiment, with only the
    data of that pair. An experiment that has one pair is that itself.
    """

    name: str
    sweep: str | None
    config: ResolvedConfig
    directions: list[Direction]
    """Those that it is trained on come first."""
    parts: tuple["Experiment", ...] = ()
    languages: Languages
    """The direction of the data of its first pair."""
    pair: str = ""
    """The name of the folders of that pair, if it has no other and the project does."""
    corpora: Corpora
    mixtures: Mapping[Languages, Mixture]
    """For each direction that it trains."""
    scorers: list[Scorer]
    """The encoder and the command that score its pairs."""
    parent: Parent | None
    needs_of_parent: dict[str, object]
    """What decides how its parent's tokenizer is adapted, beside the text."""
    added: AddedSets
    """The extra tests that its split does without."""
    rounds: list[Round]
    """The jobs that draw the sets of all pairs, in a project of more than two languages."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """The size of each set that is drawn for its pair."""
    drawn_before: list[str] = field(default_factory=list)
    """The top level's drawn dev and test, which a split of other corpora holds out too."""
    variants: Mapping[Stage, str]
    """The ending of the folder's name, for each stage of the data of every tokenizer."""
    digests: Mapping[Stage, str]
    versions: Mapping[Stage, int]
    """An older version of a stage holds for as long as its results do."""
    search: Search
    """Its `translate` keys, with the terms of the glossary."""
    glossaries: dict[str, Terms]
    """If it has several directions: the terms of each, in place of those of `search`."""
    files_of_options: dict[str, str | None]
    """A hash of each file that `train.options` names."""
    choices: list[Choice]
    """What `auto` chose, or what follows from the parent, and why."""
    workload: Workload
    output: Output
    trained_as: str
    """Whose training it uses: another's, if the two differ only in `translate`."""

    @property
    def pairs(self) -> tuple["Experiment", ...]:
        return self.parts or (self,)

    @property
    def learnt(self) -> list["Experiment"]:
        """The pairs that its tokenizer gets. The top level has others too, only for their sets."""
        return [each for each in self.pairs if self.name or each.corpora.train] or [*self.pairs]

    @property
    def evened(self) -> list[object]:
        """The pairs that its vocabulary is learnt from, and how far they are evened out."""
        pairs = [each.pair for each in self.learnt]
        return [pairs, self.config.train.temperature if pairs[1:] else 1]

    def on(self, pair: tuple[str, str]) -> "Experiment":
        return self._by_languages[pair]

    @cached_property
    def _by_languages(self) -> dict[tuple[str, str], "Experiment"]:
        return {each.languages: each for each in self.pairs}

    def has(self, pair: tuple[str, str]) -> bool:
        return pair in self._by_languages

    def sharing(self, training: str) -> "Experiment":
        parts = tuple(replace(each, trained_as=training) for each in self.parts)
        return replace(self, trained_as=training, parts=parts)

    @property
    def mixture(self) -> Mixture:
        """That of its first direction. The weights are the same in all."""
        return next(iter(self.mixtures.values()))

    @property
    def names_of_items(self) -> list[str]:
        """What each item of `corpora` is called in its pair of languages."""
        own = [m for each, m in self.mixtures.items() if {*each} == {*self.languages}]
        named = (zip(m.names, m.expected, strict=True) for m in own)
        return [max(each, key=lambda both: both[1].pairs)[0] for each in zip(*named, strict=True)]

    @property
    def has_several(self) -> bool:
        """Whether its model has more than one direction."""
        return len(self.directions) > 1

    @property
    def backwards(self) -> bool:
        return self.directions[0].languages != self.directions[0].pair

    @property
    def is_tagged(self) -> bool:
        """Whether a tag of ours names the target. A pretrained model has its own ways."""
        has_tags = self.has_several or bool(self.parent and self.parent.is_tagged)
        return has_tags and not self.is_pretrained

    @cached_property
    def datasets(self) -> list[Dataset]:
        """What the trainer is told of each direction. A `train.dev` replaces every other dev."""
        found = []
        for each in self.directions:
            languages, tag = each.languages, each.languages.arrow * self.has_several
            tag = tokenizers.language_tag(languages.target) if self.is_tagged else tag
            if each.zero_shot:
                found.append(Dataset(*languages, tag, [], []))
                continue
            pair = self.on(each.pair)
            texts = pair.subwords.train, pair.subwords.dev
            train, dev = ([f"{text}.{code}" for code in languages] for text in texts)
            validates = pair.corpora.validation if self.corpora.validation else "dev" in each.sets
            found.append(Dataset(*languages, tag, train, dev * bool(validates), *pair.mixture_file))
        return found

    @cached_property
    def scored(self) -> list[ScoredSet]:
        """Each held-out set in each of its directions. They are the top level's sets."""
        return [
            ScoredSet(
                name,
                *each.languages,
                self.output.data("", each.pair.dashed * bool(self.rounds)).split,
                layout.ending(each.languages) * self.has_several,
                each.zero_shot,
            )
            for each in self.directions
            for name in each.sets
        ]

    @property
    def unwritten_sets(self) -> list[str]:
        """The extra tests that its split does not write. A rule cannot name those of each pair."""
        return list(self.config.extra_tests) if self.rounds else self.added.names

    @property
    def splits(self) -> dict[str, str]:
        """The folder of the raw text of each direction that is not zero-shot."""
        own = (each for each in self.directions if not each.zero_shot)
        return {each.languages.arrow: self.on(each.pair).data(SPLIT).split for each in own}

    def left_out(self, pair: Languages) -> dict[str, list[int]]:
        """For each of several directions that a pair serves: the items that it does without."""
        own = (
            e for e in self.directions if e.pair == pair and self.has_several and not e.zero_shot
        )
        return {each.languages.arrow: list(each.left_out) for each in own}

    @property
    def held_rows(self) -> list[str]:
        """The files of the rounds up to that of its pair."""
        own = (n for n, each in enumerate(self.rounds, 1) if self.pair in each.settings["pairs"])
        return [self.output.data().held_out_rows(e.name) for e in self.rounds[: next(own, 0)]]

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
        several = [[e.languages, e.left_out] for e in self.directions if self.has_several]
        return digest([self.digests[self.subword_steps.stage], self.backwards, *several])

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
            trained_on=tuple(each.languages for each in self.directions),
            is_tagged=self.is_tagged,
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
        if step.per_pair and self.parts:
            pairs = self.pairs if step in data.STEPS else self.learnt
            return [job for each in pairs for job in each.jobs(step)]
        values: dict[str, str] = {}
        pair = {"a": self.languages.source, "b": self.languages.target}
        pair = pair if step.per_pair and self.pair else {}
        if step.stage and step.stage.per_model:
            values |= pair
            values["model"] = self.trained_as if step.trains or step is MIX else self.name
        elif step.stage:
            values["variant"] = self.variants[step.stage]
            if step.stage.size_key:
                values[step.stage.size_key] = str(self.workload.size)
            values |= pair
        return step.jobs(self.workload, values) if step.wildcards else [values]

    def sides(self, prefix: str) -> list[str]:
        """Return the two files of some data of its pair."""
        return [f"{prefix}.{code}" for code in self.languages]

    def data(self, stage: Stage) -> DataFolder:
        return self.output.data(self.variants[stage], self.pair)

    @property
    def subwords(self) -> SubwordFolder:
        if self.parent:
            return self.data(PARENT).for_parent
        stage = self.tokenizer.stage
        return self.data(stage).subwords(stage.name, self.workload.size)

    @property
    def vocabulary(self) -> SubwordFolder:
        """The folder whose vocabulary and config the trainer reads."""
        if not self.parent and self.tokenizer.vocabulary_by_pair:
            return self.learnt[0].subwords
        return SubwordFolder(self.subwords.root)

    @property
    def tokenizer_files(self) -> list[str]:
        """Where they are made. A language's own files are those of its largest pair."""
        named = tokenizers.files_of(self.tokenizer_name, [e.languages for e in self.directions])
        if self.parent:
            return [f"{self.subwords.root}/{name}" for name in named]
        pairs, found = sorted(self.learnt, key=lambda each: each.workload.train.pairs), []
        largest = {code: each for each in pairs for code in each.languages}
        for place, code in named.values():
            pair, both = largest.get(code, pairs[0]), Languages(code, code)
            found.append(self.tokenizer.model_files(pair.data(SPLIT), pair.subwords, both)[place])
        return found

    @property
    def model_files(self) -> list[str]:
        """The files that `export` is known to put in its model folder."""
        has_weights = not self.parent or (self.parent.has_weights and not self.is_pretrained)
        directions = [each.languages for each in self.directions]
        needed = layout.files_to_translate(self.tokenizer_name, directions)
        return [layout.WEIGHTS] * has_weights + needed

    @property
    def filter_stats(self) -> str:
        if self.parent:
            return self.subwords.stats
        return self.tokenizer.filter_stats(self.data(FILTER), self.subwords)

    @property
    def mixture_file(self) -> list[str]:
        """For each of its pairs, the file that says how its corpora are mixed, if they are."""
        folders = (self.output.data("", each.pair) for each in self.pairs)
        return [each.mixture(self.trained_as) for each in folders if self.mixture.weights]

    @property
    def held_out_shards(self) -> list[str]:
        """The files in which its held-out sets are translated, if one job would take too long."""
        names = held_out_shard_names(self.workload) if self.is_pretrained else []
        return [self.output.data().held_out_shard(self.name, name) for name in names]

    @property
    def training(self) -> TrainingFolder:
        return self.output.training(self.trained_as)
