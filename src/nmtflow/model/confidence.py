"""Estimates the chrF of a line's translation, by a regression that is fitted on dev."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from nmtflow.model import layout
from nmtflow.model.checks import Flag, length
from nmtflow.model.decoder import Subwords
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json

FORMAT = 1
MOST_LINES = 2000
# How much the usual weights count beside dev's own lines. A dev of ten lines changes them little.
_PRIOR = 1


class Signs(NamedTuple):
    """What the search has seen of one segment."""

    source: str
    subwords: Subwords
    translation: str
    likelihood: float
    """The translation's log-probability for each of its subwords."""
    beam: list[list[str]]
    """The subwords of the translation, and then those of all the hypotheses."""

    def features(self) -> dict[str, float]:
        own, *others = ({*zip(["", *each], [*each, ""], strict=True)} for each in self.beam)
        size, written = (max(1, length(each)) for each in (self.source, self.translation))
        subwords = len(self.beam[0]) + 1
        return {
            "probability": math.exp(self.likelihood),
            # A long translation has more places to go wrong.
            "whole_probability": math.exp(self.likelihood * math.sqrt(subwords)),
            "agreement": fmean(2 * len(own & each) / (len(own) + len(each)) for each in others),
            "length": math.log(size),
            "rarity": min(1, subwords / written),
            "length_ratio": min(2, written / size),
        }


def _features(signs: Sequence[Signs], flags: Sequence[Flag]) -> dict[str, float]:
    own, sizes = [each.features() for each in signs], [len(each.subwords) for each in signs]
    means = {name: fmean([each[name] for each in own], sizes) for name in own[0]}
    return means | {"flagged": float(bool(flags)), "constant": 1}


Known = tuple[Sequence[Signs], Sequence[Flag], float]
"""A translated line with its chrF, from 0 to 1."""


class Calibration(NamedTuple):
    """The weight of each feature. The defaults serve a model that was never scored on dev."""

    probability: float = 0.8
    whole_probability: float = 0
    agreement: float = 0
    length: float = 0
    rarity: float = 0
    length_ratio: float = 0
    flagged: float = -0.1
    constant: float = 0.05

    @classmethod
    def read(cls, folder: Path, ending: str = "") -> Self:
        """Return that of the direction with this `layout.ending`, or else that of all together."""
        if not (path := folder / layout.CONFIDENCE).exists():
            return cls()
        try:
            stored = read_json(path)
            weights = stored.get(f"weights{ending}") or stored["weights"]
            return cls(**{name: float(each) for name, each in weights.items()})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{path} is damaged, or from a later nmtflow.\nDelete it.") from None

    def fitted(self, lines: Iterable[Known]) -> Self:
        """Return these weights, moved to suit the lines."""
        known = [(_features(signs, flags), chrf) for signs, flags, chrf in lines if signs]
        rows = [[features[name] for name in self._fields] for features, _ in known]
        inputs = np.vstack([*rows, _PRIOR * np.eye(len(self))])
        wanted = [*(chrf for _, chrf in known), *(_PRIOR * each for each in self)]
        return type(self)(*np.linalg.lstsq(inputs, wanted)[0].round(4).tolist())

    def confidence(self, signs: Sequence[Signs], flags: Sequence[Flag]) -> float:
        if not signs:  # The line is copied.
            return float(not flags)
        found = sum(getattr(self, name) * each for name, each in _features(signs, flags).items())
        return round(min(1.0, max(0.0, found)), 3)


def calibrate(folder: Path, dev: Mapping[str, Sequence[Known]]) -> None:
    """Store the weights for all lines of `dev`, and for those under each direction's ending."""
    pooled = Calibration().fitted(line for lines in dev.values() for line in lines)
    own = {ending: pooled.fitted(lines) for ending, lines in dev.items()} | {"": pooled}
    weights = {f"weights{ending}": each._asdict() for ending, each in own.items()}
    write_json(folder / layout.CONFIDENCE, {"format": FORMAT} | weights)
