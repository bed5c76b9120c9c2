"""Resolves one run into a record in which every value is written out.

Each stage has a *digest* of its version, of its resolved settings and of the stage before it. Every
rule carries one as a param, because Snakemake compares only a rule's own params, and takes a result
as current when the files between it and a changed step are missing.

A stage whose settings are the top level's writes to `data/`. Any other writes to `data-XXXXXXXX/`.
That ending is its *variant*: a digest of the settings that differ up to there, so that experiments
that agree share the folder.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nmtflow import tokenizers
from nmtflow.config.mixing import Weight
from nmtflow.config.presets import FOR_CPUS, wants_noam
from nmtflow.config.schema import Config, ResolvedConfig
from nmtflow.config.search import Terms
from nmtflow.config.train import ResolvedTrain, Train
from nmtflow.data.ancestry import Ancestry, TrainingText
from nmtflow.data.corpora import content_digest
from nmtflow.data.names import Languages
from nmtflow.model.glossary import read_glossary
from nmtflow.model.overlap import ancestry_of
from nmtflow.model.parent import Parent
from nmtflow.plan import finetuning, recipes
from nmtflow.plan.added_sets import AddedSets, added_sets
from nmtflow.plan.choices import (
    Automatic,
    Choices,
    Record,
    RunChoices,
    Values,
    values_of,
    with_values,
)
from nmtflow.plan.corpora import (
    Files,
    Mixture,
    expected_mixture,
)
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.recipes import Choice
from nmtflow.plan.scoring import Scorers
from nmtflow.plan.sizing import gpu, pretrained
from nmtflow.plan.sizing.formula import CorpusSize, Workload, corpus_size
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import CONCATENATE, FIND, SCORE, SPLIT, TRAIN, TRANSLATE, Stage
from nmtflow.plan.steps.model import FROM_PARENT, PARENT
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import WRITTEN_WITHOUT_SPACES, base_language, english_name, full_name
from nmtflow.runtime.paths import Output

_WAYS = (*TOKENIZERS.values(), FROM_PARENT)
_STAGES = {*(stage for way in _WAYS for stage in way.stage.chain()), TRAIN, TRANSLATE, SCORE}
KEYS = sorted({key for stage in (FIND, *_STAGES) for key in stage.keys} - {"corpora"})
"""The top-level keys that decide results, beside the languages and the corpora."""
_UNSEEN_BY = "test.unseen_by"


@dataclass(frozen=True, kw_only=True)
class Run:
    """What is known of a run before its choices are made."""

    name: str
    sweep: str | None
    written: Config
    data: Config
    """The same in the top level's direction, with only the corpora that it reads."""
    entries: list[Values]
    """Those corpora as the user has named them."""
    files: Files
    weights: list[Weight]
    parent: Parent | None
    inherited: Ancestry
    """What its parent and its teachers have learnt from."""
    choices: RunChoices

    @property
    def text(self) -> str:
        """A digest of the text that its choices follow from."""
        return digest([self.data.source, self.data.target, self.files.train])


class Decided(NamedTuple):
    config: ResolvedConfig
    mixture: Mixture
    reasons: list[Choice]


def _gpus(train: Train, has_gpus: Callable[[], bool]) -> int:
    if train.gpus != "auto":
        return train.gpus
    return int(train.preset != FOR_CPUS and train.steps != 0 and has_gpus())


def _automatic(run: Run, train: Train, gpus: int, values: Values, *follows: object) -> Automatic:
    gpus_set = None if train.gpus == "auto" else bool(gpus)
    return Automatic(digest([run.text, *follows]), gpus_set, bool(gpus), values)


def _with_tokenizer(run: Run, config: Config, gpus: int) -> tuple[Config, list[Choice]]:
    """Choose the tokenizer and its size, where the config leaves them open."""
    if config.tokenizer == "auto":
        unspaced = WRITTEN_WITHOUT_SPACES & set(map(base_language, (config.source, config.target)))
        config = with_values(config, {"tokenizer": "sentencepiece" if unspaced else "moses-bpe"})
    tokenizer, profile = TOKENIZERS[config.tokenizer], run.files.profile
    key = tokenizer.size_key
    if run.parent or values_of(config, tokenizer.stage.keys)[key] != "auto":
        return config, []
    size = corpus_size(config, profile)
    today = {key: tokenizer.automatic_size(size, profile, bool(gpus))}
    facts = {"all_pairs": 1e6 * profile.pairs, "characters": 1e6 * profile.characters}
    asked = _automatic(run, config.train, gpus, today, config.drawn)
    chosen = run.choices.automatic(tokenizer.stage, asked, size._asdict() | facts)
    run.choices.note_differences(chosen, today)
    why = f"a larger one would be learnt less well from {size.pairs:,} pairs"
    return with_values(config, chosen), [Choice("vocabulary", f"{chosen[key]:,} as `{key}`", why)]


