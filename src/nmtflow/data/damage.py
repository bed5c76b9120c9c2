"""The damage that other tools do to text: the evidence for each kind, and how it is undone.

A finder looks at many lines of one side together, since one line seldom tells damage from text
that speaks about it. It returns a `Cure` only if the damage is beyond doubt.
"""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nmtflow.config.corpus import Repair
from nmtflow.data import lines
from nmtflow.data.lines import Lines, Mask
from nmtflow.data.normalize import unquoted
from nmtflow.runtime.languages import base_language

_FEWEST_LINES, _FEWEST_ALIKE, _MANY_LINES = 2, 5, 20
_SAMPLE, _SAMPLE_BYTES = 1000, 1000
_NEARLY_ALL = 0.9

_BALTIC = ("et", "lv", "lt")
_BEYOND_ASCII, _TWO_BEYOND_ASCII = r"[\x80-\xff]", r"[\x80-\xff]{4}"
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "mac-roman")

_COLOR = r"\x1b\[[0-9;]*[mK]"
_SUBWORDS = r"[^ @]@@[ \n]|(^| )▁[^ ]| ##[^ #]|[^ ]￭|￭[^ ]"
_SUBWORD_MARK = re.compile(r"@@( |$)| ##(?=\w)|￭ | ￭")

_ENTITY = re.compile(r"& ?(?:amp ?; ?(?=(?:amp|apos|quot|lt|gt|nbsp|#\w+) ?;))*(#?\w+) ?;")
_ABOUT_ENTITIES = re.compile(r"(?i)ampersand|entit|escap|encod|html|xml")
_OF_MARKUP = ("amp", "lt", "gt", "nbsp")

_TOKENIZED = re.compile(r"""(^| )([,.!?;:()\[\]"]|@-@)( |$)| '\w|\w' """)
_SPACED, _ATTACHED = r"[^.] (, |\. *\n)| @-@ ", r"[^ .0-9](, |\. *\n)"
_SPACE_BEFORE_PERCENT = ("cs", "de", "es", "fi", "fr", "nb", "no", "sk", "sv")
_QUOTE = re.compile("[\"'„“”«»‘’]")
_IN_QUOTES = re.compile(r"""(?<![^ (\[])(["„“«»]) ([^"„“”«»]+) (["“”«»])(?![^ ,.;:!?)\]])""")
_IN_SINGLE_QUOTES = re.compile(r"(?<![^ (\[])(['‘]) ([^'‘’]+) (['’])(?![^ ,.;:!?)\]])")


class Cure(NamedTuple):
    """Says which lines are damaged, and what mends one of them."""

    rows: Mask
    mend: Callable[[str], str]


def matching(side: Lines, pattern: str, byte: int | None = None) -> Mask:
    """Return a mask of the lines whose bytes match. Only those that hold `byte` are searched."""
    found = np.ones(len(side), bool) if byte is None else lines.holding_byte(side, byte)
    if found.any():
        searched = side if byte is None else side.filter(found)
        found[found] = pc.match_substring_regex(searched, pattern).to_numpy(zero_copy_only=False)
    return found


