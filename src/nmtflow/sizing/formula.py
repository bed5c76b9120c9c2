"""A job's memory and time are each a sum of terms. `benchmarks/fit.py` finds their coefficients."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nmtflow.config.schema import Config
from nmtflow.runtime.files import read_json
from nmtflow.sizing.profile import Profile

FITTED = Path(__file__).with_name("fitted.json")

Terms = dict[str, float]
Coefficients = dict[str, Terms]
"""For `mb` and for `cpu_seconds`."""


@dataclass(frozen=True)
class Texts:
    train: Profile
    own: dict[str, Profile]
    """The user's own dev and test sets."""

    def held_out(self, config: Config) -> dict[str, tuple[float, float]]:
        """By name, the pairs and the bytes of dev, test and the extra tests, in millions."""
        sizes = {name: (each.pairs, each.text) for name, each in self.own.items()}
        for name, size in {"dev": config.dev, "test": config.test}.items():
            if isinstance(size, int):
                pairs = min(size, 1e6 * self.train.pairs) / 1e6
                sizes[name] = pairs, pairs * self.train.pair_bytes
        return sizes


@dataclass(frozen=True)
class Formula:
    """The terms of one job. Each sum also has a constant, `base`."""

    threads: int
    mb: Terms
    cpu_seconds: Terms
    processes: int = 1
    """How many share the threads, where each has its own part of the work."""

    @property
    def speed(self) -> float:
        """CPU seconds in a second. Two threads of one process were 1.1 to 1.8 times as fast."""
        return math.sqrt(self.threads * self.processes)


def total(terms: Terms, coefficients: Terms) -> float:
    return sum(value * coefficients.get(name, 0) for name, value in (terms | {"base": 1}).items())


@cache
def fitted() -> dict[str, Coefficients]:
    """By rule."""
    found: dict[str, Coefficients] = read_json(FITTED)
    return found
