"""Undoes what other tools have done to a corpus, as its key `repair` asks."""

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from nmtflow.config.corpus import Repair
from nmtflow.data import lines
from nmtflow.data.block import Block
from nmtflow.data.names import Languages
from nmtflow.data.normalize import unquoted
from nmtflow.data.options import MAX_TRAINING_LINE_BYTES
from nmtflow.runtime.languages import base_language

_BALTIC = ("et", "lv", "lt")
_ENTITY = re.compile(r"& ?(?:amp ?; ?(?=(?:amp|apos|quot|lt|gt|nbsp|#\w+) ?;))*(#?\w+) ?;")
_SUBWORD_MARK = re.compile(r"@@( |$)| ##(?=\w)|￭ | ￭")
_TOKENIZED = re.compile(r"""(^| )([,.!?;:()\[\]"]|@-@)( |$)| '\w|\w' """)


def fix_encoding(line: str, language: str = "") -> str:
    """Return a line of UTF-8 that was once read in another encoding as it was before that."""
    import ftfy  # Slow to import.

    if line.isascii() or (fixed := ftfy.fix_encoding(line)) == line:
        return line
    # ftfy takes the Baltic code page for the Central European one, and makes rare letters of it.
    if language in _BALTIC:
        with suppress(UnicodeError):
            return line.encode("sloppy-windows-1257").decode()
    return fixed


def _join_subwords(line: str) -> str:
    if "▁" in line:
        return line.replace(" ", "").replace("▁", " ")
    return _SUBWORD_MARK.sub("", line)


def _character(entity: re.Match[str]) -> str:
    found = html.unescape(written := f"&{entity[1]};")
    is_whole = found != written and (found == ";" or not found.endswith(";"))
    return found if is_whole else entity[0]


@cache
def _detokenizer(language: str) -> Any:
    from sacremoses import MosesDetokenizer  # Slow to import.

    return MosesDetokenizer(base_language(language))


def _detokenize(language: str, line: str) -> str:
    if not _TOKENIZED.search(line):  # The other side may be raw text.
        return line
    return str(_detokenizer(language).detokenize(line.split(), unescape=False))


def _repairs(language: str) -> dict[Repair, Callable[[str], str]]:
    """Return the repairs in the reverse of the order in which tools do their damage."""
    return {
        "fix-encoding": partial(fix_encoding, language=base_language(language)),
        "unquote": unquoted,
        "join-subwords": _join_subwords,
        "unescape": partial(_ENTITY.sub, _character),
        "detokenize": partial(_detokenize, language),
    }


def _side(side: lines.Lines, asked: Collection[Repair], language: str) -> lines.Lines:
    texts = lines.to_strings(side, "surrogateescape")
    for repair in (each for name, each in _repairs(language).items() if name in asked):
        texts = [repair(text) if len(text) <= MAX_TRAINING_LINE_BYTES else text for text in texts]
    return lines.from_strings(texts)


def repaired(blocks: Iterable[Block], asked: Collection[Repair], on: Languages) -> Iterator[Block]:
    for block in blocks:
        source, target = _side(block.source, asked, on[0]), _side(block.target, asked, on[1])
        yield replace(block, source=source, target=target)
