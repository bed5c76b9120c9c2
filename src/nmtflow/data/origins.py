"""The files in which a split says from which corpus each line of train came."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ORIGIN = np.dtype("<u4")
"""The file of origins has one such number for each line of train: the index of its corpus."""
REPEAT = np.dtype([("line", "<u8"), ("corpus", ORIGIN)])
"""The file of repeats has one for each later corpus that has a line's pair too, in their order."""
Repeats = NDArray[np.void]

_AT_ONCE = 1 << 20


def repeats_file(origins: Path) -> Path:
    return origins.with_name("repeats")


def repeats(origins: Path) -> Repeats:
    path = repeats_file(origins)
    return np.fromfile(path, REPEAT) if path.exists() else np.zeros(0, REPEAT)


def count_lines(origins: Path, corpora: int) -> NDArray[np.int64]:
    """Return how many lines of train each corpus has, with those that count as an earlier one's."""
    found = np.bincount(repeats(origins)["corpus"], minlength=corpora)
    with origins.open("rb") as file:
        while len(block := np.fromfile(file, ORIGIN, _AT_ONCE)):
            found += np.bincount(block, minlength=corpora)
    return found
