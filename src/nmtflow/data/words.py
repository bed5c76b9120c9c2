"""Counts words, also in the scripts that put no spaces between them."""

import re
from collections.abc import Iterable

HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
THAI_AND_ALIKE = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Tibetan, Burmese and Khmer."""

_ABOUT_SPACES = "is written without spaces between words"
NO_SPACES = (
    f"{_ABOUT_SPACES}, so the tokenizer `moses-bpe` cannot split it, and "
    "the length filter may drop many good pairs. Set `tokenizer: sentencepiece`."
)
FILTER_THEM = "`clean: {min_similarity: 0.5}` drops such pairs."

_UNSPACED = re.compile(f"[{HAN_AND_KANA}{THAI_AND_ALIKE}]")
# No dictionary is needed for a count: a word averages about two characters in Chinese and
# Japanese, and about four in Thai.
_WORD = re.compile(
    f"[{HAN_AND_KANA}]{{1,2}}|[{THAI_AND_ALIKE}]{{1,4}}|[^ {HAN_AND_KANA}{THAI_AND_ALIKE}]+"
)


def count_words(line: str) -> int:
    """Count what stands between the spaces of a normalised line, or estimate where it has none."""
    if line.isascii() or not _UNSPACED.search(line):
        return line.count(" ") + bool(line)
    return len(_WORD.findall(line))


def relevant(warnings: Iterable[str], needs_spaces: bool, filters: bool = False) -> list[str]:
    """Leave out the warnings whose advice the config follows already.

    `filters` says whether it has `min_similarity`.
    """
    heeded = [_ABOUT_SPACES] * (not needs_spaces) + [FILTER_THEM] * filters
    return [warning for warning in warnings if not any(each in warning for each in heeded)]
