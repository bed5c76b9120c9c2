"""Reads gettext's catalogues: one against its msgids, or two against each other."""

import gettext
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.encoding import decode as decode_bytes
from nmtflow.data.names import Languages, parse
from nmtflow.data.options import MAX_LINE_BYTES, too_long
from nmtflow.data.read import columns, decode
from nmtflow.runtime.errors import NoCorpus, UserError

_LINES_AT_ONCE = 5000
# polib refuses some of the comments that gettext allows. Only flags and obsolete entries matter.
_IDLE_COMMENT = re.compile(r'#(?!, *\S|~ +(msg|"))')
_CLOSED = re.compile(r'[^"]*"(?:[^"\\]++|\\.)*+"')
_BYTE = r"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2})"
_ESCAPED_BYTES = re.compile(rf"\\\\|(?:{_BYTE})+")
_PLACEHOLDER = re.compile(r"[%{]")
_SCRIPTS = {"latin": "-Latn", "cyrillic": "-Cyrl"}
_MANY = 5  # Some languages have forms of their own for 0, 1, 2, 3 and 4.


class _Message(NamedTuple):
    line: int
    context: str | None
    original: str
    translation: str
    drop_reason: DropReason


def is_catalogue(head: str) -> bool:
    starts = (rf'(\A|[\r\n]){keyword}\s+"' for keyword in ("msgid", r"msgstr(\[0\])?"))
    return "msgid" in head and all(re.search(each, head) for each in starts)


def _broken(file: File, line: int) -> UserError:
    return UserError(
        f"{file} is not a valid gettext catalogue at line {line:,}.\n"
        "If it was cut short, download or export it again; otherwise mend that line."
    )


def _statements(file: File, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each keyword or comment with its line, and with all of its string on that line.

    polib takes quadratic time to join a string of many lines.
    """
    start, pieces, size = 1, [""], 0
    for number, written in enumerate(lines, 1):
        line = " ".join(written.strip("\ufeff\x1a").splitlines()).strip()
        if not line or _IDLE_COMMENT.match(line):
            continue
        if line[0] != "#" and not _CLOSED.fullmatch(line):
            raise _broken(file, number)  # polib would take the last letter for the missing quote.
        if line[0] == '"' and pieces[0].startswith("msg"):
            pieces[-1] = pieces[-1][:-1]
            pieces.append(line[1:])
            if (size := size + len(line)) > MAX_LINE_BYTES:
                raise too_long(file, f"an entry at line {start:,}")
        else:
            yield start, "".join(pieces)
            start, pieces, size = number, [line], len(line)
    if pieces[0].startswith(("msgid", "msgctxt")):
        raise _broken(file, start)
    yield start, "".join(pieces)


def _parts(file: File, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield runs of whole entries, with the count of lines before. polib cannot stream."""
    before, waiting, keyword = 0, list[str](), "msgstr"
    for number, statement in _statements(file, lines):
        if statement.startswith(("#,", "msg")):
            is_between = keyword.startswith("msgstr") and not statement.startswith("msgstr")
            if is_between and number - before > _LINES_AT_ONCE:
                yield before, "\n".join([*waiting, ""])
                before, waiting = number - 1, []
            keyword = statement
        if statement:
            waiting += [""] * (number - 1 - before - len(waiting))
            waiting.append(statement)
    # With a line break in it, polib takes the text for no file's name.
    yield before, "\n".join([*waiting, "", ""])


def _parsed(file: File, encoding: str | None) -> Iterator[tuple[int, Any]]:
    import polib

    def unescaped(escapes: re.Match[str]) -> str:
        """Return the letters in escapes such as `\\303\\274`, which polib does not know."""
        if not escapes[1]:
            return escapes[0]
        codes = re.findall(_BYTE, escapes[0])
        data = bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) % 256 for code in codes)
        letters = "".join(decode_bytes([data], encoding or "utf-8"))
        return " ".join(polib.escape(letters).splitlines())

    encoding = encoding or decode.usable(polib.detect_encoding(decode.head(file, None)))
    for before, text in _parts(file, decode.text_lines(file, encoding)):
        try:
            yield before, polib.pofile(_ESCAPED_BYTES.sub(unescaped, text), encoding="utf-8")
        except OSError as error:
            line = re.search(r"line (\d+)", str(error))
            raise _broken(file, before + int(line[1] if line else 1)) from None


def _forms(header: dict[str, str]) -> tuple[int, int]:
    """Return which of an entry's translations are those of its singular and its plural."""
    if rule := re.search(r"plural\s*=([^;]+)", header.get("Plural-Forms", "")):
        with suppress(ValueError, ZeroDivisionError):
            choose = gettext.c2py(rule[1])
            return choose(1), choose(_MANY)
    return 0, 1


