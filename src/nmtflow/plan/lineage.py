"""Finds a project's runs and the work that they share, and resolves each after those it needs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from nmtflow.config.corpus import Clean, CorpusEntry, TrainingEntry
from nmtflow.config.schema import Changes, Config, ExperimentRun, language_keys
from nmtflow.config.scoring import COMET
from nmtflow.config.section import sides_of
from nmtflow.config.train import Train
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.corpora import Corpora, Corpus, Source
from nmtflow.data.fetch.download import fetch_missing
from nmtflow.data.fetch.find import (
    find_corpora,
    find_documents,
    find_monolingual,
    find_translations,
    with_validation,
)
from nmtflow.data.fetch.pairs import PairSearch
from nmtflow.data.names import Languages
from nmtflow.model import layout
from nmtflow.model.layout import ScoredSet
from nmtflow.model.parent import Parent
from nmtflow.plan import directions, finetuning
from nmtflow.plan.choices import Choices, RunChoices, Values, values_of, with_values
from nmtflow.plan.corpora import (
    Files,
    Identity,
    PairFiles,
    as_data,
    entries_as_data,
    weights,
)
from nmtflow.plan.corpus_tasks import (
    Alignment,
    CorpusTask,
    ExternalSystem,
    HoldOut,
    Scoring,
    Synthesis,
    label,
    plain,
)
from nmtflow.plan.directions import Direction, pair_of
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.parents import Parents, misfit_direction, refuse_misfit
from nmtflow.plan.resolve import KEYS, Resolver, Run
from nmtflow.plan.rounds import UNSEEN_BY
from nmtflow.plan.scoring import Scorer, Scorers
from nmtflow.plan.steps import TOKENIZERS, scores, synthesis
from nmtflow.plan.steps.data import ALIGNING, ALIGNMENT, HOLD_OUT, HOLD_OUT_ROWS, SCORING
from nmtflow.plan.steps.declaration import FIND, SCORE, SPLIT, TRAIN, Stage
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, write_note
from nmtflow.runtime.locations import PROJECT_STATE
from nmtflow.runtime.paths import Output

_OF_ALL_RUNS = [key for key in KEYS if key not in Changes.model_fields]
_SEARCH_KEYS = ("beam", "drop_loops")
_ALIGNED_WITH = "corpora.similarity_model"


def _refuse_wrong_direction(entry: TrainingEntry, needed: Languages, model: Experiment) -> None:
    own, faults = needed.source, list(misfit_direction(model))
    if needed not in (known := [each.languages for each in model.directions]):
        faults = [
            f"{model.name} translates from {some_of([' into '.join(each) for each in known])}. It "
            f"needs an experiment with `source: {own}` and `target: {needed.target}`."
        ]
    for fault in faults:
        raise UserError(
            f"`with: {entry.model}` cannot translate {entry.monolingual}, which must "
            f"be `{own}` text.\n{fault}"
        )


def _note_of_owner(sharer: Experiment) -> Path:
    return PROJECT_STATE / "choices" / digest([sharer.output.root, sharer.digests[TRAIN]])


def _owner(sharers: list[Experiment]) -> str:
    """Return the experiment in whose folder a training lies that these share."""
    names = [e.name for e in sorted(sharers, key=lambda e: not e.training.checkpoints.is_dir())]
    note = _note_of_owner(sharers[0])
    return before if note.exists() and (before := note.read_text()) in names else names[0]


def _sharing_trainings(experiments: list[Experiment]) -> dict[str, Experiment]:
    alike = defaultdict(list)
    for each in experiments:
        alike[each.digests[TRAIN]].append(each)
    owners = {settings: _owner(sharers) for settings, sharers in alike.items()}
    return {e.name: e.sharing(owners[e.digests[TRAIN]]) for e in experiments}


class Lineage:
    """The experiments, and the work on single corpora that they share."""

    def __init__(
        self,
        config: Config,
        output: Output,
        choices: Choices,
        fetch: bool,
        has_gpus: Callable[[], bool],
        gpu_gb: Callable[[], float],
    ) -> None:
        """`fetch` downloads what is missing. `has_gpus` says whether a training could get one,
        and `gpu_gb` how much memory that has at least.
        """
        self._config, self._choices, self._fetch = config, choices, fetch
        self._has_more_languages, self._pair_search = len(config.languages) > 2, PairSearch(config)
        self._parents = Parents(config, output, fetch)
        self.runs = config.runs() | self._lacking_translators()
        systems = len(self.runs) + len(config.systems)
        scorers = Scorers(output, fetch)
        ancestors = self._parents.with_known_text(self.runs.values())
        self._resolver = Resolver(
            output, choices, scorers, cache(has_gpus), cache(gpu_gb), systems, ancestors
        )
        self._files: dict[str, dict[Languages, Files]] = {}
        self._unresolved: dict[str, Run] = {}
        self._resolved: dict[str, Experiment] = {}
        self._work_by_name: dict[str, str] = {}
        self._syntheses: dict[str, Synthesis] = {}
        self._alignments: dict[str, partial[Alignment]] = {}
        self.synthetic: dict[str, dict[int, Synthesis]] = {}
        """What makes each experiment's synthetic corpora, by their places in `corpora`."""
        self.top = self._top_level()
        self.experiments = _sharing_trainings([self._experiment(name) for name in self.runs])
        everything = [self.top, *self.experiments.values()]
        if self._has_more_languages:
            found = (pair for each in self._files.values() for pair in each)
            directions.refuse_unused(config, list(found))
        splits = {e.variants[SPLIT]: e for e in reversed(everything)}
        pairs = (pair for each in splits.values() for pair in each.pairs)
        self._scorings = {each.data(SPLIT).split: self._scorings_for(each) for each in pairs}
        rounds = (work for each in splits.values() for work in self._rounds(each))
        self.external = [self._external(title) for title in config.systems]
        scorings = (each for some in self._scorings.values() for each in some)
        self.alignments = [each(experiment=self.top) for each in self._alignments.values()]
        every = (*self.alignments, *self._syntheses.values(), *scorings, *self.external, *rounds)
        self.corpus_tasks: dict[str, CorpusTask] = {each.name: each for each in every}

    def note_owners(self) -> None:
        """See to it that a new experiment never takes a training over, wherever it stands."""
        for each in self.experiments.values():
            write_note(_note_of_owner(each), each.trained_as)

    def in_order(self) -> list[Experiment]:
        """Return the experiments, each after those that it needs."""
        return [self.experiments[name] for name in self._resolved]

    def scores(self, experiment: Experiment, step: str) -> list[str]:
        """Return the files of scores that one step writes for an experiment's split."""
        own = self._scorings[experiment.data(SPLIT).split]
        return [path for each in own if each.scorer.step.name == step for path in each.files()]

    def held_rows(self, pair: Experiment) -> list[str]:
        """Return the files of all that a pair's split keeps out of its training text."""
        of_top = self.top.rounds if pair.variants[SPLIT] else []
        return [*(pair.output.data().held_out_rows(each.name) for each in of_top), *pair.held_rows]

    def with_size(self, name: str, stage: Stage, size: int) -> Experiment:
        """Resolve a run anew, for subwords that only a target on the command line asks for."""
        [tokenizer] = (each for each in TOKENIZERS.values() if each.stage is stage)
        run = self._unresolved[name]
        written = with_values(run.written, {"tokenizer": tokenizer.name, tokenizer.size_key: size})
        choices = self._choices.of_run(name, partial(self._as_written, run.data), keep=False)
        return self._resolver.experiment(
            replace(run, written=written, parent=None, choices=choices)
        )

    def _lacking_translators(self) -> dict[str, ExperimentRun]:
        """Return a run for each model from outside the project that is to translate.

        Such a model is then checked, converted and scored like any other that is taken as it is.
        """
        found: dict[str, ExperimentRun] = {}
        runs = self._config.runs()
        for config, _ in runs.values():
            for entry in self._synthetic_entries(self._with_directions(config)).values():
                model, (source, target) = str(entry.model), self._translated_in(entry)
                if self._translator(model, (source, target), runs | found):
                    continue
                own = self._parents.external(model, "with").name.partition("@")[0].split("/")[-1]
                words, ending = re.findall(r"[A-Za-z0-9][\w.-]*", own, re.A), f"-{source}-{target}"
                name = "_".join(words or ["model"]).removesuffix(ending) + ending
                changes = {"source": source, "target": target, "train": {"from": model, "steps": 0}}
                run = ExperimentRun(self._config.with_changes(changes), None)
                found[label(name, model) if name in runs | found else name] = run
        return found

    def _translator(
        self, model: str, direction: tuple[str, str], runs: Mapping[str, ExperimentRun]
    ) -> str | None:
        """Return the run that `with` names, or that takes the model which it names as it is."""
        as_it_is = (
            name
            for name, (run, _) in runs.items()
            if (run.train.parent, run.train.steps) == (model, 0) and direction in run.all_directions
        )
        return self._parents.experiment_named(model) or next(as_it_is, None)

    def _pair_of(self, entry: TrainingEntry) -> Languages:
        top = self._config
        return pair_of(sides_of(entry.direction) if entry.direction else top.all_directions[0], top)

    def _translated_in(self, entry: TrainingEntry) -> Languages:
        """Return the direction of the model that makes an item, given in that of its data."""
        return self._pair_of(entry).reverse if entry.back_translate else self._pair_of(entry)

    def _served_by(self, entry: TrainingEntry, config: Config) -> list[Languages]:
        """Return the directions of a run for which a model can make pairs of some text."""
        own, side = (
            [Languages(*each) for each in config.all_directions],
            int(bool(entry.back_translate)),
        )
        if entry.direction:
            return [each for each in own if each.arrow == entry.direction]
        codes = self._pair_search.languages_of_text(entry)
        listing = (
            config
            if entry.as_data() not in map(TrainingEntry.as_data, self._config.corpora)
            else self._config
        )
        if not codes and len(codes := {each[side] for each in listing.all_directions}) > 1:
            raise UserError(
                f"{entry.monolingual} does not say which language it is in.\nEnd its name in the "
                f"language's code, or give that item a key such as `direction: {own[0].arrow}`."
            )
        found = [each for each in own if each[side] in codes]
        if name := self._parents.experiment_named(str(entry.model)):
            known = self._config.runs()[name].config.all_directions
            found = [each for each in found if (each.reverse if side else each) in known] or found
        return found

    def _with_directions(self, config: Config) -> Config:
        """Return a config that has a synthetic item once for each direction that it serves."""
        is_synthetic = any(each.monolingual for each in config.corpora)
        if not (
            is_synthetic and config.train.steps and (config.directions or self._config.directions)
        ):
            return config
        corpora = []
        for entry in config.corpora:
            if not entry.monolingual:
                corpora.append(entry)
                continue
            served = self._served_by(entry, config)
            corpora += [entry.model_copy(update={"direction": each.arrow}) for each in served]
            if not served and (config is self._config or entry not in self._config.corpora):
                raise UserError(
                    f"{entry.monolingual} is of use to none of the directions.\n`back_translate` "
                    "takes text in a target language, and `forward_translate` in a source language."
                )
        return config.model_copy(update={"corpora": corpora})

    def _synthetic_entries(self, config: Config) -> dict[int, TrainingEntry]:
        entries = entries_as_data(config, self._config) if config.train.steps else []
        return {place: entry for place, entry in enumerate(entries) if entry.monolingual}

    def _entry_as_written(self, entry: TrainingEntry) -> Values:
        """Return the keys that tell an item of `corpora` from others, for the names of folders."""
        own = entry.model_dump(exclude_defaults=True, exclude={*_SEARCH_KEYS})
        given = entry.model_dump(include={*_SEARCH_KEYS}, exclude_unset=True)
        return own | {k: v for k, v in given.items() if v != self._search[f"corpora.{k}"]}

    def _as_written(self, data: Config) -> Values:
        own = data.model_dump(include={*KEYS} - {*_OF_ALL_RUNS}, exclude_unset=True)
        if dev := data.train.dev:
            own["train"]["dev"] = dev.model_dump(exclude_defaults=True)
        return own | {"corpora": list(map(self._entry_as_written, data.corpora))}

    def _with_search(self, entry: TrainingEntry) -> TrainingEntry:
        unset = {*_SEARCH_KEYS} - entry.model_fields_set if entry.monolingual else ()
        return entry.model_copy(update={key: self._search[f"corpora.{key}"] for key in unset})

    def _top_level(self) -> Experiment:
        """Resolve the data on which all are scored. It has no parent and no synthetic corpus."""
        config, train = self._config, self._config.train
        self._with_directions(config)  # It refuses text that no direction can use.
        if train.parent:
            config = with_values(config, {"train": Train(gpus=train.gpus, dev=train.dev)})
        data = as_data(config, config, with_synthetic=False)
        choices = self._choices.of_run("", partial(self._as_written, data))
        search = {f"corpora.{key}": TrainingEntry.model_fields[key].default for key in _SEARCH_KEYS}
        search[_ALIGNED_WITH] = Clean().similarity_model
        self._search = choices.defaults(search, None)
        unset = values_of(config, ["subfolders", *SCORE.keys], only_unset=True)
        config = with_values(config, choices.defaults(unset, None))
        data = with_values(data, {"subfolders": config.subfolders})
        choices.resolve(FIND, self._search | {"subfolders": config.subfolders})
        self.scoring_digest = choices.resolve(SCORE, values_of(config, SCORE.keys)).digest
        return self._resolve("", config, data, choices, None, {})

    def _experiment(self, name: str) -> Experiment:
        if name not in self._resolved:
            shared = {key: getattr(self.top.config, key) for key in _OF_ALL_RUNS}
            config = self._with_directions(self.runs[name].config.model_copy(update=shared))
            data = as_data(config, self._config, with_synthetic=config.train.steps != 0)
            choices = self._choices.of_run(name, partial(self._as_written, data))
            parent, entries = self._parent(config), self._synthetic_entries(config).items()
            synthetic = {place: self._synthesis(entry, name) for place, entry in entries}
            resolved = self._resolve(name, config, data, choices, parent, synthetic)
            self._resolved[name], self.synthetic[name] = resolved, synthetic
            for work in synthetic.values():
                known = self._syntheses.get(work.name, work)
                self._syntheses[work.name] = known.shared_with(work.entry, resolved)
        return self._resolved[name]

    def _parent(self, config: Config) -> Parent | None:
        if not (written := config.train.parent):
            return None
        other = self._parents.experiment_named(written)
        parent = self._experiment(other).as_parent if other else self._parents.external(written)
        finetuning.refuse_other_shape(config.train, parent)
        return parent

    def _fetched(self, corpora: Corpora) -> Corpora:
        if self._fetch:
            fetch_missing(corpora)
        return corpora

    def _found(
        self, data: Config, synthetic: Mapping[int, Synthesis], user: str
    ) -> dict[Languages, Corpora]:
        """Return the corpora of each pair of languages, without `train.dev`."""
        made = {n: self._aligned(e, data, user) for n, e in enumerate(data.corpora) if e.align}
        made |= {place: (each.languages, each.corpus) for place, each in synthetic.items()}
        if self._has_more_languages:
            return self._pair_search.corpora(data, made)
        found = find_corpora(data, {place: corpus for place, (_, corpus) in made.items()})
        return {Languages(data.source, data.target): found}

    def _with_validation(self, files: Files, pair: Languages, data: Config) -> Files:
        if self._has_more_languages and data.train.dev:
            own = self._pair_search.of_entry(data.train.dev).get(pair, [])
            found = files.corpora.model_copy(update={"validation": own})
        else:
            found = with_validation(files.corpora, data)
        return files.with_sets(self._fetched(found), pair)

    def _glossary(self, config: Config, pairs: Iterable[Languages]) -> dict[Languages, Languages]:
        """Return the order in which the glossary has each pair of languages."""
        if not (self._has_more_languages and (path := config.translate.glossary)):
            return {pair: pair for pair in pairs}
        found = self._pair_search.of_entry(CorpusEntry(path=path)).items()
        return {pair: pair.reverse if own[0].backwards else pair for pair, own in found}

    def _resolve(
        self,
        name: str,
        config: Config,
        data: Config,
        choices: RunChoices,
        parent: Parent | None,
        synthetic: Mapping[int, Synthesis],
    ) -> Experiment:
        top = self._unresolved.get("")
        if top and data.corpora == top.data.corpora:
            key, entries = "", top.entries
        else:
            entries = [
                {"synthetic": synthetic[place].name}
                if place in synthetic
                else self._entry_as_written(each)
                for place, each in enumerate(data.corpora)
            ]
            key = digest(entries) if top else ""
        if key not in self._files:
            found = self._found(data, synthetic, name).items()
            self._files[key] = {pair: Files.of(self._fetched(each), pair) for pair, each in found}
        files, of_top = self._files[key], {p: each.corpora for p, each in self._files[""].items()}
        corpora = {pair: each.corpora for pair, each in files.items()}
        own = directions.directions_of(config, self._config, corpora, of_top, parent)
        if name:
            directions.refuse_unusable(name, config, own)
            files = {
                each.pair: files.get(each.pair) or self._files[""][each.pair]
                for each in own
                if not each.zero_shot
            }
        elif all(each.zero_shot for each in own):  # Its experiments have all the corpora.
            first = next(iter(files), None) or directions.refuse_empty(config)
            own = [Direction(first, first, [])]
        if name and data.train.dev:  # The top level's own split keeps the dev of the scores.
            files = {pair: self._with_validation(each, pair, data) for pair, each in files.items()}
            if not any(each.corpora.validation for each in files.values()):
                raise UserError(
                    f"`train.dev` has no text in a pair of languages that {name} trains on.\n"
                    "Name other text, or remove the key."
                )
        asked = weights(config, self._config) if name and config.train.steps else []
        if name and (config.directions or self._config.directions):
            config = config.model_copy(update=language_keys([each.languages for each in own]))
        if parent:
            refuse_misfit(parent, config)
        pairs = [
            PairFiles(
                pair, pair.dashed, files[pair], pair in of_top and directions.draws(of_top[pair])
            )
            if self._has_more_languages
            else PairFiles(pair, "", files[pair])
            for pair in sorted(files)
        ]
        if any(each.monolingual for each in config.corpora):
            config = with_values(config, {"corpora": list(map(self._with_search, config.corpora))})
        teachers = (work.experiment.workload.ancestry for work in synthetic.values())
        self._unresolved[name] = Run(
            name=name,
            sweep=self.runs[name].sweep if name else None,
            written=config,
            data=data,
            entries=entries,
            pairs=pairs,
            directions=own,
            glossary=self._glossary(config, files),
            weights=asked,
            parent=parent,
            inherited=Ancestry.of(parent.ancestry if parent else Ancestry(), *teachers),
            choices=choices,
        )
        return self._resolver.experiment(self._unresolved[name])

    def _work(
        self, stage: Stage, usual: str, settings: Values, user: str
    ) -> tuple[str, dict[Stage, str]]:
        """Return the name and the digests of the work on one corpus. It is known by its content."""
        name, what = self._choices.name_of_work(stage, usual, settings), digest(settings)
        if self._work_by_name.setdefault(name, what) != what:  # Older work has kept that name.
            name = label(name, what)
        return name, {
            stage: self._choices.of_work(stage, name, user).resolve(stage, settings).digest
        }

    def _synthesis(self, written: TrainingEntry, user: str) -> Synthesis:
        entry, side = self._with_search(written), int(bool(written.back_translate))
        pair, direction = self._pair_of(entry), self._translated_in(entry)
        translator = self._translator(str(entry.model), direction, self.runs)
        _refuse_wrong_direction(entry, direction, model := self._experiment(str(translator)))
        in_pair = self.top.config.model_copy(update=language_keys([pair]))
        corpora = self._fetched(Corpora(train=find_monolingual(entry, in_pair))).train
        text = corpora[0].name if len(corpora) == 1 else Path(str(entry.monolingual)).name
        keys = self._entry_as_written(written.as_data()) | {"with": model.name}
        name, seed = label(f"{text}-{model.name}", keys), self.top.config.seed * bool(entry.sample)
        settings = {
            "text": Identity.of(corpora),
            "side": side,
            "model": model.digests[TRAIN],
            "search": entry.model_dump(include={"sample", *_SEARCH_KEYS}),
            "sampling_seed": seed,
        }
        settings |= {"direction": direction} if model.has_several else {}
        if model.parent and model.is_taken_as_it_is:
            settings["model"] = [model.parent.digest, model.needs_of_parent]
        name, digests = self._work(stage := synthesis.SYNTHESIS, name, settings, user)
        return Synthesis(
            name=name,
            steps=synthesis.STEPS,
            corpora=corpora,
            experiment=model,
            languages=pair,
            digests=digests,
            entry=entry,
            title=f"{text}, translated by {model.name}",
            seed=seed,
            was_begun=bool(self._choices.runs_with(stage, digests[stage])),
        )

    def _aligned(self, entry: TrainingEntry, data: Config, user: str) -> tuple[Languages, Corpus]:
        """Return the corpus that some documents will give. The top level's encoder aligns all."""
        languages = Languages(data.source, data.target)
        if self._has_more_languages:
            languages = self._pair_search.pair_of_documents(entry)
        documents, clean = find_documents(entry, data, languages), self._config.clean
        is_set = "similarity_model" in clean.model_fields_set
        model = clean.similarity_model if is_set else self._search[_ALIGNED_WITH]
        encoder = self._resolver.scorers.encoder(model)
        title = Path(entry.path or str(entry.source)).name or "documents"
        usual = label(title, title) if plain(title) in self._config.systems else plain(title)
        usual += f"-{languages.dashed}" * self._has_more_languages
        settings = {
            "languages": languages,
            "text": Identity.of(documents),
            "scorer": encoder.digest,
        }
        name, digests = self._work(ALIGNMENT, usual, settings, user)
        self._alignments[name] = partial(
            Alignment,
            name=name,
            steps=ALIGNING,
            corpora=documents,
            digests=digests,
            title=title,
            encoder=encoder,
            languages=languages,
        )
        pairs = self._resolver.output.aligned(name).pairs
        files = [Source(path=Path(f"{pairs}.{c}"), made=digests[ALIGNMENT]) for c in languages]
        own = entry.model_dump(include={"align", "hold_out", "repair", "trust"})
        return languages, Corpus(name=title, files=files, made_from=documents, **own)

    def _scoring(self, corpora: list[Corpus], scorer: Scorer, user: Experiment) -> Scoring:
        read = [[c.columns, c.encoding, [file.path for file in c.files]] for c in corpora]
        name = label(corpora[0].name, [read, scorer.written, *filter(None, [user.pair])])
        settings = {
            "languages": user.languages,
            "text": Identity.of(corpora),
            "scorer": scorer.digest,
            "reads": scorer.reads,
        }
        name, digests = self._work(SCORING, name, settings, user.name)
        return Scoring(
            name=name,
            steps=(scorer.step,),
            corpora=corpora,
            experiment=user,
            languages=user.languages,
            digests=digests,
            scorer=scorer,
        )

    def _scorings_for(self, user: Experiment) -> list[Scoring]:
        places = dict.fromkeys(corpus.entry for corpus in user.corpora.train)
        return [
            self._scoring(user.corpora.of_entry(place), scorer, user)
            for scorer in user.scorers
            for place in places
        ]

    def _rounds(self, user: Experiment) -> Iterator[HoldOut]:
        before = self.top.rounds if user.variants[SPLIT] else []
        for place, each in enumerate(user.rounds):
            yield HoldOut(
                name=each.name,
                steps=(HOLD_OUT_ROWS,),
                corpora=[],
                experiment=user,
                languages=user.languages,
                digests={HOLD_OUT: each.digest},
                round=each,
                earlier=[*before, *user.rounds[:place]],
                avoided=self._resolver.known(each.settings[UNSEEN_BY]),
            )

    def _scored_by_system(self, title: str, name: str) -> ScoredSet:
        """Return the set that a key of `systems` names: `SET`, or else `SET.SOURCE-TARGET`."""
        top, known = self.top, self._config.all_directions
        for direction in known:
            ending = layout.ending(direction) * bool(known[1:])
            if name.endswith(ending) and top.has(pair := pair_of(direction, self._config)):
                own, held_out = top.on(pair), name.removesuffix(ending)
                if held_out in (*own.counts, *own.corpora.own):
                    return ScoredSet(held_out, *direction, own.data(SPLIT).split, ending)
        raise UserError(f"`systems.{title}` names the set {name}, which has no text.\nRemove it.")

    def _external(self, title: str) -> ExternalSystem:
        top, files, stage = self.top, self._config.systems[title], scores.EXTERNAL
        scored = [self._scored_by_system(title, name) for name in files]
        configs = (top.config.model_copy(update=language_keys([e.direction])) for e in scored)
        found = Corpora(train=list(map(find_translations, files.values(), configs)))
        corpora = self._fetched(found).train
        pairs = (top.on(pair_of(each.direction, self._config)) for each in scored)
        sets = [
            [each.name, Identity.of(pair.corpora.own.get(each.held_out, []))]
            for each, pair in zip(scored, pairs, strict=True)
        ]
        by_comet = [scores.SCORE_SYSTEM_COMET] * (COMET in top.config.metrics)
        is_plain = re.fullmatch(r"[A-Za-z0-9][\w.-]*", title, re.A)
        return ExternalSystem(
            name=title if is_plain else label(title, title),
            steps=(scores.READ_SYSTEM, *by_comet, scores.SCORE_SYSTEM),
            corpora=corpora,
            experiment=top,
            languages=Languages(*scored[0].direction),
            digests={
                stage: digest([stage.version, top.digests[SPLIT], sets, Identity.of(corpora)])
            },
            title=title,
            scored=scored,
        )
