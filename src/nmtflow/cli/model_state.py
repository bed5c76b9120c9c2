"""Says why an experiment has no model yet, and what to type."""

from nmtflow.cli.job_states import ACTIVE, Row
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Graph, job_name

_RUN = "`snakemake --cores all` or `snakemake --profile slurm`"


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