def _training(
    run: Run, config: Config, gpus: int, size: CorpusSize, gpu_gb: Callable[[], float]
) -> tuple[ResolvedTrain, list[Choice]]:
    """Choose the model and its schedule, from the preset, the parent and the size of the text."""
    train, parent = config.train, run.parent
    if parent:
        today = finetuning.from_parent(train, parent, size, bool(gpus), gpu_gb)
        shape = vars(parent.architecture) | {"has_placeholders": parent.has_placeholders}
    else:
        today, shape = recipes.from_scratch(train, size, bool(gpus)), {}
    most_pairs = [each.max_pairs for each in run.weights if each.max_pairs]
    follows = train.preset, parent and parent.digest, config.drawn, most_pairs
    optimizer = wants_noam(train.options), train.options.get("optim")
    lora = [] if train.lora == "auto" else [bool(train.lora)]
    asked = _automatic(run, train, gpus, today, *follows, optimizer, *lora)
    if is_named := train.preset != "auto" and not parent:  # It is the same for any machine.
        asked = replace(asked, gpus_set=None, for_gpus=False)
    chosen = run.choices.automatic(TRAIN, asked, size._asdict() | {"parent": shape})
    own_keys = {f"train.{key}" for key in {"augment"} & run.written.train.model_fields_set}
    held, new = (
        recipes.resolved(train, {k: v for k, v in each.items() if k not in own_keys}, gpus)
        for each in (chosen, today)
    )
    if held.steps:
        run.choices.note_differences(
            *(values_of(with_values(config, {"train": each}), TRAIN.keys) for each in (held, new))
        )
    if is_named or not (held.steps and size.tokens):
        return held, []
    if parent:
        reasons = finetuning.explained(chosen, held.steps, size, parent)
    else:
        reasons = recipes.explained(chosen, held.steps, size)
    own = {*train.options, *["steps"] * (train.steps != "auto")}
    return held, [each for options, each in reasons.items() if own.isdisjoint(options.split())]


def decide(run: Run, has_gpus: Callable[[], bool], gpu_gb: Callable[[], float]) -> Decided:
    """Give each key that the user has not set its recorded value, or else today's."""
    keys = (key for key in KEYS if key not in (*FIND.keys, *SCORE.keys))  # Those are held already.
    today = values_of(run.written, keys, only_unset=True)
    held = run.choices.defaults(today, run.text)
    config = with_values(run.written, {k: v for k, v in held.items() if v != today[k]})
    gpus = _gpus(config.train, has_gpus)
    data = run.data.model_copy(update={"dev": config.dev, "test": config.test})
    mixture = expected_mixture(run.weights, run.files.corpora, data)
    size = corpus_size(config, run.files.profile, mixture.used)
    config, about_vocabulary = _with_tokenizer(run, config, gpus)
    train, about_training = _training(run, config, gpus, size, gpu_gb)
    is_a_guess = not size.tokens or (run.parent and run.parent.digest is None)
    reasons = [] if is_a_guess else [*about_vocabulary, *about_training]
    resolved: Values = dict(config) | {"train": train}
    return Decided(ResolvedConfig.model_construct(**resolved), mixture, reasons)


def _needs_of_parent(config: ResolvedConfig, run: Run, mixture: Mixture) -> dict[str, object]:
    if not run.parent:
        return {}
    names = (english_name(code) or code for code in (config.source, config.target))
    is_pretrained = run.parent.tokenizer == tokenizers.PUBLISHED
    prompting: Values = {"instruction": config.train.prompt, "shots": config.train.shots}
    is_prompted = run.parent.architecture.is_language_model
    prompting["names"] = [full_name(code) for code in (config.source, config.target) if is_prompted]
    return ({"prompting": prompting} if is_prompted else {}) | {
        "trains": config.train.steps > 0,
        "backwards": config.source != run.data.source,
        "placeholders": config.train.augment,
        "prefix": config.train.prefix,
        "task": "translate {} to {}:".format(*names),
        "tagged": is_pretrained and any(each.tagged for each in mixture.weights),
    }


