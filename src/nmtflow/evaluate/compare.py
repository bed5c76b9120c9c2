"""The `compare` step tests whether scores differ by more than chance."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nmtflow.config.scoring import DEFAULT_METRICS
from nmtflow.evaluate.measure import DIGITS, Measurement, measure
from nmtflow.evaluate.significance import Runs, p_value
from nmtflow.evaluate.system import System
from nmtflow.model.layout import hypotheses
from nmtflow.runtime import console
from nmtflow.runtime.files import sha256, write_json

FORMAT = 1


class _Tester:
    """This tests systems on one set. It measures each run once."""

    def __init__(self, split: Path, held_out: str, metrics: list[str], cache: Path | None) -> None:
        self._metrics, self._file = metrics, hypotheses(held_out)

        @functools.cache
        def measured(folder: Path, language: str) -> dict[str, Measurement]:
            reference = split / f"{held_out}.{language}"
            return measure(folder / self._file, reference, language, metrics, cache)

        self._measured = measured

    def test(self, own: System, baseline: System) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for metric in self._metrics:
            ours, theirs = (
                [self._measured(folder, each.target)[metric] for folder in each.folders]
                for each in (own, baseline)
            )
            runs = Runs.of(ours, bool(own.trainings)), Runs.of(theirs, bool(baseline.trainings))
            difference = float(runs[0].scores.mean() - runs[1].scores.mean())
            found[f"{metric}_difference"] = round(difference, DIGITS)
            if len(ours) == len(theirs) == 1:
                found[f"{metric}_p"] = ours[0].p_value(theirs[0])
            else:
                is_paired = bool(own.trainings) and own.trainings == baseline.trainings
                found[f"{metric}_p"] = p_value(*runs, is_paired)
        texts = [{sha256(f / self._file) for f in each.folders} for each in (own, baseline)]
        return found | {"equal": texts[0] == texts[1]}


def _against_the_first(systems: Sequence[System]) -> Iterator[tuple[System, System]]:
    """Yield each system with the first of its direction."""
    first: dict[str, System] = {}
    for system in systems:
        if (baseline := first.setdefault(system.target, system)) is not system:
            yield system, baseline


def compare(
    models: Path,
    targets: dict[str, str],
    split: Path,
    sets: list[str],
    comparison: Path,
    systems: list[str] = [],  # noqa: B006 (never changed)
    metrics: list[str] = DEFAULT_METRICS,
    cache: Path | None = None,
    without: list[str] = [],  # noqa: B006
) -> None:
    """Test each run, and each system, against the first of its direction.

    `targets` holds each run's target language, in the order of the config. `systems` has a JSON
    text for each system; without any, each run is one. `without` names the cancelled runs.
    """
    runs = [System(name=n, target=each, folders=[models / n]) for n, each in targets.items()]
    every = {"experiments": runs, "systems": list(map(System.model_validate_json, systems)) or runs}
    cancelled = {models / name for name in without}
    parts = {part: [each.without(cancelled) for each in own] for part, own in every.items()}
    found: dict[str, dict[str, Any]] = {part: {} for part in parts}
    for held_out in sets:
        tester = _Tester(split, held_out, metrics, cache)
        for part, compared in parts.items():
            for own, baseline in _against_the_first([each for each in compared if each.folders]):
                entry = found[part].setdefault(own.name, {"against": baseline.name, "sets": {}})
                if all(held_out in (each.sets or sets) for each in (own, baseline)):
                    entry["sets"][held_out] = tester.test(own, baseline)
    for name, entry in found["systems"].items():
        console.log(f"{name} against {entry['against']}: {entry['sets']}")
    write_json(comparison, {"format": FORMAT, **found})
