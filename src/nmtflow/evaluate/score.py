"""The `score` step."""

from pathlib import Path

from sacrebleu import BLEU, CHRF

from nmtflow import console
from nmtflow.files import read_lines, write_json
from nmtflow.languages import base_language
from nmtflow.model.shelf import Shelf

# sacreBLEU's own choices for Japanese and Korean need MeCab, which it does not install.
_TOKENIZERS = {"zh": "zh", "ja": "char", "ko": "13a"}


def _scores(hypothesis: Path, reference: Path, language: str) -> dict[str, object]:
    translations, references = list(read_lines(hypothesis)), list(read_lines(reference))
    bleu = BLEU(tokenize=_TOKENIZERS.get(base_language(language)))
    scores: dict[str, object] = {"lines": len(references)}
    for name, metric in {"bleu": bleu, "chrf": CHRF()}.items():
        scores[name] = round(metric.corpus_score(translations, [references]).score, 4)
        scores[f"{name}_signature"] = metric.get_signature().format()
    return scores


def score(hypotheses: list[Path], references: list[Path], language: str, scores: Path) -> None:
    """Score each NAME.hyp against its raw reference."""
    sets = {
        hypothesis.stem: _scores(hypothesis, reference, language)
        for hypothesis, reference in zip(hypotheses, references, strict=True)
    }
    write_json(scores, sets)
    Shelf.of(scores.parent).keep(scores.name)
    for name, found in sets.items():
        console.tell(f"{name}: BLEU {found['bleu']:.1f}, chrF {found['chrf']:.1f}")
