"""Counts the parameters of a model folder, with neither torch nor the weights in memory."""

import math
import os
import struct
from pathlib import Path
from typing import BinaryIO

from nmtflow.model import layout

# CTranslate2 stores these beside the parameters: the scales of 8-bit rows, and fixed sinusoids.
_NOT_LEARNT = (b"_scale\0", b"/encodings\0")


def _numbers(file: BinaryIO, kinds: str) -> tuple[int, ...]:
    return struct.unpack(f"<{kinds}", file.read(struct.calcsize(f"<{kinds}")))


def parameters(folder: Path) -> int:
    """Return the size of the arrays in CTranslate2's file, which stores a tied matrix once."""
    total = 0
    with (folder / layout.CTRANSLATE2 / "model.bin").open("rb") as file:
        file.seek(_numbers(file, "IH")[1], os.SEEK_CUR)  # Its version, and the name of its kind.
        for _ in range(_numbers(file, "II")[1]):
            name = file.read(*_numbers(file, "H"))
            shape = _numbers(file, "I" * _numbers(file, "B")[0])
            file.seek(_numbers(file, "BI")[1], os.SEEK_CUR)
            total += math.prod(shape) if shape and not name.endswith(_NOT_LEARNT) else 0
    return total