def _variants(
    run: Run, config: Config, top: Experiment | None, more: Mapping[Stage, Values], folders: Choices
) -> dict[Stage, str]:
    """Return the variant of each stage of the data, for every tokenizer.

    `more` has what sets a stage apart from the top level's, beside its keys.
    """
    found: dict[Stage, str] = {}
    used = FROM_PARENT if run.parent else TOKENIZERS[config.tokenizer]
    in_the_name = {"tokenizer", *(each.size_key for each in TOKENIZERS.values())}
    for way in (used, *_WAYS):
        differing: Values = {}
        for stage in way.stage.chain():
            own, usual = (values_of(e, stage.keys) for e in (config, top.config if top else config))
            differing |= {k: v for k, v in own.items() if v != usual[k] and k not in in_the_name}
            differing |= more.get(stage, {})
            if run.choices.leaves_others_behind(stage):
                differing[stage.name] = stage.version
            if stage not in found:
                variant = f"-{digest(differing)[:8]}" if differing else ""
                existing = None
                if variant and way is used and (earlier := run.choices.unrecorded):
                    names = [each.name for each in stage.chain()]
                    existing = earlier.variant(names, more[PARENT].get("needs", {}))
                found[stage] = folders.folder(variant, existing)
    return found


def _workload(run: Run, decided: Decided, systems: int, has_gpus: Callable[[], bool]) -> Workload:
    config, files = decided.config, run.files
    work = Workload(
        config,
        files.profile,
        files.set_profiles,
        files.shards,
        0,
        0,
        used=decided.mixture.used,
        systems=systems,
    )
    if parent := run.parent:
        train, written = config.train, run.written.train
        rank = int(train.lora["rank"]) if train.lora else 0
        shape = replace(parent.architecture, rank=rank, shots=train.shots)
        work = replace(work, vocabulary=shape.vocabulary, parent=shape)
        if not (pretrained.held_out_shards(work) and written.gpus and train.device != "cpu"):
            return work
        on_gpu = written.gpus != "auto" or (gpu.can_translate(config.cluster) and has_gpus())
        return replace(work, on_gpu=on_gpu)
    tokenizer = TOKENIZERS[config.tokenizer]
    size = values_of(config, tokenizer.stage.keys)[tokenizer.size_key]
    return replace(work, size=size, vocabulary=tokenizer.vocabulary(size, files.profile))