def _texts(entry: Any, forms: tuple[int, int]) -> list[tuple[str, str]]:
    """Return an entry's msgids, each with the translation that says the same."""
    if not entry.msgid_plural:
        return [(entry.msgid, entry.msgstr or entry.msgstr_plural.get(0, ""))]
    forms = (0, 0) if len(entry.msgstr_plural) == 1 else forms
    singular, plural = (entry.msgstr_plural.get(form, "") for form in forms)
    # A form that serves other numbers too, as Russian's does 21, has `%d` where English has `One`.
    codes = [len(_PLACEHOLDER.findall(text)) for text in (entry.msgid, singular)]
    if forms[0] == forms[1] or codes[0] < codes[1]:
        return [(entry.msgid_plural, plural)]
    return [(entry.msgid, singular), (entry.msgid_plural, plural)]


def _messages(parts: Iterable[tuple[int, Any]], forms: tuple[int, int]) -> Iterator[_Message]:
    for before, entries in parts:
        for entry in (each for each in entries if each.msgid and not each.obsolete):
            for original, translation in _texts(entry, forms):
                reason = DropReason.FUZZY if entry.fuzzy else DropReason.NONE
                reason = reason if translation.strip() else DropReason.UNTRANSLATED
                line = before + max(entry.linenum, 1)
                yield _Message(line, entry.msgctxt, original, translation, reason)


def _tag(locale: str) -> str:
    """Return a locale such as `sr_RS.UTF-8@latin` as a language tag."""
    name, _, variant = locale.strip().partition("@")
    language, _, country = name.partition(".")[0].partition("_")
    language = "en" if language in ("C", "POSIX") else language
    return language + _SCRIPTS.get(variant, "") + f"-{country}" * bool(country)


class _Catalogue:
    def __init__(self, file: File, encoding: str | None, languages: Languages) -> None:
        first = next(parts := _parsed(file, encoding))
        header = first[1].metadata
        self.messages = _messages(chain([first], parts), _forms(header))
        self.original = _tag(header.get("X-Source-Language", "")) or "en"
        folder = PurePosixPath(str(file)).parent
        folder = folder.parent if folder.name == "LC_MESSAGES" else folder
        names = map(_tag, (parse(file.name, languages).stem.rpartition(".")[2], folder.name))
        named = (name for name in names if languages.match(name) or columns.language_in(name))
        self.language = _tag(header.get("Language", "")) or next(named, "")
        """That of its translations, or "" if neither its header nor its path says."""


def read(file: File, encoding: str | None, languages: Languages) -> Iterator[Record]:
    """Yield each msgid with its translation. The msgids are English unless the header differs."""
    found = _Catalogue(file, encoding, languages)
    first, second = (columns.side_named(tag, languages) for tag in (found.original, found.language))
    if first is None or (found.language and second != 1 - first):
        raise NoCorpus(
            f"{file} translates from `{found.original}` into `{found.language or '?'}`, not "
            f"between `{languages.source}` and `{languages.target}`.\nIf that is wrong, set "
            "`Language` and `X-Source-Language` in its header. Two catalogues of one program can "
            "be paired as {source: FILE, target: FILE}."
        )
    for line, _, original, translation, reason in found.messages:
        source, target = (translation, original) if first else (original, translation)
        yield line, source, target, reason


def read_two(files: Sequence[File], encoding: str | None, languages: Languages) -> Iterator[Record]:
    """Yield the two translations of each msgid. The target's are held in memory."""
    sides: list[Iterable[_Message]] = []
    for side, file in enumerate(files):
        found = _Catalogue(file, encoding, languages)
        if found.language and columns.side_named(found.language, languages) != side:
            raise UserError(
                f"{file} is a catalogue for `{found.language}`, not for `{languages[side]}`.\n"
                "Name the right file, or mend `Language` in its header."
            )
        is_original = columns.side_named(found.original, languages) == side
        sides.append(map(_as_original, found.messages) if is_original else found.messages)
    targets = {(each.context, each.original): each for each in sides[1]}
    for line, context, original, source, reason in sides[0]:
        if target := targets.get((context, original)):
            yield line, source, target.translation, reason or target.drop_reason
        else:
            yield line, source, "", DropReason.UNTRANSLATED


def _as_original(message: _Message) -> _Message:
    """Return a message of the msgids' own language, whose catalogue translates few of them."""
    if message.drop_reason:
        return message._replace(translation=message.original, drop_reason=DropReason.NONE)
    return message
