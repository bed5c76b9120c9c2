"""Finds the model that a command names in a project, or says why there is none."""

from difflib import get_close_matches
from pathlib import Path

from nmtflow.cli import latest
from nmtflow.cli.model_state import why_no_model
from nmtflow.cli.status import rows_of
from nmtflow.cli.target import Target
from nmtflow.cluster.slurm import SlurmUnavailable
from nmtflow.model import layout
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Graph
from nmtflow.runtime import console
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.workflow import processes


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
    saved, _ = latest.newest_weights(experiment) or (0, None)
    return why_no_model(experiment, graph, rows, saved, bool(processes.snakemakes()))


def no_model(target: Target, name: str) -> UserError:
    """Return the error for a name that has no model folder in this project."""
    experiment = _experiment(graph := target.graph(), name)
    state, advice = _state(target, graph, experiment)
    lines = [f"{name} has no model yet: {state}.", advice]
    if (newest := latest.newest_weights(experiment)) and latest.has_its_data(experiment):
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
    if not latest.newest_weights(experiment):
        when = " A training saves at a validation, and every 10 minutes." * experiment.trains
        raise UserError(f"{name} has saved no weights yet: {state}.{when}\n{advice}")
    if not latest.has_its_data(experiment):
        raise UserError(
            f"the saved weights of {name} were trained on other data than the config now gives.\n"
            "If you have edited the config since the training began, undo that. "
            "Else wait until the new training has saved some."
        )
    step, model = latest.latest_model(graph.project, experiment)
    console.log(f"Translating with the weights of step {step:,} of {name}; {state}.")
    return model
