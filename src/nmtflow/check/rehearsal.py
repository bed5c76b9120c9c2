"""Runs the workflow itself in a scratch folder, on a sample and with shrunken models.

Every number that cannot hide a fault is made small. A value outside its usual range is left as it
is, so that the rehearsal meets it. The sample's pairs are so few that none may be dropped.
"""

import json
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from nmtflow.check.scratch import ScriptResult, as_a_job, passed, run_script, scratch_folder, whose
from nmtflow.config.scoring import COMET
from nmtflow.config.section import sides_of
from nmtflow.config.train import ResolvedTrain
from nmtflow.config.trainer_options import (
    FILES_WRITTEN,
    SHAPE_OPTIONS,
    SMALL_ABOVE_ZERO,
    SMALL_FROM_ZERO,
    SMALL_SHARES,
    TIED_TO_WIDTH,
)
from nmtflow.data.corpora import content_digest
from nmtflow.data.names import Languages
from nmtflow.model import layout
from nmtflow.plan.corpus_tasks import Synthesis
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.data import SCORE_PAIRS
from nmtflow.runtime import console, usage
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import UserError, error_in, last_lines
from nmtflow.runtime.files import write_json, write_text
from nmtflow.runtime.locations import PROJECT_STATE, bundled, python_module
from nmtflow.runtime.paths import Output

STEPS = 2


# So that there are merges to learn and subwords to search, even if no corpus could be read.
_FILLER = [[" ".join(ascii_lowercase), "A small sample, and another small sample."]] * 2
_HELD_OUT_PAIRS = 4
# It has been mended and judged already, and its lines are cut short.
_SAMPLE = {"path": "sample.jsonl", "repair": "none", "trust": True}
# Short, since an untrained model writes up to its limit, and in no language, so as to suit both.
_MONOLINGUAL, _MONOLINGUAL_TEXT = "monolingual.txt", "a b\nb c d\nd a\n"
_DOCUMENTS = {"source.txt": "A small sample.\n", "target.txt": "Another small sample.\n"}
_ALIGNED = {"source": "source.txt", "target": "target.txt", "align": True, "trust": True}

LIMIT_SECONDS = 900  # For each model.

_OUTPUT = "results"


def _number(value: Any) -> float:
    """Read a number, which --config gives as text. Anything else fails every comparison."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return float("nan")


def _replaced(value: Any, small: float, usual: Callable[[float], bool]) -> Any:
    if isinstance(value, list):
        return [_replaced(item, small, usual) for item in value]
    return small if usual(_number(value)) else value


def _narrowed(options: dict[str, Any]) -> dict[str, int]:
    """Make the model narrow, but keep whether the heads divide the width and which is odd."""
    width, heads = _number(options["hidden_size"]), _number(options["heads"])
    tied = options.keys() & TIED_TO_WIDTH or _number(options["word_vec_size"]) != width
    if tied or not (width > 0 and heads > 0) or width % heads:
        return {}
    fewer = 2 + int(heads) % 2
    narrow = fewer * (16 + int(width // heads) % 2)
    return {"heads": fewer, "hidden_size": narrow, "word_vec_size": narrow}


def shrunk(train: ResolvedTrain) -> dict[str, Any]:
    """Return the `train` section for the rehearsal."""
    options = train.trainer_options()
    batch = 256 if options["batch_type"] == "tokens" else 8
    counts = SMALL_ABOVE_ZERO | {"batch_size": batch, "valid_batch_size": batch}
    ranges: list[tuple[dict[str, Any], Callable[[float], bool]]] = [
        (counts, lambda number: number > 0),
        (SMALL_FROM_ZERO, lambda number: number >= 0),
        (SMALL_SHARES, lambda number: 0 <= number < 1),
    ]
    small: dict[str, Any] = {name: f"{name}.out" for name in options.keys() & FILES_WRITTEN}
    for table, usual in ranges:
        for name in options.keys() & table:
            small[name] = _replaced(options[name], table[name], usual)
    if train.on_gpu:  # What only a GPU can do.
        if "model_dtype" in options:
            small["model_dtype"] = "fp32"
        if options.get("optim") == "fusedadam" or "bit" in str(options.get("optim")):
            small["optim"] = "adam"
    paths = {name: str(path) for name, path in train.files_read().items()}
    if train.parent:  # Its shape is that of the parent in the rehearsal.
        own = {k: v for k, v in (train.options | small | paths).items() if k not in SHAPE_OPTIONS}
        kept = train.model_dump(include={"augment", "prefix", "lora", "prompt", "shots"})
        return kept | {"steps": min(train.steps, STEPS), "gpus": 0, "options": own}
    chosen = train.options | small | _narrowed(options) | paths
    return {
        "preset": train.preset,
        "steps": STEPS,
        "gpus": 0,
        "augment": train.augment,
        "options": chosen,
    }


def _held_out(number: int) -> dict[str, Any]:
    return _SAMPLE | {"path": f"held-out-{number}.jsonl"}


def _filters(project: Project, experiment: Experiment) -> dict[str, Any]:
    """Return the keys that make an experiment's filters run, and keep every pair."""
    encoders = [each.encoder.folder.absolute() for each in project.lineage.alignments]
    keys: dict[str, Any] = {"similarity_model": str(encoders[0])} if encoders else {}
    for scorer in experiment.scorers:
        if scorer.step is SCORE_PAIRS:
            keys |= {"min_similarity": -1, "similarity_model": str(scorer.folder.absolute())}
        else:
            own = shlex.join(["bash", "-o", "pipefail", "-c", scorer.written])
            command = f"cd {shlex.quote(str(Path.cwd()))} && {own} | sed 's/^\\s*0\\s*$/1/'"
            keys["command"] = f"{command} # {scorer.digest}"  # An edited script is tried again.
    return keys


