"""The table of metrics, which scoring, comparing and the report all read.

sacreBLEU is imported only when a metric is built, so reading the names and titles is quick.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from nmtflow.config.scoring import COMET
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import WRITTEN_WITHOUT_SPACES, base_language

# sacreBLEU's own choices for Japanese and Korean need MeCab, which it does not install.
# Its default would take a whole Thai sentence for one word.
_TOKENIZERS = dict.fromkeys(WRITTEN_WITHOUT_SPACES, "char") | {"zh": "zh", "ko": "13a"}


class Metric(NamedTuple):
    title: str
    citation: str
    """The key of its paper in report/citations.yaml."""
    build: Callable[[str, str], Any] | None
    """Makes its scorer for a target and a `bleu_tokenizer`. Without it, a job scores the lines."""
    digits: int = 1
    """Scores are shown with this many decimals."""
    sign: int = 1
    """-1 if a lower score is better."""

    def shown(self, score: float) -> str:
        return f"{score:.{self.digits}f}"


def _bleu(language: str, tokenizer: str) -> Any:
    chosen = _TOKENIZERS.get(base_language(language)) if tokenizer == "auto" else tokenizer
    try:
        # `force` only silences advice to detokenize, which would be repeated for every few lines.
        return import_module("sacrebleu").BLEU(tokenize=chosen, force=True)
    except (ImportError, OSError, RuntimeError) as error:  # Some need MeCab, or fetch a model.
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(
            f"`bleu_tokenizer: {tokenizer}` cannot be loaded: {cause}.\n"
            "Mend that, or choose one that needs nothing more, such as `intl` or `char`."
        ) from None


def _chrf(word_order: int) -> Callable[[str, str], Any]:
    return lambda *_: import_module("sacrebleu").CHRF(word_order=word_order)


def _ter(language: str, _: str) -> Any:
    from nmtflow.evaluate.ter import TER

    by_character = base_language(language) in ("zh", "ja")
    return TER(normalized=by_character, asian_support=by_character)


METRICS = {
    "bleu": Metric("BLEU", "papineni2002bleu", _bleu),
    "chrf": Metric("chrF", "popovic2015chrf", _chrf(word_order=0)),
    "chrf++": Metric("chrF++", "popovic2017chrf", _chrf(word_order=2)),
    "ter": Metric("TER", "snover2006ter", _ter, sign=-1),
    COMET: Metric("COMET", "rei2020comet", None, digits=3),
}
"""Each key is the metric's name in the config and in scores.json."""
