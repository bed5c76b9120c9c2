"""`nmtflow scores` prints the scores of every system."""

from pathlib import Path
from typing import Any

from nmtflow.cli.target import Target
from nmtflow.evaluate import marks
from nmtflow.evaluate.report import scores
from nmtflow.evaluate.report.run import Run
from nmtflow.evaluate.report.wide import WideTable
from nmtflow.model import layout
from nmtflow.plan import reporting
from nmtflow.plan.project import Project
from nmtflow.runtime import console
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json


def _tests(project: Project, runs: list[Run], against: str, metric: str) -> dict[str, Any]:
    """Return what comparison.json would hold if this system were the first of every direction."""
    from nmtflow.evaluate.compare import Tester  # Slow to import.

    folders = {each.folder for each in runs}
    systems = [each for each in project.evaluation.every_system if folders >= {*each.folders}]
    baselines = {each.sets[0].direction: each for each in systems if each.name == against}
    if not baselines:
        names = some_of(list(dict.fromkeys(each.name for each in systems)))
        raise UserError(
            f"--against needs a system that is scored, and not `{against}`.\nThere are {names}."
        )
    tester = Tester([metric], project.config.bleu_tokenizer, project.output.data().statistics)
    found = {}
    for own in systems:
        if (baseline := baselines.get(own.sets[0].direction, own)) is not own:
            tests = {each.held_out: tester.test(own, baseline, each.held_out) for each in own.sets}
            found[own.name + own.sets[0].ending] = {"sets": tests}
    return {"systems": found}


def _wide(project: Project, runs: list[Run], against: str, metric: str) -> WideTable:
    if metric not in (metrics := project.config.metrics):
        raise UserError(f"--metric needs one of the config's `metrics`: {', '.join(metrics)}.")
    tests = _tests(project, runs, against, metric) if against else {}
    return WideTable(scores.directions(runs, tests, [metric]), metric, against)


def run(target: Target, style: str, wide: bool, against: str | None, metric: str | None) -> int:
    if (against or metric) and not wide:
        raise UserError("--against and --metric are for one table of all systems.\nAdd --wide.")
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
    if wide:
        table = _wide(project, scored, against or "", (metric or project.config.metrics[0]).lower())
        for note in table.notes if style == "csv" else ():
            console.warn(note)
        print(table.written(style), end="")
        return 0
    found = scores.directions(
        scored, read_json(comparison) if is_current else {}, project.config.metrics
    )
    if style == "csv":  # It has no place for notes.
        for sentence in marks.sentences([row.named_marks for each in found for row in each.rows]):
            console.warn(sentence)
    print(scores.written(found, project.config.metrics, style), end="")
    return 0
