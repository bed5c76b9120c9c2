"""The `score` step writes a model's scores.json."""

from pathlib import Path

from nmtflow import console
from nmtflow.evaluate.measure import DIGITS, measure
from nmtflow.evaluate.metrics import METRICS
from nmtflow.model.archive import ModelArchive
from nmtflow.runtime.files import write_json


def _scores(hypothesis: Path, reference: Path, language: str) -> dict[str, object]:
    """Return the fields of scores.json for one held-out set."""
    scores: dict[str, object] = {}
    for name, found in measure(hypothesis, reference, language).items():
        scores |= {
            "lines": found.lines,
            name: round(found.score, DIGITS),
            f"{name}_mean": round(found.mean, DIGITS),
            f"{name}_ci": round(found.half_interval, DIGITS),
            f"{name}_signature": found.signature.format(),
        }
    return scores


def score(hypotheses: list[Path], references: list[Path], language: str, scores: Path) -> None:
    """Score each NAME.hyp against its raw reference."""
    sets = {
        hypothesis.stem: _scores(hypothesis, reference, language)
        for hypothesis, reference in zip(hypotheses, references, strict=True)
    }
    write_json(scores, sets)
    ModelArchive.of(scores.parent).keep(scores.name)
    for held_out, found in sets.items():
        shown = (f"{m.title} {found[n]:.1f} ± {found[f'{n}_ci']:.1f}" for n, m in METRICS.items())
        console.tell(f"{scores.parent.name} on {held_out}: {', '.join(shown)}")
