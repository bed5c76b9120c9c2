"""The steps from translations to the report. Bytes and counts are in millions."""

from dataclasses import replace

from nmtflow.plan.sizing import comet
from nmtflow.plan.sizing.formula import Formula, Workload
from nmtflow.plan.steps.declaration import TRANSLATE, Stage, Step

OUTSIDE = Stage("systems", "systems", per_text=True)
"""The stage of the jobs for one of `systems`."""

# The fitted jobs had BLEU and chrF, and one reference. These are for each MB of text.
_MORE_SECONDS = {"chrf++": 3, "ter": 100}
_SECONDS_TO_BREAK_DOWN, _SECONDS_TO_FIND_OVERLAP = 2, 0.05
_MB_FOR_COUNTS = 200  # For each million lines, metric and run.


def _scoring(work: Workload, threads: int) -> Formula:
    config, text = work.config, work.held_out_text * work.references
    more = sum(_MORE_SECONDS.get(name, 0) for name in config.metrics) * text
    return Formula(1, {"pairs": work.largest_set}, {"text": text}, more_seconds=more)


def _runs(work: Workload) -> int:
    return len(work.config.runs()) + len(work.config.systems)


def _compare(work: Workload, threads: int) -> Formula:
    held = _MB_FOR_COUNTS * work.largest_set * len(work.config.metrics) * _runs(work)
    time = {"text": _runs(work) * work.held_out_text}
    return Formula(1, {"pairs": work.largest_set}, time, more_mb=held)


def _report(work: Workload, threads: int) -> Formula:
    models = {"models": float(_runs(work))}
    overlap = any(each.allow_overlap for each in work.config.extra_tests.values())
    seconds = _SECONDS_TO_BREAK_DOWN * _runs(work) * work.held_out_text
    seconds += overlap * _SECONDS_TO_FIND_OVERLAP * work.train.text
    memory = models | {"test": work.held_out["test"][1]}
    return Formula(1, memory, models, more_mb=100 + 100 * overlap, more_seconds=seconds)


def _read_system(work: Workload, threads: int) -> Formula:
    return Formula(1, {"base": 150, "text": 10 * work.held_out_text}, {"base": 5})


SCORE_COMET = Step(
    "score_comet", "evaluate.comet.score:score", TRANSLATE, comet.score, in_comet=True
)
SCORE_SYSTEM_COMET = replace(
    SCORE_COMET, name="score_system_comet", stage=OUTSIDE, fitted_as=SCORE_COMET.name
)
READ_SYSTEM = Step("read_system", "evaluate.external:read", OUTSIDE, _read_system)
SCORE_SYSTEM = Step(
    "score_system",
    "evaluate.scoring:score",
    OUTSIDE,
    _scoring,
    target="all",
    fitted_as="score",
)
WHERE_ASKED_FOR = (READ_SYSTEM, SCORE_SYSTEM, SCORE_COMET, SCORE_SYSTEM_COMET)
STEPS = (
    Step("score", "evaluate.scoring:score", TRANSLATE, _scoring, target="all"),
    Step("compare", "evaluate.compare:compare", None, _compare),
    Step("report", "evaluate.report.page:report", None, _report, target="all"),
)
