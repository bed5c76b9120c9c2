"""The scores that are shown once a run has ended."""

import math
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from nmtflow.evaluate.metrics import METRICS
from nmtflow.model import layout
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE

Scores = dict[str, dict[str, dict[str, float]]]
"""By model, then by held-out set, and then by metric."""

_MOST_SHOWN = 8


def of_models(output: Output, names: list[str]) -> Scores:
    """Return the scores on dev and test of those of the models that have any."""
    found: Scores = {}
    for name in names:
        with suppress(*DAMAGE):
            sets = read_json(Path(output.model(name), layout.SCORES))
            found[name] = {
                part: {k: float(v) for k, v in sets[part].items() if f"{k}_signature" in sets[part]}
                for part in ("dev", "test")
            }
    return found


def as_text(scores: Scores) -> str:
    """Return a table of the scores on test. Of many models, it has those that are best on dev."""
    names = list(scores)
    metrics = {key: METRICS[key] for key in scores[names[0]]["test"]}
    key, main = next(iter(metrics.items()))
    more = "\n`nmtflow scores` compares them, with seeds together." * (len(names) > 1)
    if len(names) > _MOST_SHOWN:
        names.sort(
            key=lambda name: -main.sign * scores[name]["dev"].get(key, -main.sign * math.inf)
        )
        more = f"\nThese are the {_MOST_SHOWN} of {len(names)} models that are best on dev.{more}"
    cells = (
        [name, *(m.shown(own[k]) if k in own else "" for k, m in metrics.items())]
        for name, own in ((name, scores[name]["test"]) for name in names[:_MOST_SHOWN])
    )
    headers = ["on test", *(each.title for each in metrics.values())]
    return tabulate(cells, headers, disable_numparse=True) + more
