"""Resolves one run into a record in which every value is written out.

Each stage has a *digest* of its version, of its resolved settings and of the stage before it. Every
rule carries one as a param, because Snakemake compares only a rule's own params, and takes a result
as current when the files between it and a changed step are missing.

A stage whose settings are the top level's writes to `data/`. Any other writes to `data-XXXXXXXX/`.
That ending is its *variant*: a digest of the settings that differ up to there, so that experiments
that agree share the folder.

The stages up to `filter` are resolved for each pair of a run's languages, and the later ones for
all its pairs together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from nmtflow import tokenizers
from nmtflow.config import mixing
from nmtflow.config.mixing import Weight
from nmtflow.config.presets import FOR_CPUS, wants_noam
from nmtflow.config.schema import Config, ResolvedConfig, language_keys
from nmtflow.config.search import Terms
from nmtflow.config.train import ResolvedTrain, Train
from nmtflow.data.ancestry import Ancestry, TrainingText
from nmtflow.data.corpora import Corpora, content_digest
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile, together
from nmtflow.model import layout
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
from nmtflow.plan.corpora import Mixture, PairFiles, expected_mixture, profile_of_all
from nmtflow.plan.directions import Direction, temperature
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.recipes import Choice
from nmtflow.plan.rounds import UNSEEN_BY, Round, Rounds
from nmtflow.plan.scoring import Scorers
from nmtflow.plan.sizing import gpu, pretrained
from nmtflow.plan.sizing.formula import CorpusSize, Workload, corpus_size
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.data import HOLD_OUT
from nmtflow.plan.steps.declaration import (
    CONCATENATE,
    FIND,
    SAMPLING,
    SCORE,
    SPLIT,
    TRAIN,
    TRANSLATE,
    Stage,
)
from nmtflow.plan.steps.model import FROM_PARENT, PARENT
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import WRITTEN_WITHOUT_SPACES, base_language, english_name, full_name
from nmtflow.runtime.paths import Output

_WAYS = (*TOKENIZERS.values(), FROM_PARENT)
_STAGES = {*(stage for way in _WAYS for stage in way.stage.chain()), TRAIN, TRANSLATE, SCORE}
KEYS = sorted({key for stage in (FIND, *_STAGES) for key in stage.keys} - {"corpora"})
"""The top-level keys that decide results, beside the languages and the corpora."""
_TEMPERATURE = "train.sampling_temperature"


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
    pairs: list[PairFiles]
    directions: list[Direction]
    glossary: Mapping[Languages, Languages]
    """For each pair that the glossary has, the order of its columns."""
    weights: list[Weight]
    parent: Parent | None
    inherited: Ancestry
    """What its parent and its teachers have learnt from."""
    choices: RunChoices

    @cached_property
    def text(self) -> str:
        """A digest of the text that its choices follow from."""
        return digest(
            [each for pair in self.learnt for each in (*pair.languages, pair.files.train)]
        )

    @cached_property
    def learnt(self) -> list[PairFiles]:
        """The pairs that its tokenizer gets. The top level has others too, only for their sets."""
        return [each for each in self.pairs if self.name or each.files.corpora.train] or self.pairs

    @cached_property
    def profile(self) -> Profile:
        return profile_of_all(self.learnt)

    @property
    def several(self) -> list[str]:
        """Its directions, if it has more than one."""
        return [each.languages.arrow for each in self.directions if self.directions[1:]]


class Decided(NamedTuple):
    config: ResolvedConfig
    mixtures: dict[Languages, Mixture]
    """For each direction that it trains."""
    directions: list[Direction]
    used: float
    """As a `Workload` has it."""
    reasons: list[Choice]


def _gpus(train: Train, has_gpus: Callable[[], bool]) -> int:
    if train.gpus != "auto":
        return train.gpus
    return int(train.preset != FOR_CPUS and train.steps != 0 and has_gpus())


def _automatic(run: Run, train: Train, gpus: int, values: Values, *follows: object) -> Automatic:
    gpus_set = None if train.gpus == "auto" else bool(gpus)
    return Automatic(digest([run.text, *follows, *run.several]), gpus_set, bool(gpus), values)


def _with_tokenizer(
    run: Run, config: Config, gpus: int, size: CorpusSize
) -> tuple[Config, list[Choice]]:
    """Choose the tokenizer and its size, where the config leaves them open."""
    if config.tokenizer == "auto":
        unspaced = WRITTEN_WITHOUT_SPACES & set(map(base_language, config.languages))
        config = with_values(config, {"tokenizer": "sentencepiece" if unspaced else "moses-bpe"})
    tokenizer, profile = TOKENIZERS[config.tokenizer], run.profile
    key = tokenizer.size_key
    if run.parent or values_of(config, tokenizer.stage.keys)[key] != "auto":
        return config, []
    today = {key: tokenizer.automatic_size(size, profile, bool(gpus))}
    facts = {"all_pairs": 1e6 * profile.pairs, "characters": 1e6 * profile.characters}
    asked = _automatic(run, config.train, gpus, today, config.drawn)
    chosen = run.choices.automatic(tokenizer.stage, asked, size._asdict() | facts)
    run.choices.note_differences(chosen, today)
    why = f"a larger one would be learnt less well from {size.pairs:,} pairs"
    return with_values(config, chosen), [Choice("vocabulary", f"{chosen[key]:,} as `{key}`", why)]


def _training(
    run: Run,
    config: Config,
    gpus: int,
    size: CorpusSize,
    repeats: float,
    gpu_gb: Callable[[], float],
) -> tuple[ResolvedTrain, list[Choice]]:
    """Choose the model and its schedule, from the preset, the parent and the size of the text."""
    train, parent = config.train, run.parent
    if parent:
        today = finetuning.from_parent(train, parent, size, bool(gpus), gpu_gb)
        shape = vars(parent.architecture) | {"has_placeholders": parent.has_placeholders}
    else:
        directions = sum(not each.zero_shot for each in run.directions)
        today, shape = recipes.from_scratch(train, size, bool(gpus), directions), {}
    most_pairs = [each.max_pairs for each in run.weights if each.max_pairs]
    follows = train.preset, parent and parent.digest, config.drawn, most_pairs
    optimizer = wants_noam(train.options), train.options.get("optim")
    lora = [] if train.lora == "auto" else [bool(train.lora)]
    asked = _automatic(run, train, gpus, today, *follows, optimizer, *lora)
    if is_named := train.preset != "auto" and not parent:  # It is the same for any machine.
        asked = replace(asked, gpus_set=None, for_gpus=False)
    chosen = run.choices.automatic(TRAIN, asked, size._asdict() | {"parent": shape})
    chosen, today = (recipes.with_timely_dropout(e, train, repeats) for e in (chosen, today))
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


def _with_temperature(run: Run, config: Config, sizes: list[float]) -> tuple[Config, list[Choice]]:
    """Choose how far the directions are evened out. With one, the key stays `auto`."""
    if len(sizes) < 2 or not config.train.steps:
        return with_values(config, {_TEMPERATURE: "auto"}), []
    if config.train.sampling_temperature != "auto":
        return config, []
    today = {_TEMPERATURE: temperature(sizes)}
    asked = Automatic(digest([run.text, run.several, run.weights]), None, False, today)
    chosen = run.choices.automatic(SAMPLING, asked, {})
    run.choices.note_differences(chosen, today)
    run.choices.resolve(SAMPLING, chosen)
    times = max(sizes) / max(1, min(sizes))
    why = f"the largest direction has {times:,.1f} times the smallest's pairs"
    return with_values(config, chosen), [Choice("temperature", f"{chosen[_TEMPERATURE]:g}", why)]


def _sizes(run: Run, config: Config, mixtures: Mapping[Languages, Mixture]) -> list[CorpusSize]:
    """Return what each direction has to train on."""
    by_languages, found = {pair.languages: pair for pair in run.pairs}, []
    for each in (each for each in run.directions if each.languages in mixtures):
        pair, mixture = by_languages[each.pair], mixtures[each.languages]
        size = corpus_size(pair.counts(config), pair.files.profile, mixture.used)
        if each.left_out:
            pairs = sum(part.pairs for part in mixture.expected)
            size = CorpusSize(pairs, pairs * pair.files.profile.pair_bytes)
        found.append(size)
    return found


def decide(run: Run, has_gpus: Callable[[], bool], gpu_gb: Callable[[], float]) -> Decided:
    """Give each key that the user has not set its recorded value, or else today's."""
    keys = (key for key in KEYS if key not in (*FIND.keys, *SCORE.keys))  # Those are held already.
    today = values_of(run.written, keys, only_unset=True)
    held = run.choices.defaults(today, run.text)
    config = with_values(run.written, {k: v for k, v in held.items() if v != today[k]})
    gpus = _gpus(config.train, has_gpus)
    data = run.data.model_copy(update={"dev": config.dev, "test": config.test})
    pairs = {pair.languages: pair for pair in run.pairs}
    mixtures = {
        each.languages: expected_mixture(run.weights, pairs[each.pair], data, each.left_out)
        for each in run.directions
        if not each.zero_shot
    }
    sizes = _sizes(run, config, mixtures)
    size = CorpusSize(sum(each.pairs for each in sizes), sum(each.text_bytes for each in sizes))
    weighted = [
        sum(part.pairs * part.repeat for part in mixture.expected) or float(own.pairs)
        for mixture, own in zip(mixtures.values(), sizes, strict=True)
    ]
    config, about_sampling = _with_temperature(run, config, weighted)
    shares = mixing.shares(weighted, config.train.temperature)
    directions = [
        each._replace(pairs=own.pairs, share=share)
        for each, own, share in zip(run.directions, sizes, shares, strict=False)
    ]
    directions += [each._replace(share=0) for each in run.directions if each.zero_shot]
    distinct = corpus_size(config.drawn, run.profile)
    used = size.pairs / (distinct.pairs or 1) if run.several else next(iter(mixtures.values())).used
    config, about_vocabulary = _with_tokenizer(run, config, gpus, size if run.several else distinct)
    repeats = max(
        max((part.repeat for part in mixture.expected), default=1) * share * size.pairs / (own or 1)
        for mixture, share, own in zip(mixtures.values(), shares, weighted, strict=True)
    )
    train, about_training = _training(run, config, gpus, size, repeats, gpu_gb)
    is_a_guess = not size.tokens or (run.parent and run.parent.digest is None)
    reasons = [] if is_a_guess else [*about_sampling, *about_vocabulary, *about_training]
    resolved: Values = dict(config) | {"train": train}
    return Decided(ResolvedConfig.model_construct(**resolved), mixtures, directions, used, reasons)


