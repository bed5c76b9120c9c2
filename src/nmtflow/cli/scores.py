"""`nmtflow scores` prints the scores of every system."""

from pathlib import Path

from nmtflow.cli.target import Target
from nmtflow.evaluate.report import scores
from nmtflow.evaluate.report.run import Run
from nmtflow.model import layout
from nmtflow.plan import reporting
from nmtflow.runtime import console
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json


def run(target: Target, style: str) -> int:
    graph = target.graph()
    project, stale = graph.project, {Path(path) for job in graph.needed for path in job.writes}
    runs: list[Run] = [*reporting.models(project), *reporting.external(project)]
    lacking = [each.name for each in runs if each.folder / layout.SCORES in stale]
    if len(lacking) == len(runs):
        raise UserError(
            "nothing has been scored with the config as it is now.\n"
            "`nmtflow status` says how far the run is, and `nmtflow plan` what is left."
        )
    if lacking:
        console.warn(f"left out, because not yet scored with this config: {some_of(lacking)}.")
    for name in (name for name, each in project.config.extra_tests.items() if each.allow_overlap):
        console.warn(
            f"`{name}` has `allow_overlap`. The report says how much of it was trained on."
        )
    comparison = Path(project.output.comparison)
    is_current = project.evaluation.systems and comparison not in stale and not lacking
    scored = [each for each in runs if each.name not in lacking]
    found = scores.directions(
        scored, read_json(comparison) if is_current else {}, project.config.metrics
    )
    print(scores.written(found, project.config.metrics, style), end="")
    return 0
