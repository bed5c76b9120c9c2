"""The scores that are shown once a run has ended."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from tabulate import tabulate

from nmtflow.evaluate.marks import Marks, legend, merit
from nmtflow.evaluate.metrics import METRICS
from nmtflow.model import layout
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE

Scores = dict[str, dict[str, dict[str, Any]]]
"""By model, then by held-out set, and then by the field of scores.json."""

_MOST_SHOWN = 8


def _shown(fields: dict[str, Any], marks: Marks) -> dict[str, Any]:
    """Return the scores, or all the fields if they need a mark."""
    scores = {key: float(value) for key, value in fields.items() if key in METRICS}
    return fields if marks.signs or marks.as_good_by_copying or "directions" in fields else scores


def of_models(output: Output, names: list[str]) -> Scores:
    """Return the scores on dev and test of those of the models that have any."""
    found: Scores = {}
    for name in names:
        with suppress(*DAMAGE):
            sets = read_json(Path(output.model(name), layout.SCORES))
            found[name] = {
                part: _shown(sets[part], Marks(name, part, [sets[part]]))
                for part in ("dev", "test")
            }
    return found


def as_text(scores: Scores) -> str:
    """Return a table of the scores on test. Of many models, it has those that are best on dev."""
    names = list(scores)
    metrics = {key: METRICS[key] for key in scores[names[0]]["test"] if key in METRICS}
    main = next(iter(metrics))
    more = "\n`nmtflow scores` compares them, with seeds together." * (len(names) > 1)
    if any("directions" in scores[name]["test"] for name in names):
        more = "\nA model of several directions has their mean. `nmtflow scores --wide` has each."
    if len(names) > _MOST_SHOWN:
        dev = {name: scores[name]["dev"] for name in names}
        names.sort(key=lambda name: -merit(dev[name], main) if main in dev[name] else math.inf)
        more = f"\nThese are the {_MOST_SHOWN} of {len(names)} models that are best on dev.{more}"
    marks = [Marks(name, "test", [scores[name]["test"]]) for name in names[:_MOST_SHOWN]]
    cells = (
        [
            each.system,
            *(m.shown(own[k]) + each.after(k) if k in own else "" for k, m in metrics.items()),
        ]
        for each in marks
        for own in each.runs
    )
    headers = ["on test", *(each.title for each in metrics.values())]
    return "\n".join([tabulate(cells, headers, disable_numparse=True), *legend(marks)]) + more
