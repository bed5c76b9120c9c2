"""What the step `report` is told of a project: each model with its resolved settings."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from nmtflow.config.corpus import CorpusEntry, TrainingEntry
from nmtflow.config.presets import PRESETS, wants_noam
from nmtflow.config.schema import Config
from nmtflow.config.scoring import COMET
from nmtflow.config.section import sides_of
from nmtflow.data.corpora import content_of
from nmtflow.data.fetch.download import shown_url
from nmtflow.evaluate.report.run import (
    CorpusFile,
    ExternalRun,
    ReportedDirection,
    ReportedModel,
    ReportedPair,
)
from nmtflow.model.pretrained import SCHEME
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project, job_name
from nmtflow.plan.resolve import KEYS
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import SPLIT

_SECTIONS = {each.stage.name for each in TOKENIZERS.values()}
_URL = re.compile(r"[a-z][a-z0-9+.-]*://.*", re.IGNORECASE | re.DOTALL)


def _program(command: str) -> str:
    """Return the program with which a command starts, if it plainly does, and dots for all else."""
    first, *rest = command.split() or [""]
    if not re.fullmatch(r"[\w.~/+-]+", first):
        return "..."
    return f"{Path(first).name} ..." if rest else first


def _without_secrets(value: Any, key: str = "") -> Any:
    """Return settings that others may see: no command has arguments, no URL a password or query."""
    if isinstance(value, dict):
        return {name: _without_secrets(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, key) for each in value]
    if not isinstance(value, str):
        return value
    return _program(value) if key == "command" else _URL.sub(lambda url: shown_url(url[0]), value)


def _entry(entry: CorpusEntry | int) -> object:
    """Return a corpus as users write it."""
    if isinstance(entry, int):
        return entry
    keys = entry.model_dump(mode="json", exclude_defaults=True)
    if isinstance(entry, TrainingEntry) and entry.monolingual:
        keys |= entry.model_dump(include={"drop_loops", "sample" if entry.sample else "beam"})
    return keys["path"] if list(keys) == ["path"] else keys


def _as_yaml(config: Config, only_set: bool = False) -> dict[str, Any]:
    """Return the keys that decide results, in the order and the form of config.yaml."""
    keys = {*KEYS} - {"dev", "test"}
    found = config.model_dump(mode="json", include=keys, exclude_unset=only_set, exclude_none=True)
    if config.train.dev:
        found["train"]["dev"] = _entry(config.train.dev)
    text = {
        "corpora": list(map(_entry, config.corpora)),
        "dev": _entry(config.dev),
        "test": _entry(config.test),
        "extra_tests": {name: _entry(entry) for name, entry in config.extra_tests.items()},
    }
    if found.get("train", {}).get("sampling_temperature") == "auto":
        del found["train"]["sampling_temperature"]
    languages = {"source": config.source, "target": config.target}
    return ({"directions": config.directions} if config.directions else languages) | text | found


def settings(experiment: Experiment) -> dict[str, Any]:
    """Return all the resolved settings of a run, without the keys that have no effect on it."""
    found = _as_yaml(config := experiment.config)
    train = found["train"]
    for key in ("gpus", "nodes", "device"):  # They are for the next training, on this machine.
        del train[key]
    unused = _SECTIONS - {experiment.subword_steps.stage.name}
    unused |= set() if COMET in config.metrics else {"comet_model"}
    if experiment.parent:
        unused.add("tokenizer")
        del train["preset"]
    else:  # A blank keeps out what the preset has gained since this run's options were chosen.
        of_preset = PRESETS[config.train.preset].options(wants_noam(train["options"]))
        gained = of_preset.keys() - train["options"].keys()
        train["options"] |= dict.fromkeys(sorted(gained))
    if config.clean.min_similarity is None and not any(each.align for each in config.corpora):
        del found["clean"]["similarity_model"]
    return {key: _without_secrets(value) for key, value in found.items() if key not in unused}


def top_level(project: Project) -> dict[str, Any]:
    """Return the settings from which the sets of all scores are made, and the external systems."""
    found = {key: value for key, value in settings(project.top).items() if key != "train"}
    if "directions" in found:  # Lists may name many that nothing is found for.
        used = {frozenset(pair.languages) for each in project.everything for pair in each.pairs}
        found["directions"] = [e for e in found["directions"] if frozenset(sides_of(e)) in used]
    systems = project.config.systems.items()
    files = {n: {k: _without_secrets(_entry(v)) for k, v in own.items()} for n, own in systems}
    return found | {"systems": files}


def _changes(top: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, value in own.items():
        if key not in top or value != top[key]:
            nested = isinstance(value, dict) and isinstance(top.get(key), dict)
            changes[key] = _changes(top[key], value) if nested else value
    return changes


def _pinned(each: Experiment, project: Project) -> dict[str, str]:
    syntheses = project.lineage.synthetic[each.name].values()
    found = {f"with {work.entry.model}": work.experiment.name for work in syntheses}
    encoders = [*each.scorers, *(work.encoder for work in project.lineage.alignments)]
    found |= {f"similarity_model {s.written}": s.pinned for s in encoders if s.pinned}
    if parent := each.parent:
        found[f"from {each.config.train.parent}"] = parent.experiment or parent.name
    if (comet := project.evaluation.comet) and each.config.comet_model.startswith(SCHEME):
        found[f"comet_model {each.config.comet_model}"] = SCHEME + comet.name
    return found


@cache
def models(project: Project) -> list[ReportedModel]:
    systems = project.evaluation.runs_by_system.items()
    system_of = {run.name: name for name, runs in systems if len(runs) > 1 for run in runs}
    top, lineage, found = _as_yaml(project.unresolved, only_set=True), project.lineage, []
    for name, each in project.experiments.items():
        needs = [work.experiment.name for work in lineage.synthetic[name].values()]
        needs += [each.parent.experiment] if each.parent and each.parent.experiment else []
        model = ReportedModel(
            name=name,
            source=each.config.source,
            target=each.config.target,
            settings=settings(each),
            changes=_without_secrets(
                _changes(top, _as_yaml(lineage.runs[name].config, only_set=True))
            ),
            trained_as=each.trained_as,
            folder=Path(each.model),
            sets=each.scored,
            directions=[
                ReportedDirection(**d.languages._asdict(), zero_shot=d.zero_shot)
                for d in each.directions
            ],
            pairs=[
                ReportedPair(
                    languages=pair.languages,
                    name=pair.pair,
                    stats=Path(pair.data(SPLIT).stats),
                    filtered=Path(pair.filter_stats),
                    mixture=list(map(Path, pair.mixture_file)),
                )
                for pair in each.pairs
            ],
            system=system_of.get(name, ""),
            added=each.added.names,
            needs=needs,
            pinned=_pinned(each, project),
        )
        found.append(model)
    return found


def external(project: Project) -> list[ExternalRun]:
    return [
        ExternalRun(name=e.title, folder=Path(e.folder), sets=e.scored, **e.languages._asdict())
        for e in project.lineage.external
    ]


def files_of_splits(project: Project) -> dict[str, list[Path]]:
    """Return the user's files from which each split is made, by the path of its stats.json."""
    found = {}
    pairs = (pair for each in project.experiments.values() for pair in each.pairs)
    for each in {pair.data(SPLIT).stats: pair for pair in pairs}.values():
        # Its dev and test may be drawn from the top level's corpora.
        read = [
            each.corpora,
            *([project.top.on(each.languages).corpora] if each.drawn_before else []),
        ]
        paths = [file.path for e in read for corpus in e.users_own() for file in corpus.files]
        found[str(Path(each.data(SPLIT).stats))] = paths
    return found


def corpus_files(project: Project) -> list[CorpusFile]:
    files = project.corpus_files
    return [
        CorpusFile(path=f.path, content=content_of(f), url=f.url and shown_url(f.url))
        for f in files
    ]


def jobs(project: Project) -> list[str]:
    """Name the jobs that the report lists. The usage folder also has those of earlier configs."""
    names = {job_name(step.name, wildcards) for step, wildcards in project.jobs()}
    return sorted(names - ({"report"} if project.evaluation.systems else {"report", "compare"}))
