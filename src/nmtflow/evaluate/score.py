"""The steps `score` and `score_system` write a scores.json."""

from pathlib import Path
from typing import Any

from nmtflow.config.scoring import COMET, DEFAULT_METRICS
from nmtflow.evaluate.measure import DIGITS, Measurement, interval, measure
from nmtflow.evaluate.metrics import METRICS
from nmtflow.model.archive import ModelArchive
from nmtflow.model.layout import COMET_SCORES
from nmtflow.runtime import console
from nmtflow.runtime.files import write_json


def _fields(measured: dict[str, Measurement]) -> dict[str, Any]:
    """Return the fields of scores.json for one held-out set."""
    fields: dict[str, Any] = {}
    for name, found in measured.items():
        mean, half_width = interval(found.samples)
        fields |= {
            "lines": found.lines,
            name: round(found.score, DIGITS),
            f"{name}_mean": round(mean, DIGITS),
            f"{name}_ci": round(half_width, DIGITS),
            f"{name}_signature": found.signature,
        }
    return fields


def score_system(
    hypotheses: list[Path],
    references: list[Path],
    language: str,
    scores: Path,
    metrics: list[str],
    cache: Path | None,
) -> None:
    """Score each NAME.hyp against its raw references."""
    sets = {
        hypothesis.stem: _fields(measure(hypothesis, reference, language, metrics, cache))
        for hypothesis, reference in zip(hypotheses, references, strict=True)
    }
    write_json(scores, sets)
    for held_out, found in sets.items():
        own = ((METRICS[name], found[name], found[f"{name}_ci"]) for name in metrics)
        shown = (f"{each.title} {each.shown(value)} ± {each.shown(ci)}" for each, value, ci in own)
        console.tell_result(f"{scores.parent.name} on {held_out}: {', '.join(shown)}")


def score(
    hypotheses: list[Path],
    references: list[Path],
    language: str,
    scores: Path,
    metrics: list[str] = DEFAULT_METRICS,
    cache: Path | None = None,
) -> None:
    """Score a model's translations, and keep the scores with the model."""
    score_system(hypotheses, references, language, scores, metrics, cache)
    for name in (scores.name, *[COMET_SCORES] * (COMET in metrics)):
        ModelArchive.of(scores.parent).keep(name)
