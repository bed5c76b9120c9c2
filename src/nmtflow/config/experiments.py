"""Applies an experiment's changes to the config, and turns a sweep into several runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from nmtflow.runtime.files import digest

MOST_RUNS = 1000
"""The limit for all experiments together. By default, Slurm takes no larger array."""
_LONGEST_LABEL = 40


def merged(base: Any, changes: Any) -> Any:
    """Merge mappings key by key. Anything else, even a list, is replaced, unless left blank."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return base if changes is None else changes
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}


def inherited(top: Mapping[str, Any], changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return what a run takes from the top level.

    The settings of a training from scratch do not suit one that has a parent, nor the reverse.
    A prefix suits only one parent and direction. A blank `from`, unlike other blank keys, replaces
    the top level's.
    """
    train, own = top.get("train") or {}, changes.get("train") or {}
    parent, source = own.get("from", train.get("from")), changes.get("source") or top.get("source")
    if (parent, source) == (train.get("from"), top.get("source")) and "directions" not in changes:
        return top
    alike = bool(parent) == bool(train.get("from"))
    left_out = ["prefix"] + ["from", "steps", "options", "lora", "prompt", "shots"] * (not alike)
    return {**top, "train": {k: v for k, v in train.items() if k not in left_out}}


def directions_between(sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
    found = dict.fromkeys(product(sources, targets))
    return [(source, target) for source, target in found if source.lower() != target.lower()]


def _nested(key: str, value: Any) -> dict[str, Any]:
    first, dot, rest = key.partition(".")
    return {first: _nested(rest, value) if dot else value}


def _label(key: str, value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    words = "_".join(re.findall(r"[A-Za-z0-9.-]+", text))
    return key.rpartition(".")[2] + (words if 0 < len(words) <= _LONGEST_LABEL else digest(text))


def runs(name: str, written: Mapping[str, Any] | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of each run of one entry of `experiments`, with all that it changes."""
    fixed = dict(written or {})
    sweep = fixed.pop("sweep", None) or {}
    for values in product(*sweep.values()):
        changes, labels = fixed, []
        for key, value in zip(sweep, values, strict=True):
            changes = merged(changes, _nested(key, value))
            labels.append(_label(key, value))
        yield "-".join([name, *labels]), changes
