"""This module holds the table of metrics, which scoring, comparing and the report all read.

To add one of sacreBLEU's metrics for which a higher score is better, add a line to `METRICS`.
sacreBLEU is imported only when a metric is built, so reading the names and titles is quick.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from nmtflow.languages import WRITTEN_WITHOUT_SPACES, base_language

# sacreBLEU's own choices for Japanese and Korean need MeCab, which it does not install.
# Its default would take a whole Thai sentence for one word.
_TOKENIZERS = dict.fromkeys(WRITTEN_WITHOUT_SPACES, "char") | {"zh": "zh", "ko": "13a"}


class Metric(NamedTuple):
    """A metric has a title to show, and builds its sacreBLEU scorer for a target language."""

    title: str
    build: Callable[[str], Any]


def _bleu(language: str) -> Any:
    # `force` only silences advice to detokenize, which would be repeated for every few lines.
    tokenizer = _TOKENIZERS.get(base_language(language))
    return import_module("sacrebleu").BLEU(tokenize=tokenizer, force=True)


METRICS = {
    "bleu": Metric("BLEU", _bleu),
    "chrf": Metric("chrF", lambda language: import_module("sacrebleu").CHRF()),
}
"""Each key is the metric's name in scores.json. The report ranks and plots by the first metric."""


def metrics(language: str) -> dict[str, Any]:
    """Return the scorer of each metric for this target language, by the metric's name."""
    return {name: metric.build(language) for name, metric in METRICS.items()}