def _task(direction: Languages) -> str:
    return "translate {} to {}:".format(*(english_name(code) or code for code in direction))


def _needs_of_parent(config: ResolvedConfig, run: Run) -> dict[str, object]:
    if not run.parent:
        return {}
    is_pretrained, first = run.parent.tokenizer == tokenizers.PUBLISHED, run.directions[0]
    is_prompted = run.parent.architecture.is_language_model

    def names(direction: Languages) -> list[str]:
        return [full_name(code) for code in direction if is_prompted]

    prompting = {"instruction": config.train.prompt, "shots": config.train.shots}
    others = [[*e.languages, _task(e.languages), names(e.languages)] for e in run.directions[1:]]
    return (
        ({"prompting": prompting | {"names": names(first.languages)}} if is_prompted else {})
        | {
            "trains": config.train.steps > 0,
            "backwards": first.languages != first.pair,
            "placeholders": config.train.augment,
            "prefix": config.train.prefix,
            "task": _task(first.languages),
            "tagged": is_pretrained and any(each.tagged for each in run.weights),
        }
        | ({"others": others} if others else {})
    )


def _variants(
    run: Run, config: Config, top: Experiment | None, more: Mapping[Stage, Values], folders: Choices
) -> dict[Stage, str]:
    """Return the variant of each stage of the data, for every tokenizer.

    `more` has what sets a stage apart from the top level's, beside its keys. The pairs of languages
    count wherever they are prepared together.
    """
    found: dict[Stage, str] = {}
    used = FROM_PARENT if run.parent else TOKENIZERS[config.tokenizer]
    in_the_name = {"tokenizer", *(each.size_key for each in TOKENIZERS.values())}
    pairs = [each.name for each in run.learnt]
    evened = [pairs, config.train.temperature if pairs[1:] else 1]
    for way in (used, *_WAYS):
        differing: Values = {}
        for stage in way.stage.chain():
            own, usual = (values_of(e, stage.keys) for e in (config, top.config if top else config))
            differing |= {k: v for k, v in own.items() if v != usual[k] and k not in in_the_name}
            differing |= more.get(stage, {})
            if stage is SPLIT and differing and any(pairs):
                differing["pairs"] = pairs
            if top and not stage.per_pair and evened != top.evened:
                differing["pairs"] = evened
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


