"""Holds millions of words in Arrow arrays, at a tenth of the memory of Python's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]
Strings = Any  # pyarrow.LargeStringArray; pyarrow has no type annotations.

TYPE = pa.large_string()
SLICE = 100_000


def from_buffers(offsets: Array, data: Array | bytes) -> Strings:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(TYPE, len(offsets) - 1, buffers)


def to_buffers(words: Strings) -> tuple[Array, Array]:
    """Return the words' offsets, starting at 0, and the bytes that they point into."""
    if not len(words):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = words.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(words) + 1, words.offset * 8)
    data = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, data


def slices(count: int, size: int = 0) -> Iterator[slice]:
    """Yield slices that cover `count` items, `size` at a time."""
    size = size or SLICE
    return (slice(start, start + size) for start in range(0, count, size))


def concatenate(arrays: Sequence[Strings]) -> Strings:
    return pa.concat_arrays(arrays) if arrays else pa.array([], TYPE)


def joined(*pieces: Strings | str) -> Strings:
    """Join the arrays element by element. A plain `str` is used for every element."""
    arguments = [pa.scalar(p, TYPE) if isinstance(p, str) else p for p in (*pieces, "")]
    return pc.binary_join_element_wise(*arguments)


def to_text(words: Strings) -> str:
    """Return the words as one string, with a newline after each."""
    return str(to_buffers(joined(words, "\n"))[1].data, "utf-8")


def from_text(text: str) -> Strings:
    """Return the words of a string that has a newline after each."""
    return pc.split_pattern(pa.array([text], TYPE), "\n").values[:-1]


def lower(words: Strings) -> Strings:
    """Lower-case the words by Python's rules, since Arrow's differ for `İ` and a final `Σ`."""
    return concatenate([from_text(to_text(words[s]).lower()) for s in slices(len(words))])


def number(arrays: Sequence[Strings]) -> tuple[Strings, list[Array]]:
    """Return the distinct words in order of appearance, and each array as ids into them."""
    chunks = pa.chunked_array(arrays, TYPE).dictionary_encode().chunks
    # Arrow leaves out the arrays that are empty.
    ids = (chunk.indices.to_numpy() for chunk in chunks if len(chunk))
    distinct = chunks[-1].dictionary if chunks else pa.array([], TYPE)
    return distinct, [next(ids) if len(array) else np.zeros(0, np.int32) for array in arrays]


def find(words: Strings, among: Strings) -> Array:
    """Return each word's index in `among`, or -1 if it is not there."""
    places: Array = pc.index_in(words, among).fill_null(-1).to_numpy()
    return places