def _directions(project: Project, experiment: Experiment) -> list[Languages]:
    """Return the directions in which an experiment is rehearsed. Each pair takes seconds."""
    trained = [each.languages for each in experiment.directions if not each.zero_shot]
    needed = trained[:1] + [each for each in trained if {*each} != {*trained[0]}][:1]
    needed += trained[1:2] * (not needed[1:])
    for user, syntheses in project.lineage.synthetic.items():
        for work in syntheses.values():
            needed += [work.direction] * (work.experiment.name == experiment.name)
            needed += [_served(work, project.experiments[user])] * (user == experiment.name)
    for child in project.experiments.values():
        if child.parent and child.parent.experiment == experiment.name and not child.trains:
            needed += [
                each for each in _directions(project, child) if each in child.parent.trained_on
            ]
    return list(dict.fromkeys(needed))


def _served(work: Synthesis, user: Experiment) -> Languages:
    """Return the direction that is trained on a synthetic corpus."""
    return (
        Languages(*sides_of(work.entry.direction))
        if work.entry.direction
        else user.directions[0].languages
    )


def _language_keys(directions: Iterable[Languages]) -> dict[str, Any]:
    [first, *others] = dict.fromkeys(directions)
    return {"directions": [each.arrow for each in (first, *others)]} if others else first._asdict()


def _aligned(project: Project) -> list[dict[str, Any]]:
    first = _directions(project, next(iter(project.experiments.values())))[0]
    entry = _ALIGNED | ({"direction": first.arrow} if project.top.rounds else {})
    return [entry] * bool(project.lineage.alignments)


def _top_level(project: Project) -> dict[str, Any]:
    config = project.config
    every = (own for each in project.experiments.values() for own in _directions(project, each))
    languages = _language_keys(every if project.top.rounds else [project.top.languages])
    sets = ["dev", "test", *config.extra_tests]
    own = list(map(_held_out, range(len(sets))))
    drops = {key: False for key, value in config.clean if isinstance(value, bool)}
    return {
        **languages,
        "corpora": [_SAMPLE, *_aligned(project)],
        "dev": own[0],
        "test": own[1],
        "extra_tests": dict(zip(sets[2:], own[2:], strict=True)),
        "clean": drops | _filters(project, project.top),
        "filter": {"max_tokens": 1000, "max_ratio": 1000},
    }


def _data_changes(
    project: Project, experiment: Experiment, models: dict[str, str]
) -> dict[str, Any]:
    """Return what an experiment changes. `models` names the rehearsal of each one before it."""
    found: dict[str, Any] = {}
    if (own := _filters(project, experiment)) and own != _filters(project, project.top):
        found["clean"] = own
    if experiment.mixture.weights:
        found["corpora"] = [
            _SAMPLE | {"repeat": 2, "tag": any(w.tagged for w in experiment.mixture.weights)},
            *_aligned(project),
        ]
    for synthesis in project.lineage.synthetic[experiment.name].values():
        served = _served(synthesis, experiment)
        entry = {
            "forward_translate" if served == synthesis.direction else "back_translate": _MONOLINGUAL
        }
        entry["direction"] = served.arrow
        entry |= synthesis.entry.model_dump(include={"sample"}, exclude_defaults=True)
        found["corpora"].append(
            entry | {"with": models[synthesis.experiment.name], "drop_loops": False}
        )
    return found