def sample_of(side: Lines, size: int = _SAMPLE) -> Lines:
    return side.take(np.arange(0, len(side), len(side) // size + 1))


def starts(side: Lines) -> list[str]:
    """Return the start of each line, which is enough to judge it by."""
    cut = pc.binary_slice(side, 0, _SAMPLE_BYTES).to_pylist()
    return [start.decode(errors="ignore").rstrip("\n") for start in cut]


def _remove_colors(line: str) -> str:
    return re.sub(_COLOR, "", line)


def _colors(side: Lines, language: str) -> Cure | None:
    rows = matching(side, _COLOR, 0x1B)
    return Cure(rows, _remove_colors) if rows.any() else None


def _fix_encoding(language: str, line: str) -> str:
    """Return a line of UTF-8 that was once read in another encoding as it was before that."""
    import ftfy  # Slow to import.

    if line.isascii() or (fixed := ftfy.fix_encoding(line)) == line:
        return line
    # ftfy takes the Baltic code page for the Central European one, and makes rare letters of it.
    if base_language(language) in _BALTIC:
        with suppress(UnicodeError):
            return line.encode("sloppy-windows-1257").decode()
    return fixed


@lru_cache(maxsize=10_000)
def _is_misread(run: str) -> bool:
    # Windows reads a byte that its code page lacks as the control of that number.
    run = run if run.isprintable() else re.sub("[\x80-\x9f]", "\xa0", run)
    for page in _CODE_PAGES:
        with suppress(UnicodeError):
            return bool(run.encode(page).decode())
    return False


def _may_be_garbled(line: str) -> bool:
    """Return whether some characters beyond ASCII are UTF-8 in a code page. This is quick."""
    return any(map(_is_misread, re.findall("[^\0-\x7f]{2,}", line)))


def _read_again(line: str, page: str) -> str | None:
    """Return the UTF-8 that gives this line if it is read in `page`, or None if there is none."""
    with suppress(UnicodeError):
        return line.encode(page if page == "mac-roman" else f"sloppy-{page}").decode()
    return None


def _page_of(texts: set[str]) -> str | None:
    """Return the code page in which nearly all of these lines were misread, if there is one."""
    import ftfy.bad_codecs  # noqa: F401 (registers the code pages that have no gaps)

    ranked = []
    for page in _CODE_PAGES:
        read = [text for each in texts if (text := _read_again(each, page))]
        # Where two pages fit, the wrong one gives rarer letters, which stand later in Unicode.
        ranked.append((len(read), -sum(ord(max(text)) for text in read), page))
    count, _, best = max(ranked)
    return best if count >= _NEARLY_ALL * len(texts) else None


def _garbling(side: Lines, language: str) -> Cure | None:
    sample = sample_of(side, 3 * _SAMPLE)
    texts = starts(sample_of(sample.filter(matching(sample, _TWO_BEYOND_ASCII)), _SAMPLE // 2))
    suspects = {text for text in texts if _may_be_garbled(text)}
    if len(suspects) < _FEWEST_LINES:
        return None
    fix = partial(_fix_encoding, language)
    garbled = sum(fix(text) != text for text in suspects)
    page = _page_of(
        set(starts(sample_of(sample.filter(matching(sample, _BEYOND_ASCII)), _SAMPLE // 5)))
    )
    if garbled < _FEWEST_LINES and not (page and len(suspects) >= _MANY_LINES):
        return None

    def mend(line: str) -> str:
        # ftfy judges each line alone, and passes over those that could be meant as they are.
        if page:
            line = _read_again(line, page) or fix(line)
        return fix(line) if _may_be_garbled(line) else line

    return Cure(matching(side, _BEYOND_ASCII), mend)


def _quoting(side: Lines, language: str) -> Cure | None:
    """Find lines that are written as CSV's fields: all, or those that need quotes."""
    with_quotes = lines.holding_byte(side, ord('"'))
    quoted = with_quotes.copy()
    quoted[quoted] = matching(side.filter(quoted), r'^"([^"]|"")*"\n')
    if not quoted.any():
        return None
    doubled = quoted.copy()
    doubled[doubled] = matching(side.filter(doubled), r'^".*"".*"\n')
    if doubled.any() and quoted.sum() >= _NEARLY_ALL * with_quotes.sum():
        return Cure(quoted, unquoted)
    if doubled.sum() >= max(_FEWEST_LINES, 0.01 * len(side), quoted.sum() / 2):
        return Cure(doubled, unquoted)
    for needing in (lines.holding_byte(side, ord(",")), lines.lengths(side) > 0):
        if needing.sum() >= _FEWEST_ALIKE and quoted[needing].all():
            return Cure(quoted, unquoted)
    return None


def _join_subwords(line: str) -> str:
    if "▁" in line:
        return line.replace(" ", "").replace("▁", " ").lstrip()
    return _SUBWORD_MARK.sub("", line)


def _subwords(side: Lines, language: str) -> Cure | None:
    sample = sample_of(side)
    if matching(sample, _SUBWORDS).sum() < max(_FEWEST_LINES, 0.05 * len(sample)):
        return None
    return Cure(matching(side, _SUBWORDS), _join_subwords)


def _character(entity: re.Match[str]) -> str:
    found = html.unescape(written := f"&{entity[1]};")
    is_whole = found != written and (found == ";" or not found.endswith(";"))
    return found if is_whole else entity[0]


def _unescape(line: str) -> str:
    return _ENTITY.sub(_character, line)


def _is_spoken_of(line: str) -> bool:
    """Return whether a line seems to be about its entities."""
    rest = _ENTITY.sub("", line)
    return "&" in rest or bool(_ABOUT_ENTITIES.search(rest) and not _has_text_entity(line))


def _has_text_entity(line: str) -> bool:
    return any(
        each[1] not in _OF_MARKUP and _character(each) != each[0] for each in _ENTITY.finditer(line)
    )


def _entities(side: Lines, language: str) -> Cure | None:
    """Find escaped text. Markup is not that, since its entities tell its text from its tags."""
    rows = matching(side, r"& ?#?\w+ ?;", ord("&"))
    sample = starts(sample_of(side.filter(rows)))
    escaped = [line for line in sample if _unescape(line) != line]
    damaged = [line for line in escaped if not _is_spoken_of(line)]
    if len(damaged) < _FEWEST_LINES:
        return None
    scale = rows.sum() / len(sample)
    tags = matching(side, r"</[A-Za-z]|<[A-Za-z][^<>]*/>", ord("<")).sum()
    if len(damaged) <= 2 * (len(escaped) - len(damaged) + tags / scale):
        return None
    # Either a program escaped all of it, or many lines come from pages that were not unescaped.
    bare = (lines.holding_byte(side, ord("&")) & ~rows) | lines.holding_byte(side, ord("<"))
    is_whole = scale * len(damaged) > 10 * bare.sum()
    is_common = scale * sum(map(_has_text_entity, damaged)) >= max(_FEWEST_LINES, 0.005 * len(side))
    return Cure(rows, _unescape) if is_whole or is_common else None


@cache
def _needless_spaces(language: str) -> re.Pattern[str]:
    """Return a pattern for the spaces that a tokenizer adds, and that this language never has."""
    closing = ",.)\\]}…" + ";:!?" * (language != "fr")
    closing += "%" * (language not in _SPACE_BEFORE_PERCENT)
    places = [rf"(?=[{closing}]+(?: |$))", r"(?<=[(\[{¿¡] )", r"(?<=\d : )(?=\d\d\b)"]
    if language == "en":
        places += [r"(?=(?i:['’] ?(?:s|t|d|m|re|ve|ll)|n't)\b)", r"(?<=[$£€] )(?=\d)"]
        places += [r"(?<= ['’] )(?=(?:s|t|d|m|re|ve|ll)\b)"]
    if language in ("fr", "it", "ca"):
        places += [r"(?<=\w['’] )(?=\w)", r"(?<=\w )(?=’ \w)", r"(?<=\w ’ )(?=\w)"]
    return re.compile(f" (?:{'|'.join(places)})")


def _tight_quotes(language: str, quoted: re.Match[str]) -> str:
    return quoted[0] if (language, quoted[1]) == ("fr", "«") else "".join(quoted.groups())


def _join_tokens(language: str, line: str) -> str:
    """Undo Moses' tokenization. sacremoses is slower, and gives fewer lines back as they were."""
    line = _needless_spaces(language).sub("", line.strip().replace(" @-@ ", "-"))
    if _QUOTE.search(line):
        line = _IN_QUOTES.sub(partial(_tight_quotes, language), line)
        line = _IN_SINGLE_QUOTES.sub(r"\1\2\3", line)
        # A quotation of several sentences leaves one of its marks on a line.
        line = re.sub(r'^(["„“]) | (["”“])$', r"\1\2", line)
        line = line.replace("s ' ", "s' ") if language == "en" else line
    return line


def _tokens(side: Lines, language: str) -> Cure | None:
    """Find Moses' tokens. Careless typing has such spaces too, but not before every comma."""
    sample = sample_of(side)
    spaced = matching(sample, _SPACED)
    if spaced.sum() < max(_FEWEST_LINES, 0.1 * len(sample)):
        return None
    attached = matching(sample, _ATTACHED)
    if (spaced & attached).sum() > 0.1 * spaced.sum():
        return None
    rows = matching(side, _SPACED)
    has_raw_part = spaced.mean() < 0.5 or (attached & ~spaced).sum() > 0.02 * spaced.sum()
    if not has_raw_part:
        rows |= ~matching(side, _ATTACHED)
    return Cure(rows, partial(_join_tokens, base_language(language)))


def _detokenize(language: str, line: str) -> str:
    is_raw = not _TOKENIZED.search(line)  # As the other side may be.
    return line if is_raw else _join_tokens(base_language(language), line)


class Damage(NamedTuple):
    """One kind of damage to the lines of a side."""

    find: Callable[[Lines, str], Cure | None]
    undo: Callable[[str, str], str]
    """What the key `repair` does to every line of a language, whatever the evidence."""


# In the reverse of the order in which tools do it.
DAMAGE: dict[Repair, Damage] = {
    "remove-colors": Damage(_colors, lambda _, line: _remove_colors(line)),
    "fix-encoding": Damage(_garbling, _fix_encoding),
    "unquote": Damage(_quoting, lambda _, line: unquoted(line)),
    "join-subwords": Damage(_subwords, lambda _, line: _join_subwords(line)),
    "unescape": Damage(_entities, lambda _, line: _unescape(line)),
    "detokenize": Damage(_tokens, _detokenize),
}
