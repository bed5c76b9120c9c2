"""`nmtflow translate`: standard input to standard output, line for line."""

import sys
from collections.abc import Iterator
from pathlib import Path

from nmtflow.errors import UserError
from nmtflow.model.translator import Translator


def _lines() -> Iterator[bytes]:
    """As in a corpus, CR ends lines only where there is no LF."""
    first = sys.stdin.buffer.readline()
    if first.endswith(b"\n"):
        yield first
        yield from sys.stdin.buffer
    else:
        yield from first.splitlines()


def _input() -> Iterator[str]:
    for number, line in enumerate(_lines(), 1):
        try:
            yield line.decode()
        except UnicodeDecodeError:
            raise UserError(
                f"line {number:,} of the input is not UTF-8.\n"
                "Convert it first, as in: iconv -f UTF-16 -t UTF-8 FILE"
            ) from None


def translate_stream(folder: Path, beam: int, threads: int) -> None:
    translator = Translator(folder, beam, threads)
    # Somebody who types wants each answer at once; a file goes faster in batches.
    for lines in ([line] for line in _input()) if sys.stdin.isatty() else [_input()]:
        for translation in translator.translate(lines):
            sys.stdout.buffer.write(f"{translation}\n".encode())
            sys.stdout.buffer.flush()