def _workload(
    run: Run, decided: Decided, every: list[PairFiles], systems: int, has_gpus: Callable[[], bool]
) -> Workload:
    """Return the work of a whole run. `every` has all pairs of the project."""
    config, files = decided.config, run.pairs[0].files
    work = Workload(config, run.profile, files.set_profiles, files.shards, 0, 0, used=decided.used)
    held = {pair.languages: pair.held_out(config) for pair in (*every, *run.pairs)}
    if run.several:
        sets = [held[each.pair] for each in run.directions]
        names = dict.fromkeys(name for each in sets for name in each)
        work = replace(work, own={n: together([s[n] for s in sets if n in s]) for n in names})
    in_all = sum(size.text for each in held.values() for size in each.values())
    work = replace(work, systems=systems, held_in_all=in_all if every[0].name else 0)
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
    return replace(work, size=size, vocabulary=tokenizer.vocabulary(size, run.profile))


def _resolved(run: Run, config: Config, stage: Stage, more: Values, pair: str = "") -> Record:
    """Return the record of a stage. `more` has what it depends on beside its keys."""
    settings = values_of(config, stage.keys) | more
    settings.pop("train.preset", None)  # Its options are all there.
    if settings.get(_TEMPERATURE) == "auto":
        del settings[_TEMPERATURE]
    is_run = bool(run.name) or not stage.per_model
    return run.choices.resolve(stage.of(pair), settings, is_run)


