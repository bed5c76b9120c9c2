"""`nmtflow scores` prints the scores of every system."""

from pathlib import Path

from nmtflow.cli.target import Target
from nmtflow.evaluate import marks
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
    comparison = Path(project.output.comparison)
    is_current = project.evaluation.systems and comparison not in stale and not lacking
    scored = [each for each in runs if each.name not in lacking]
    found = scores.directions(
        scored, read_json(comparison) if is_current else {}, project.config.metrics
    )
    if style == "csv":  # It has no place for notes.
        for sentence in marks.sentences([row.marks for each in found for row in each.rows]):
            console.warn(sentence)
    print(scores.written(found, project.config.metrics, style), end="")
    return 0