@dataclass
class Resolver:
    """What all the runs of a project are resolved with. The top level must come first."""

    output: Output
    choices: Choices
    scorers: Scorers
    has_gpus: Callable[[], bool]
    gpu_gb: Callable[[], float]
    systems: int
    """How many runs and external systems the project has."""
    ancestors: list[str]
    """The folders of its parents and teachers from elsewhere, where their text is known."""
    _avoided: list[str] = field(default_factory=list)
    _top: tuple[Run, Experiment] | None = None
    _added: dict[str, AddedSets] = field(default_factory=dict)
    _ancestry_of: Callable[[Path], Ancestry] = field(default_factory=lambda: cache(ancestry_of))
    _glossary: Callable[..., Terms] = field(default_factory=lambda: cache(read_glossary))

    def experiment(self, run: Run) -> Experiment:
        decided = decide(run, self.has_gpus, self.gpu_gb)
        config, parent, files = decided.config, run.parent, run.files
        top_run, top = self._top or (run, None)
        needs = _needs_of_parent(config, run, decided.mixture)
        validation = run.data.train.dev if run.name else None
        apart: dict[Stage, Values] = {
            CONCATENATE: {} if run.entries == top_run.entries else {"corpora": run.entries},
            SPLIT: {"train.dev": validation.model_dump(exclude_unset=True)} if validation else {},
            PARENT: {"train.from": config.train.parent, "needs": needs} if parent else {},
        }
        variants = _variants(run, config, top, apart, self.choices)
        drawn = config.drawn if variants[SPLIT] else {}
        scorers = self.scorers.of(config.clean)
        languages = Languages(run.data.source, run.data.target)
        read = {name: content_digest(path) for name, path in config.train.files_read().items()}
        terms = (
            self._glossary(Path(path), *languages) if (path := config.translate.glossary) else ()
        )
        terms = terms if config.source == languages.source else tuple((b, a) for a, b in terms)
        more: dict[Stage, Values] = {
            CONCATENATE: {"languages": languages, "text": files.train},
            SPLIT: {
                "drawn_by": top.digests[SPLIT] if top and drawn else None,
                "scorers": [each.digest for each in scorers],
                "scorers_read": [each.reads for each in scorers],
                "drawn_from": files.drawn_from,
            },
            PARENT: {"parent": parent and parent.digest, "needs": needs},
            TRAIN: {
                "backwards": config.source != languages.source,
                "mixing": run.weights,
                "files": read,
            },
        }
        way = FROM_PARENT if parent else TOKENIZERS[config.tokenizer]
        records: dict[Stage, Record] = {}
        after, added, avoided = "", AddedSets([]), list[str]()
        for stage in (*way.stage.chain(), TRAIN, TRANSLATE):
            settings = {"after": after, **values_of(config, stage.keys), **more.get(stage, {})}
            settings.pop("train.preset", None)  # Its options are all there.
            if stage is SPLIT:
                if not top:
                    self._avoided = self._ancestors_to_avoid(run, config, after)
                if avoided := [] if variants[SPLIT] else self._avoided:
                    settings[_UNSEEN_BY] = avoided
                added = self._added_sets(run, config, settings, variants[SPLIT])
                settings["sets"] = files.sets_without(added.names)
                more[TRANSLATE] = {"added": {name: files.sets[name] for name in added.names}}
                more[TRANSLATE] |= {"terms": digest(terms)} if terms else {}
            records[stage] = run.choices.resolve(
                stage, settings, is_run=bool(run.name) or not stage.per_model
            )
            after = records[stage].digest
        split = self.output.data().split
        work = _workload(run, decided, self.systems, self.has_gpus)
        work = replace(
            work,
            ancestry=self._ancestry(run, work, variants[SPLIT]),
            avoided=Ancestry.of(*(self._ancestry_of(Path(each)) for each in avoided)),
        )
        resolved = Experiment(
            name=run.name,
            sweep=run.sweep,
            config=config,
            languages=languages,
            corpora=files.corpora,
            mixture=decided.mixture,
            scorers=scorers,
            parent=parent,
            needs_of_parent=needs,
            added=added,
            drawn_before=[f"{split}/{name}.{code}" for name in drawn for code in languages],
            variants=variants,
            digests={stage: record.digest for stage, record in records.items()},
            versions={stage: record.version for stage, record in records.items()},
            search=config.translate.search(terms),
            files_of_options=read,
            choices=decided.reasons,
            workload=work,
            output=self.output,
            trained_as=run.name,
        )
        self._top = self._top or (run, resolved)
        return resolved

    def _ancestors_to_avoid(self, run: Run, config: Config, corpora: str) -> list[str]:
        """Return the ancestors whose text is not drawn. Sets that are drawn already stay."""
        if not config.drawn:
            return []
        follows = {"after": corpora, **values_of(config, ("dev", "test", "seed"))}
        held = run.choices.held(SPLIT, _UNSEEN_BY, self.ancestors, follows)
        if not {*self.ancestors} <= {*held}:
            run.choices.note_differences({}, dict.fromkeys(config.drawn, self.ancestors))
        return held

    def _ancestry(self, run: Run, work: Workload, variant: str) -> Ancestry:
        if not (run.name and (work.config.train.steps or work.config.train.shots)):
            return run.inherited
        train = f"{self.output.data(variant).split}/train"
        own = TrainingText(
            model=run.name,
            files=(Path(f"{train}.{run.data.source}"), Path(f"{train}.{run.data.target}")),
            size=round(corpus_size(work.config, work.train).text_bytes),
        )
        return Ancestry.of(run.inherited, Ancestry(texts=(own,)))

    def _added_sets(self, run: Run, config: Config, split: Values, variant: str) -> AddedSets:
        """Return the extra tests that a split with these settings does without."""

        def digest_without(sets: list[str]) -> str:
            return run.choices.digest_if(SPLIT, split | {"sets": run.files.sets_without(sets)})

        if variant not in self._added:
            data = run.data.model_copy(update={"clean": config.clean})
            folder = self.output.data(variant)
            self._added[variant] = added_sets(data, run.files.corpora, folder, digest_without)
        return self._added[variant]