def _digest_of_all(records: list[Record]) -> str:
    return digest([each.digest for each in records]) if records[1:] else records[0].digest


class _Splits(NamedTuple):
    """How the pairs of one variant are split."""

    added: AddedSets
    rounds: list[Round]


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
    _splits: dict[str, _Splits] = field(default_factory=dict)
    _ancestry_of: Callable[[Path], Ancestry] = field(default_factory=lambda: cache(ancestry_of))
    _glossary: Callable[..., Terms] = field(default_factory=lambda: cache(read_glossary))

    def experiment(self, run: Run) -> Experiment:
        decided = decide(run, self.has_gpus, self.gpu_gb)
        config, parent = decided.config, run.parent
        top_run, top = self._top or (run, None)
        needs = _needs_of_parent(config, run)
        validation = run.data.train.dev if run.name else None
        apart: dict[Stage, Values] = {
            CONCATENATE: {} if run.entries == top_run.entries else {"corpora": run.entries},
            SPLIT: {"train.dev": validation.model_dump(exclude_unset=True)} if validation else {},
            PARENT: {"train.from": config.train.parent, "needs": needs} if parent else {},
        }
        variants = _variants(run, config, top, apart, self.choices)
        way, variant = FROM_PARENT if parent else TOKENIZERS[config.tokenizer], variants[SPLIT]
        by_pair = self._pair_stages(run, config, way.stage, variant)
        splits, first = self._splits[variant], run.directions[0]
        read = {name: content_digest(path) for name, path in config.train.files_read().items()}
        terms = {each.languages: self._terms(run, config, each) for each in run.directions}
        more: dict[Stage, Values] = {
            way.stage: {"parent": parent.digest, "needs": needs} if parent else {},
            TRAIN: {
                "backwards": first.languages != first.pair,
                "mixing": run.weights,
                "files": read,
            },
            TRANSLATE: self._scored_on(run, top_run, splits.added),
        }
        if any(terms.values()):
            more[TRANSLATE]["terms"] = digest(
                [*terms.values()] if run.several else terms[first.languages]
            )
        if run.several:
            more[TRAIN]["directions"] = [
                [d.languages, d.zero_shot, d.left_out] for d in run.directions
            ]
        if run.learnt[1:] and not parent:
            more[way.stage]["temperature"] = config.train.temperature
        stages = list(by_pair[run.pairs[0].languages])
        digests = {s: _digest_of_all([by_pair[p.languages][s] for p in run.learnt]) for s in stages}
        records, after = dict[Stage, Record](), digests[stages[-1]]
        for stage in (way.stage, TRAIN, TRANSLATE):
            records[stage] = _resolved(run, config, stage, {"after": after, **more[stage]})
            after = digests[stage] = records[stage].digest

        work = _workload(run, decided, top_run.pairs, self.systems, self.has_gpus)
        avoided = [] if variant or run.pairs[0].name else self._avoided
        work = replace(
            work, ancestry=self._ancestry(run, config, variant), avoided=self.known(avoided)
        )
        found = [pair.files.corpora for pair in run.pairs]
        whole = Experiment(
            name=run.name,
            sweep=run.sweep,
            config=config,
            directions=decided.directions,
            languages=run.pairs[0].languages,
            corpora=Corpora.of_pairs(found) if found[1:] else found[0],
            mixtures=decided.mixtures,
            scorers=self.scorers.of(config.clean),
            parent=parent,
            needs_of_parent=needs,
            added=splits.added,
            rounds=splits.rounds,
            variants=variants,
            digests=digests,
            versions={s: each.version for s, each in (by_pair[first.pair] | records).items()},
            search=config.translate.search(() if run.several else terms[first.languages]),
            glossaries={layout.ending(d): own for d, own in terms.items() if own and run.several},
            files_of_options=read,
            choices=decided.reasons,
            workload=work,
            output=self.output,
            trained_as=run.name,
        )
        parts = [self._on(pair, whole, by_pair[pair.languages]) for pair in run.pairs]
        resolved = (
            replace(whole, parts=tuple(parts)) if parts[1:] else replace(parts[0], workload=work)
        )
        self._top = self._top or (run, resolved)
        return resolved

    def _on(
        self, pair: PairFiles, whole: Experiment, records: Mapping[Stage, Record]
    ) -> Experiment:
        """Return an experiment as the jobs on one of its pairs see it."""
        files, counts = pair.files, pair.counts(whole.config)
        drawn, split = (
            counts if whole.variants[SPLIT] else {},
            self.output.data("", pair.name).split,
        )
        config = whole.config.model_copy(update=language_keys([pair.languages]))
        own = {"train": files.profile, "own": files.set_profiles, "shards": files.shards}
        return replace(
            whole,
            languages=pair.languages,
            pair=pair.name,
            corpora=files.corpora,
            counts=counts,
            drawn_before=[f"{split}/{name}.{code}" for name in drawn for code in pair.languages],
            digests={**whole.digests, **{stage: each.digest for stage, each in records.items()}},
            workload=replace(whole.workload, config=config, used=1, **own),  # type: ignore[arg-type]
        )

    def _pair_stages(
        self, run: Run, config: Config, last: Stage, variant: str
    ) -> dict[Languages, dict[Stage, Record]]:
        """Resolve the stages that each pair goes through alone."""
        found: dict[Languages, dict[Stage, Record]] = {}
        for pair in run.pairs:
            text = {"after": "", "languages": pair.languages, "text": pair.files.train}
            found[pair.languages] = {
                CONCATENATE: _resolved(run, config, CONCATENATE, text, pair.name)
            }
        texts = {pair.name: found[pair.languages][CONCATENATE].digest for pair in run.pairs}
        scorers = self.scorers.of(config.clean)
        by_scores = {
            "scorers": [e.digest for e in scorers],
            "scorers_read": [e.reads for e in scorers],
        }
        rounds = self._rounds(run, config, texts, by_scores, variant) if run.pairs[0].name else []
        for pair in run.pairs:
            more: Values = {
                "after": texts[pair.name],
                "drawn_from": pair.files.drawn_from,
                **by_scores,
            }
            if rounds:
                more["drawn_by"] = next(
                    e.digest for e in rounds if pair.name in e.settings["pairs"]
                )
                more["sets"] = pair.files.sets_without(config.extra_tests)
            else:
                more |= self._alone(run, config, more, variant)
            own = found[pair.languages]
            for stage in (each for each in last.chain() if each.per_pair and each not in own):
                own[stage] = _resolved(run, config, stage, more, pair.name)
                more = {"after": own[stage].digest}
        return found

    def _alone(self, run: Run, config: Config, more: Values, variant: str) -> Values:
        """Return what else the split of a project's only pair depends on. It draws its own sets."""
        [pair], top = run.pairs, self._top and self._top[1]
        found: Values = {
            "drawn_by": top.digests[SPLIT] if top and variant and config.drawn else None
        }
        if not top:
            self._avoided = self._ancestors_to_avoid(run, config, more["after"])
        if self._avoided and not variant:
            found[UNSEEN_BY] = self._avoided

        def digest_without(sets: list[str]) -> str:
            settings = values_of(config, SPLIT.keys) | more | found
            return run.choices.digest_if(SPLIT, settings | {"sets": pair.files.sets_without(sets)})

        if variant not in self._splits:
            added = added_sets(config, pair, self.output.data(variant), digest_without)
            self._splits[variant] = _Splits(added, [])
        return found | {"sets": pair.files.sets_without(self._splits[variant].added.names)}

    def _rounds(
        self, run: Run, config: Config, texts: dict[str, str], more: Values, variant: str
    ) -> list[Round]:
        if variant not in self._splits:
            after = self._splits[""].rounds[-1].digest if variant else ""
            common = values_of(config, SPLIT.keys) | more | {"after": after}
            search = Rounds(run.pairs, texts, config, common, variant, self.output, run.choices)
            ancestors = self.ancestors if config.drawn and not variant else []
            rounds, added = search.found(self.choices, ancestors)
            self._splits[variant] = _Splits(added, rounds)
        rounds = self._splits[variant].rounds
        if not variant and (
            rounds[1:] or not {*self.ancestors} <= {*rounds[0].settings[UNSEEN_BY]}
        ):
            run.choices.note_differences({}, dict.fromkeys(config.drawn, True))
        for each in rounds:
            run.choices.resolve(HOLD_OUT.of(each.name), each.settings)
        return rounds

    def _scored_on(self, run: Run, top: Run, added: AddedSets) -> Values:
        """Return what the translations depend on, of the sets that its own splits do not write."""
        if not run.pairs[0].name:
            return {"added": {name: run.pairs[0].files.sets[name] for name in added.names}}
        own = {each.pair for each in run.directions}
        pairs = [each for each in top.pairs if each.languages in own]
        rounds = self._splits[""].rounds
        drawn = [e.digest for e in rounds if any(p.name in e.settings["pairs"] for p in pairs)]
        return {"added": {pair.name: pair.files.sets for pair in pairs}, "drawn_by": drawn}

    def _terms(self, run: Run, config: Config, direction: Direction) -> Terms:
        if not (
            (path := config.translate.glossary) and (order := run.glossary.get(direction.pair))
        ):
            return ()
        terms = self._glossary(Path(path), *order)
        return terms if direction.languages == order else tuple((b, a) for a, b in terms)

    def known(self, folders: list[str]) -> Ancestry:
        """Return what some ancestors from elsewhere have learnt from."""
        return Ancestry.of(*(self._ancestry_of(Path(each)) for each in folders))

    def _ancestors_to_avoid(self, run: Run, config: Config, corpora: str) -> list[str]:
        """Return the ancestors whose text is not drawn. Sets that are drawn already stay."""
        if not config.drawn:
            return []
        follows = {"after": corpora, **values_of(config, ("dev", "test", "seed"))}
        held = run.choices.held(SPLIT, UNSEEN_BY, self.ancestors, follows)
        if not {*self.ancestors} <= {*held}:
            run.choices.note_differences({}, dict.fromkeys(config.drawn, self.ancestors))
        return held

    def _ancestry(self, run: Run, config: Config, variant: str) -> Ancestry:
        if not (run.name and (config.train.steps or config.train.shots)):
            return run.inherited
        own = (
            TrainingText.of_split(
                run.name,
                self.output.data(variant, pair.name).split,
                pair.languages,
                corpus_size(pair.counts(config), pair.files.profile).text_bytes,
            )
            for pair in run.pairs
        )
        return Ancestry.of(run.inherited, Ancestry(texts=tuple(own)))
