"""Finds a project's runs and the work that they share, and resolves each after those it needs."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from nmtflow.config.corpus import Clean, TrainingEntry
from nmtflow.config.schema import Changes, Config, ExperimentRun
from nmtflow.config.scoring import COMET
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
from nmtflow.data.names import Languages
from nmtflow.model.parent import Parent
from nmtflow.plan import finetuning
from nmtflow.plan.choices import Choices, RunChoices, Values, values_of, with_values
from nmtflow.plan.corpora import (
    Files,
    Identity,
    as_data,
    entries_as_data,
    weights,
)
from nmtflow.plan.corpus_tasks import (
    Alignment,
    CorpusTask,
    ExternalSystem,
    Scoring,
    Synthesis,
    label,
    plain,
)
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.parents import Parents, misfit_direction, refuse_misfit
from nmtflow.plan.resolve import KEYS, Resolver, Run
from nmtflow.plan.scoring import Scorer, Scorers
from nmtflow.plan.steps import TOKENIZERS, scores, synthesis
from nmtflow.plan.steps.data import ALIGNING, ALIGNMENT, SCORING
from nmtflow.plan.steps.declaration import FIND, SCORE, SPLIT, TRAIN, Stage
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, write_note
from nmtflow.runtime.locations import PROJECT_STATE
from nmtflow.runtime.paths import Output

_OF_ALL_RUNS = [key for key in KEYS if key not in Changes.model_fields]
_SEARCH_KEYS = ("beam", "drop_loops")
_ALIGNED_WITH = "corpora.similarity_model"


def _refuse_wrong_direction(entry: TrainingEntry, model: Experiment) -> None:
    own = model.languages[bool(entry.back_translate)]
    faults = list(misfit_direction(model))
    if model.config.source != own:
        faults = [
            f"{model.name} translates from {model.config.source} into {own}. It needs an "
            f"experiment with `source: {own}` and `target: {model.config.source}`."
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
    return {e.name: replace(e, trained_as=owners[e.digests[TRAIN]]) for e in experiments}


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
        self._languages = Languages(config.source, config.target)
        self._parents = Parents(config, output, fetch)
        self.runs = config.runs() | self._lacking_translators()
        systems = len(self.runs) + len(config.systems)
        scorers = Scorers(output, fetch)
        ancestors = self._parents.with_known_text(self.runs.values())
        self._resolver = Resolver(
            output, choices, scorers, cache(has_gpus), cache(gpu_gb), systems, ancestors
        )
        self._files: dict[str, Files] = {}
        self._unresolved: dict[str, Run] = {}
        self._resolved: dict[str, Experiment] = {}
        self._work_by_name: dict[str, str] = {}
        self._syntheses: dict[str, Synthesis] = {}
        self._alignments: dict[str, partial[Alignment]] = {}
        self.synthetic: dict[str, dict[int, Synthesis]] = {}
        """What makes each experiment's synthetic corpora, by their places in `corpora`."""
        self.top = self._top_level()
        self.experiments = _sharing_trainings([self._experiment(name) for name in self.runs])
        splits = {e.variants[SPLIT]: e for e in reversed([self.top, *self.experiments.values()])}
        self._scorings = {variant: self._scorings_for(each) for variant, each in splits.items()}
        self.external = [self._external(title) for title in config.systems]
        scorings = (each for some in self._scorings.values() for each in some)
        self.alignments = [each(experiment=self.top) for each in self._alignments.values()]
        every = (*self.alignments, *self._syntheses.values(), *scorings, *self.external)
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
        own = self._scorings[experiment.variants[SPLIT]]
        return [path for each in own if each.scorer.step.name == step for path in each.files()]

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
            for entry in self._synthetic_entries(config).values():
                model, source = str(entry.model), self._languages[bool(entry.back_translate)]
                if self._translator(model, source, runs | found):
                    continue
                [target] = {*self._languages} - {source}
                own = self._parents.external(model, "with").name.partition("@")[0].split("/")[-1]
                words, ending = re.findall(r"[A-Za-z0-9][\w.-]*", own, re.A), f"-{source}-{target}"
                name = "_".join(words or ["model"]).removesuffix(ending) + ending
                changes = {"source": source, "target": target, "train": {"from": model, "steps": 0}}
                run = ExperimentRun(self._config.with_changes(changes), None)
                found[label(name, model) if name in runs | found else name] = run
        return found

    def _translator(self, model: str, source: str, runs: Mapping[str, ExperimentRun]) -> str | None:
        """Return the run that `with` names, or that takes the model which it names as it is."""
        as_it_is = (
            name
            for name, (run, _) in runs.items()
            if (run.train.parent, run.train.steps, run.source) == (model, 0, source)
        )
        return self._parents.experiment_named(model) or next(as_it_is, None)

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
            config = self.runs[name].config.model_copy(update=shared)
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
        refuse_misfit(parent, config)
        finetuning.refuse_other_shape(config.train, parent)
        return parent

    def _fetched(self, corpora: Corpora) -> Corpora:
        if self._fetch:
            fetch_missing(corpora)
        return corpora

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
            made = {n: self._aligned(e, data, name) for n, e in enumerate(data.corpora) if e.align}
            found = find_corpora(data, made | {n: each.corpus for n, each in synthetic.items()})
            self._files[key] = Files.of(self._fetched(found), self._languages)
        files = self._files[key]
        if name and data.train.dev:  # The top level's own split keeps the dev of the scores.
            found = with_validation(files.corpora, data)
            files = files.with_sets(self._fetched(found), self._languages)
        asked = weights(config, self._config) if name and config.train.steps else []
        if any(each.monolingual for each in config.corpora):
            config = with_values(config, {"corpora": list(map(self._with_search, config.corpora))})
        teachers = (work.experiment.workload.ancestry for work in synthetic.values())
        self._unresolved[name] = Run(
            name=name,
            sweep=self.runs[name].sweep if name else None,
            written=config,
            data=data,
            entries=entries,
            files=files,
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
        translator = self._translator(str(entry.model), self._languages[side], self.runs)
        _refuse_wrong_direction(entry, model := self._experiment(str(translator)))
        corpora = self._fetched(Corpora(train=find_monolingual(entry, self.top.config))).train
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
        if model.parent and model.is_taken_as_it_is:
            settings["model"] = [model.parent.digest, model.needs_of_parent]
        name, digests = self._work(stage := synthesis.SYNTHESIS, name, settings, user)
        return Synthesis(
            name=name,
            steps=synthesis.STEPS,
            corpora=corpora,
            experiment=model,
            digests=digests,
            entry=entry,
            title=f"{text}, translated by {model.name}",
            seed=seed,
            was_begun=bool(self._choices.runs_with(stage, digests[stage])),
        )

    def _aligned(self, entry: TrainingEntry, data: Config, user: str) -> Corpus:
        """Return the corpus that some documents will give. The top level's encoder aligns all."""
        documents, clean = find_documents(entry, data), self._config.clean
        is_set = "similarity_model" in clean.model_fields_set
        model = clean.similarity_model if is_set else self._search[_ALIGNED_WITH]
        encoder, languages = (
            self._resolver.scorers.encoder(model),
            Languages(data.source, data.target),
        )
        title = Path(entry.path or str(entry.source)).name or "documents"
        usual = label(title, title) if plain(title) in self._config.systems else plain(title)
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
        return Corpus(name=title, files=files, made_from=documents, **own)

    def _scoring(self, corpora: list[Corpus], scorer: Scorer, user: Experiment) -> Scoring:
        read = [[c.columns, c.encoding, [file.path for file in c.files]] for c in corpora]
        name = label(corpora[0].name, [read, scorer.written])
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

    def _external(self, title: str) -> ExternalSystem:
        top, files, stage = self.top, self._config.systems[title], scores.EXTERNAL
        found = Corpora(train=[find_translations(each, top.config) for each in files.values()])
        corpora = self._fetched(found).train
        sets = [[name, Identity.of(top.corpora.own.get(name, []))] for name in files]
        by_comet = [scores.SCORE_SYSTEM_COMET] * (COMET in top.config.metrics)
        is_plain = re.fullmatch(r"[A-Za-z0-9][\w.-]*", title, re.A)
        return ExternalSystem(
            name=title if is_plain else label(title, title),
            steps=(scores.READ_SYSTEM, *by_comet, scores.SCORE_SYSTEM),
            corpora=corpora,
            experiment=top,
            digests={
                stage: digest([stage.version, top.digests[SPLIT], sets, Identity.of(corpora)])
            },
            title=title,
            sets=list(files),
        )
