"""The `compare` step tests whether the experiments' scores differ by more than chance."""

from pathlib import Path
from typing import Any

from nmtflow import console
from nmtflow.evaluate.measure import DIGITS, measure
from nmtflow.model.layout import hypotheses
from nmtflow.runtime.files import write_json

FORMAT = 1


def compare(
    models: Path,
    targets: dict[str, str],
    split: Path,
    sets: list[str],
    comparison: Path,
    without: list[str] = [],  # noqa: B006 (never changed)
) -> None:
    """Test each experiment against the first of its direction, by a paired bootstrap.

    `targets` holds each experiment's target language, in the order of the config. `without` names
    those that were cancelled.
    """
    targets = {name: language for name, language in targets.items() if name not in without}
    found: dict[str, dict[str, Any]] = {}
    for language in dict.fromkeys(targets.values()):
        first, *others = (name for name in targets if targets[name] == language)
        for held_out in sets:
            reference = split / f"{held_out}.{language}"
            baseline = measure(models / first / hypotheses(held_out), reference, language)
            for name in others:
                own = measure(models / name / hypotheses(held_out), reference, language)
                tests = {}
                for metric, theirs in baseline.items():
                    tests[f"{metric}_difference"] = round(own[metric].score - theirs.score, DIGITS)
                    tests[f"{metric}_p"] = own[metric].p_value(theirs)
                found.setdefault(name, {"against": first, "sets": {}})["sets"][held_out] = tests
                console.log(f"{name} against {first} on {held_out}: {tests}")
    write_json(comparison, {"format": FORMAT, "experiments": found})
