"""Finds the model that a command names, makes one of the newest weights, or says why it cannot."""

import shutil
from difflib import get_close_matches
from pathlib import Path

import yaml

from nmtflow.cli.job_states import ACTIVE, Row
from nmtflow.cli.status import rows_of
from nmtflow.cli.target import Target
from nmtflow.cluster.slurm import SlurmUnavailable
from nmtflow.config import migrations
from nmtflow.model import layout
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Graph, Project, job_name
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.runtime import console
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, lock, read_json
from nmtflow.train import checkpoints, launch
from nmtflow.workflow import processes

_RUN = "`snakemake --cores all` or `snakemake --profile slurm`"


def newest_weights(experiment: Experiment) -> tuple[int, Path] | None:
    """Return the last update of which there is a snapshot or a checkpoint, and that file."""
    folders = experiment.training.checkpoints, experiment.training.snapshots
    saved = [(n, checkpoints.path_in(f, n)) for f in folders for n in checkpoints.updates_in(f)]
    return max(saved, default=None)


def has_its_data(experiment: Experiment) -> bool:
    """Return whether the config still gives the tokenizer that those weights were trained with."""
    folder = experiment.training
    if not (folder.record.exists() and folder.options.exists()):
        return False
    vocabulary = Path(yaml.safe_load(folder.options.read_bytes())["src_vocab"])
    digested = experiment.data_digest
    same = migrations.data_of_training(read_json(folder.record), digested) == digested
    return same and vocabulary == Path(experiment.vocabulary.vocab) and vocabulary.exists()


def _tokenizer_files(experiment: Experiment, scratch: Path) -> list[Path]:
    """Return them, with a spacing model of our own if `learn_spacing` has yet to run."""
    files = list(map(Path, experiment.tokenizer_files))
    for data, code in ((e.data(SPLIT), code) for e in experiment.pairs for code in e.languages):
        if (spacing := Path(data.spacing_model(code))) in files and not spacing.exists():
            from nmtflow.tokenizers.moses_bpe.detokenize import learn  # Slow to import.

            files[files.index(spacing)] = own = scratch / spacing.name
            learn(Path(f"{data.split}/train.{code}"), code, own)
    return files


def _convert(project: Project, experiment: Experiment, weights: Path, model: Path) -> None:
    scratch = model.with_name(".draft")
    shutil.rmtree(scratch, ignore_errors=True)
    launch.call(
        project.requests.environment(experiment),
        "train.export:export_latest",
        training=experiment.training.root,
        weights=weights,
        tokenizer=experiment.tokenizer_name,
        tokenizer_files=_tokenizer_files(experiment, scratch),
        datasets=experiment.datasets,
        backend=experiment.backend,
        split_unknown=experiment.splits_unknown,
        model=scratch / "model",
    )
    (scratch / "model").rename(model)
    for older in (each for each in model.parent.iterdir() if each != model):
        shutil.rmtree(older, ignore_errors=True)


def latest_model(project: Project, experiment: Experiment) -> tuple[int, Path]:
    """Return the step of the newest weights, and a model folder that has them."""
    cache = project.output.latest / experiment.name
    with lock(cache):
        while newest := newest_weights(experiment):
            step, weights = newest
            training = read_json(experiment.training.record)["identity"]
            model = cache / f"step-{step}-{digest([training, experiment.data_digest])}"
            try:
                if not model.exists():
                    console.log(f"Converting the weights of step {step:,}")
                    _convert(project, experiment, weights, model)
            except UserError:
                if weights.exists():
                    raise
                continue  # The training has saved newer ones meanwhile, and removed these.
            layout.write_search(model, experiment.search, experiment.glossaries)
            return step, model
    raise UserError(f"the training of {experiment.name} has just started afresh.\nTry again later.")


def _rows_up_to(last: str, graph: Graph, rows: list[Row]) -> list[Row]:
    """Return the rows of the unfinished jobs on the way to this one, which is among them."""
    names = {last}
    for job in reversed(graph.jobs):
        names.update(job.after if job.name in names else ())
    return [row for row in rows if row.name in names and row.state != "done"]