def _write_corpora(folder: Path, config: dict[str, Any], sample: list[list[str]]) -> None:
    """Write the files that the config names."""
    directions = list(map(sides_of, config.get("directions", []))) or [
        (config["source"], config["target"])
    ]
    codes = dict.fromkeys(code for each in directions for code in each)
    rows = ({code: pair[n % 2] for n, code in enumerate(codes)} for pair in [*sample, *_FILLER])
    records = [json.dumps(row) + "\n" for row in rows]
    texts = {_MONOLINGUAL: _MONOLINGUAL_TEXT, config["corpora"][0]["path"]: "".join(records)}
    for own in (config["dev"], config["test"], *config["extra_tests"].values()):
        texts[own["path"]] = "".join(records[:_HELD_OUT_PAIRS])
    for name, text in (texts | _DOCUMENTS).items():
        write_text(folder / name, text)


@dataclass
class _Model:
    """One rehearsal, for all the experiments that shrink to the same."""

    settings: dict[str, Any]
    cache: Cache
    needs: list["_Model"]
    """Its parent, and the models that make its corpora."""
    experiments: list[str] = field(default_factory=list)


def _tokenizer_settings(experiment: Experiment) -> dict[str, Any]:
    if experiment.parent:
        return {}
    tokenizer, stage = experiment.tokenizer, experiment.tokenizer.stage
    section = getattr(experiment.config, stage.name).model_dump()
    small = section | {stage.size_key: tokenizer.rehearsal_size}
    return {"tokenizer": tokenizer.name, stage.name: small}


def _data_settings(project: Project) -> dict[str, Any]:
    tokenizer = _tokenizer_settings(next(iter(project.experiments.values())))
    # A login node may lack the gigabytes that a COMET model takes. Fetching it has checked it.
    metrics = [name for name in project.config.metrics if name != COMET] or None
    own = {"metrics": metrics, "check": False, "output": _OUTPUT}
    own["bleu_tokenizer"] = project.config.bleu_tokenizer
    return _top_level(project) | tokenizer | own


def _trainer_settings(project: Project) -> dict[str, Any]:
    cluster = project.config.cluster
    if cluster.trainer_python:
        return {"trainer_python": str(project.requests.trainer_environment.python)}
    home = str(project.requests.trainer_environment.folder.parent)
    return {"trainer_env": project.requests.build, "env_dir": home}


def _origin(experiment: Experiment, miniatures: dict[str, Path]) -> Path | None:
    """Return the folder that stands for a parent from outside the project, unless it is faulty."""
    assert experiment.parent
    if experiment.is_pretrained:
        return miniatures.get(experiment.name)
    return experiment.parent.folder.absolute()


def _models(
    project: Project, names: list[str], miniatures: dict[str, Path], about: Cache
) -> list[_Model]:
    """Return the rehearsals of these experiments, each after those that it needs."""
    models: dict[str, _Model] = {}
    by_name: dict[str, _Model] = {}
    for experiment in (each for each in project.lineage.in_order() if each.name in names):
        config, parent = experiment.config, experiment.parent
        train = shrunk(config.train)
        files: list[object] = [content_digest(path) for path in config.train.files_read().values()]
        before = by_name.get(parent.experiment or "") if parent else None
        if before:
            train["from"] = before.experiments[0]
            files.append(before.cache.name)
        elif parent and not parent.experiment and (origin := _origin(experiment, miniatures)):
            train["from"] = str(origin)
            files.append(parent.digest)
        elif parent:
            continue  # The fault of its parent has been reported.
        makers = [
            each.experiment.name for each in project.lineage.synthetic[experiment.name].values()
        ]
        if not by_name.keys() >= {*makers}:
            continue
        files += [by_name[name].cache.name for name in makers]
        needs = [*filter(None, [before]), *(by_name[name] for name in makers)]
        train |= {"dev": _held_out(0)} if config.train.dev else {}
        options = train | {"preset": None}  # Presets that shrink to the same are rehearsed once.
        settings = _language_keys(_directions(project, experiment))
        settings |= _tokenizer_settings(experiment)
        rehearsed = {name: by_name[name].experiments[0] for name in makers}
        settings |= _data_changes(project, experiment, rehearsed)
        settings["translate"] = config.translate.model_dump(exclude={"beam"}, exclude_defaults=True)
        if project.top.rounds:  # The plan has read it, and its languages may not be rehearsed.
            settings["translate"].pop("glossary", None)
        elif glossary := config.translate.glossary:
            settings["translate"]["glossary"] = str(Path(glossary).absolute())
        cache = passed(
            about.name, project.requests.environment(experiment), settings, options, files
        )
        model = models.setdefault(cache.name, _Model(settings | {"train": train}, cache, needs))
        model.experiments.append(experiment.name)
        by_name[experiment.name] = model
    return list(models.values())


