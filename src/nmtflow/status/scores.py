"""The scores that `nmtflow status` shows once a run has ended."""

from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from nmtflow.model import layout
from nmtflow.paths import Output
from nmtflow.runtime.files import read_json
from nmtflow.sizing.usage import DAMAGE
from nmtflow.status.row import Row

Scores = dict[str, dict[str, dict[str, float]]]
"""By model, then by held-out set, and then by metric."""

_MOST_SHOWN = 8
_TITLES = {"bleu": "BLEU", "chrf": "chrF"}


def of_run(output: Output, rows: list[Row]) -> Scores:
    """Return the scores on dev and test of each model that these jobs have scored."""
    found: Scores = {}
    for row in (row for row in rows if (row.rule, row.state) == ("score", "done")):
        with suppress(*DAMAGE):
            name = row.name.removeprefix("score-")
            sets = read_json(Path(output.model(name), layout.SCORES))
            found[name] = {
                part: {k: float(v) for k, v in sets[part].items() if f"{k}_signature" in sets[part]}
                for part in ("dev", "test")
            }
    return found


def as_text(scores: Scores) -> str:
    """Return a table of the scores on test. Of many models, it has those that are best on dev."""
    names, more = list(scores), ""
    metrics = list(dict.fromkeys(metric for sets in scores.values() for metric in sets["test"]))
    if len(names) > _MOST_SHOWN:
        names = sorted(names, key=lambda name: -scores[name]["dev"].get("bleu", 0))[:_MOST_SHOWN]
        more = f"\nThese are the {len(names)} of {len(scores)} models with the best BLEU on dev."
    cells = ([name, *(scores[name]["test"].get(each) for each in metrics)] for name in names)
    headers = ["on test", *(_TITLES.get(each, each) for each in metrics)]
    return tabulate(cells, headers, floatfmt=".1f", disable_numparse=[0]) + more
