"""What it costs to read the corpora that the fitted jobs did not have.

The seconds are for a million bytes, and were measured on one core of a 2.1 GHz Intel Xeon.
"""

from collections.abc import Iterable
from pathlib import Path

from nmtflow.config.corpus import Repair
from nmtflow.data.packing import packing
from nmtflow.data.size import unpacked_bytes
from nmtflow.data.unpack import is_tar

_FORMAT_SECONDS = {"xlsx": 0.4, "po": 0.17}
# A workbook's distinct texts are held in memory. This is an estimate from Python's strings.
_BYTES_PER_BYTE = {"xlsx": 2.5}
_REPAIR_SECONDS: dict[Repair, float] = {
    "fix-encoding": 0.26,
    "unquote": 0.01,
    "join-subwords": 0.03,
    "unescape": 0.01,
    "detokenize": 0.38,
}
_UNPACKING_SECONDS = {"gz": 0.002, "zst": 0.002, "xz": 0.014, "bz2": 0.06}
_PASSES_OVER_A_TAR = 3  # One lists it, and each side is reached from its start.


def of_format(name: str, text_bytes: float) -> dict[str, float]:
    return {
        "further_seconds": _FORMAT_SECONDS.get(name, 0) * text_bytes / 1e6,
        "further_bytes": _BYTES_PER_BYTE.get(name, 0) * text_bytes,
    }


def of_repairs(repairs: Iterable[Repair], text_bytes: float) -> float:
    return sum(_REPAIR_SECONDS[each] for each in set(repairs)) * text_bytes / 1e6


def of_tars(paths: Iterable[Path]) -> float:
    """Return the seconds for the archives among these files, of which only a part may be wanted."""
    seconds = 0.0
    for path in filter(is_tar, set(paths)):
        with path.open("rb") as stream:
            per_million = _UNPACKING_SECONDS.get(packing(stream) or "", 0)
        seconds += _PASSES_OVER_A_TAR * per_million * unpacked_bytes(path) / 1e6
    return seconds
