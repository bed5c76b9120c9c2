"""`nmtflow translate` translates standard input to standard output, line for line."""

import codecs
import gc
import os
import select
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from nmtflow.data.encoding import UNDECODABLE, decode
from nmtflow.model.options import Options
from nmtflow.runtime.errors import UserError

_BYTES_AT_ONCE = 1 << 20
# Long enough for `cat` to fill a pipe again; too short for anybody to notice.
_PAUSE_SECONDS = 0.002
_MOST_READS_AT_ONCE = 256


def _arrivals(descriptor: int) -> Iterator[bytes]:
    """Yield the bytes that have come so far: much of a file, or a line from a waiting program."""
    gathered, reads = bytearray(), 0
    while True:
        ready = select.select([descriptor], [], [], _PAUSE_SECONDS if gathered else None)[0]
        if not ready or len(gathered) >= _BYTES_AT_ONCE or reads >= _MOST_READS_AT_ONCE:
            yield bytes(gathered)
            gathered, reads = bytearray(), 0
        elif data := os.read(descriptor, _BYTES_AT_ONCE):
            gathered += data
            reads += 1
        else:
            yield bytes(gathered)
            return


def _text(arrivals: Iterator[bytes]) -> Iterator[str]:
    """Return the input as text: UTF-8, or UTF-16 if it has a byte-order mark."""
    first = next(arrivals)
    # webencodings waits for three bytes to look for a byte-order mark, which would hold back a
    # first line such as "a". No mark starts with ASCII, so such input is marked as UTF-8 here.
    return decode(chain([codecs.BOM_UTF8 + first if first.isascii() else first], arrivals))


def _whole_lines(texts: Iterator[str]) -> Iterator[list[str]]:
    """Yield the lines that each text completes. As in a corpus, CR ends lines only without LF."""
    unfinished: list[str] = []
    separator = "\r"
    for text in texts:
        if "\n" in text:
            *lines, text = "".join([*unfinished, text]).split("\n")
            unfinished, separator = [], "\n"
            yield lines
        unfinished.append(text)
    if rest := "".join(unfinished):
        yield rest.removesuffix(separator).split(separator)


def batches(descriptor: int) -> Iterator[list[str]]:
    """Yield the lines of the input in lists, as soon as they have come.

    A line that cannot be decoded is an error, but the lines before it are yielded first.
    """
    done = 0
    for lines in _whole_lines(_text(_arrivals(descriptor))):
        for place, line in enumerate(lines):
            if UNDECODABLE in line:
                yield lines[:place]
                raise UserError(
                    f"line {done + place + 1:,} of the input is not UTF-8.\n"
                    "Unpack or convert it first, as in: iconv -f cp1257 -t UTF-8 FILE"
                )
        yield lines
        done += len(lines)


def translate_stream(folder: Path, options: Options, source: int) -> None:
    """Translate what the descriptor `source` gives, and answer each line as it comes."""
    gc.disable()  # Starting makes many objects and no garbage.
    from nmtflow.model.translator import LineTranslator

    try:
        with open(1, "w", encoding="utf-8", newline="\n", closefd=False) as output:
            translator, done = LineTranslator.load(folder, options), 0
            gc.freeze()
            gc.enable()
            for lines in batches(source):
                output.writelines(translator.output(lines, options.n_best, done))
                output.flush()
                done += len(lines)
    except OSError as error:
        raise UserError(f"{error}.\nCheck the model's folder, the input and the output.") from None