def why_no_model(
    experiment: Experiment, graph: Graph, rows: list[Row], saved: int, is_running_here: bool
) -> tuple[str, str]:
    """Return how far the experiment is, as a clause, and a sentence on what to do.

    `saved` is the step of its newest weights, which may be ahead of its last report.
    `is_running_here` says that a Snakemake is at work, whose later jobs count as not run.
    """
    ahead = _rows_up_to(job_name("export", {"model": experiment.name}), graph, rows)
    name = job_name("train", {"model": experiment.trained_as})
    train = next((row for row in ahead if row.name == name), None)
    known = train.training if train and train.training else {}
    reached = known.get("step") and max(known["step"], saved)
    step = f" at step {reached:,} of {known['steps']:,}" if reached else ""
    follow = "`nmtflow status --wait` waits for the model."
    if train and train.state == "running":
        return f"its training is running{step}", follow
    if stopped := next((row for row in ahead if row.state in ("failed", "cancelled")), None):
        how = "failed" if stopped.state == "failed" else "was cancelled"
        what = f"its training {how}{step}" if stopped is train else f"{stopped.title} {how}"
        return what, f"`nmtflow status` says more, and {_RUN} goes on."
    if train and train.state in ACTIVE:
        return f"its training is queued{step and ' to go on'}{step}", follow
    if running := next((row for row in ahead if row.state == "running"), None):
        return f"{running.title} is running", follow
    if waiting := next((row for row in ahead if row.state in ACTIVE), None):
        return f"{waiting.title} is queued", follow
    if is_running_here:
        return "the Snakemake that is running has not come to it", follow
    if not experiment.training.record.exists():
        return "it has never been run", f"Start it with {_RUN}."
    return "nothing that makes it is queued or running", f"Go on with {_RUN}."


def _experiment(graph: Graph, name: str) -> Experiment:
    if name not in (known := graph.project.experiments):
        if runs := [each.name for each in known.values() if each.sweep == name]:
            raise UserError(f"`{name}` is a sweep.\nName one of its runs: {some_of(runs)}.")
        near = get_close_matches(name, known, n=1)
        raise UserError(
            f"`{name}` is neither a model folder nor an experiment of this project.\n"
            + (f"Did you mean `{near[0]}`?" if near else f"Name one of: {some_of(list(known))}.")
        )
    return known[name]


def _state(target: Target, graph: Graph, experiment: Experiment) -> tuple[str, str]:
    try:
        rows = rows_of(target, target.ledger(), graph=graph)[0]
    except SlurmUnavailable:
        return "Slurm does not say how far it is", "Try `nmtflow status` in a moment."
    saved, _ = newest_weights(experiment) or (0, None)
    return why_no_model(experiment, graph, rows, saved, bool(processes.snakemakes()))


def no_model(target: Target, name: str) -> UserError:
    """Return the error for a name that has no model folder in this project."""
    experiment = _experiment(graph := target.graph(), name)
    state, advice = _state(target, graph, experiment)
    lines = [f"{name} has no model yet: {state}.", advice]
    if (newest := newest_weights(experiment)) and has_its_data(experiment):
        lines.insert(1, f"To translate with its weights of step {newest[0]:,}, add --latest.")
    if ((kept := graph.project.output.training(name).kept_model) / layout.MANIFEST).exists():
        lines.insert(1, f"Its earlier model is in {kept}.")
    return UserError("\n".join(lines))


def warn_if_out_of_date(graph: Graph, model: Path) -> bool:
    """Return whether the next run makes this model anew, and say so if it does."""
    made_anew = any(model / layout.MANIFEST in map(Path, job.writes) for job in graph.needed)
    if made_anew:
        console.warn(
            f"the model of {model.name} is out of date: its config or its data has changed since "
            "it was made. `nmtflow plan` says what must run to renew it."
        )
    return made_anew


def newest_model(target: Target, name: str) -> Path:
    """Return a model with the newest weights of an experiment, and say which those are."""
    experiment = _experiment(graph := target.graph(), name)
    if Path(experiment.model, layout.MANIFEST).exists():
        if not warn_if_out_of_date(graph, Path(experiment.model)):
            console.log(f"The training of {name} has finished, so this is its final model.")
        return Path(experiment.model)
    state, advice = _state(target, graph, experiment)
    if not newest_weights(experiment):
        when = " A training saves at a validation, and every 10 minutes." * experiment.trains
        raise UserError(f"{name} has saved no weights yet: {state}.{when}\n{advice}")
    if not has_its_data(experiment):
        raise UserError(
            f"the saved weights of {name} were trained on other data than the config now gives.\n"
            "If you have edited the config since the training began, undo that. "
            "Else wait until the new training has saved some."
        )
    step, model = latest_model(graph.project, experiment)
    console.log(f"Translating with the weights of step {step:,} of {name}; {state}.")
    return model