def _run(
    folder: Path, config: dict[str, Any], sample: list[list[str]], setup: list[str]
) -> ScriptResult:
    _write_corpora(folder, config, sample)
    write_json(folder / "config.yaml", config)
    models = len(config["experiments"])
    flags = ["--cores=1", "--keep-going", "--scheduler=greedy", "--workflow-profile=none"]
    flags += ["--snakefile", str(bundled("Snakefile"))]
    flags += ["--quiet", "rules", "progress", "host"]
    command = python_module("snakemake", "all" if models else "data", *flags)
    script = as_a_job(setup, folder, command)
    return run_script(folder / "rehearsal", script, LIMIT_SECONDS * max(1, models))


def _why(log: Path) -> str:
    """Return the cause of a failure, and keep its log, since the scratch folder will be removed."""
    output = log.read_text(errors="replace") if log.exists() else ""
    write_text(kept := PROJECT_STATE / "rehearsal" / log.name, output)
    if message := error_in(output):
        return f"{message}\nThe log is {kept}"
    return (
        f"it stopped with:\n{last_lines(output)}The log is {kept}. If it shows no cause, this "
        "machine may have killed it: run the check inside `srun --pty bash`."
    )


def _faults(
    output: Output, result: ScriptResult, models: dict[str, _Model], project: Project
) -> list[UserError]:
    faults = []
    for job in (job for job in usage.read_all(output.usage) if not job.finished):
        model, why = job.name.partition("-")[2], _why(Path(output.log(job.name)))
        start = whose(models[model].experiments if model in models else [], project)
        rule = job.name.partition("-")[0]  # `job.rule` is the step that it is sized like.
        faults.append(UserError(f"{start}in a rehearsal, `{rule}` failed: {why}"))
    if result.status is None:
        faults.append(
            UserError(
                f"the rehearsal did not end within {LIMIT_SECONDS // 60} minutes for each model.\n"
                "If this machine is just busy, submit with --config check=false."
            )
        )
    elif not faults:
        cause = error_in(result.output) or f"\n{last_lines(result.output)}".rstrip()
        faults.append(UserError(f"the rehearsal could not start: {cause}"))
    return faults


def rehearse(
    project: Project,
    sample: list[list[str]],
    names: list[str],
    miniatures: dict[str, Path],
    setup: list[str],
) -> list[UserError]:
    """Rehearse the experiments in `names`; with none, only the steps of `data`.

    `miniatures` has what stands for the pretrained parent of each experiment that has one.
    """
    config = _data_settings(project)
    data = passed("rehearsal", config, sample, setup)
    every = _models(project, names, miniatures, data)
    whole = passed(data.name, "to the report")
    pending = [model for model in every if not model.cache.read()]
    if not whole.read():
        pending = pending or every[:1]
    if not pending and data.read():
        return []
    for model in pending:  # The list grows, and so reaches what those need in turn.
        pending += [each for each in model.needs if each not in pending]
    several = f", for {len(pending)} kinds of model" if len(pending) > 1 else ""
    console.tell(f"Rehearsing {'every step' if pending else 'the data steps'} on a sample{several}")
    models = {model.experiments[0]: model for model in pending}
    config["experiments"] = {name: model.settings for name, model in models.items()}
    config["cluster"] = _trainer_settings(project)
    with scratch_folder() as folder:
        result, output = _run(folder, config, sample, setup), Output(f"{folder}/{_OUTPUT}")
        for name, model in models.items():
            if Path(output.model(name), layout.SCORES).exists():
                model.cache.write()
        if result.status != 0:
            return _faults(output, result, models, project)
    for cache in (data, whole) if models else (data,):
        cache.write()
    return []
