"""Reads a model's size from CTranslate2's file, the only weights that every model folder has."""

import math
import os
import re
import struct
from pathlib import Path
from typing import BinaryIO

from nmtflow.model import layout
from nmtflow.model.architecture import Architecture
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json

_FEED_FORWARD = re.compile(r"(encoder|decoder)/layer_\d+/ffn/linear_0/weight")


def _numbers(file: BinaryIO, form: str) -> tuple[int, ...]:
    return struct.unpack(f"<{form}", file.read(struct.calcsize(f"<{form}")))


def _name(file: BinaryIO) -> str:
    return file.read(*_numbers(file, "H"))[:-1].decode()


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor. CTranslate2 itself tells none."""
    shapes = {}
    with path.open("rb") as file:
        _version, _kind, (_revision, count) = _numbers(file, "I"), _name(file), _numbers(file, "II")
        for _ in range(count):
            name, [rank] = _name(file), _numbers(file, "B")
            *shape, _type, size = _numbers(file, f"{rank}IBI")
            shapes[name] = tuple(shape)
            file.seek(size, os.SEEK_CUR)
    return shapes


def architecture_of(folder: Path) -> Architecture:
    try:
        shapes = _shapes(folder / layout.CTRANSLATE2 / "model.bin")
        sides = [found[1] for found in map(_FEED_FORWARD.fullmatch, shapes) if found]
        inner, width = shapes["decoder/layer_0/ffn/linear_0/weight"]
        vocabulary = len(read_json(folder / layout.VOCABULARY))
    except (struct.error, KeyError, ValueError):
        raise UserError(f"{folder} is damaged.\nCopy the model again.") from None
    layers = sides.count("encoder"), sides.count("decoder")
    weights = sum(map(math.prod, shapes.values()))
    return Architecture(layout.CTRANSLATE2, width, inner, *layers, vocabulary, weights)
