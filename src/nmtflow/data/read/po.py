"""This module reads gettext's catalogues: one against its msgids, or two against each other."""

import gettext
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages, parse
from nmtflow.data.read import columns as naming
from nmtflow.data.read import decode
from nmtflow.runtime.errors import NoCorpus, UserError

_LINES_AT_ONCE = 5000
# polib refuses some of the comments that gettext allows. Only flags and obsolete entries matter.
_IDLE_COMMENT = re.compile(r'#(?!, *\S|~ +(msg|"))')
_CLOSED = re.compile(r'[^"]*"(?:[^"\\]++|\\.)*+"')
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


def _parts(file: File, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield runs of whole entries, with the count of lines before. polib cannot stream."""
    before, waiting, keyword = 0, list[str](), "msgstr"
    for number, written in enumerate(lines, 1):
        line = " ".join(written.strip("\ufeff\x1a").splitlines()).strip()
        line = "" if _IDLE_COMMENT.match(line) else line
        if line and line[0] != "#" and not _CLOSED.fullmatch(line):
            raise _broken(file, number)  # polib would take the last letter for the missing quote.
        if line.startswith(("#,", "msg")):
            is_between = keyword.startswith("msgstr") and not line.startswith("msgstr")
            if is_between and len(waiting) >= _LINES_AT_ONCE:
                yield before, waiting
                before, waiting = number - 1, []
            keyword = line
        waiting.append(line)
    if keyword.startswith(("msgid", "msgctxt")):
        raise _broken(file, before + len(waiting))
    yield before, waiting


def _parsed(file: File, encoding: str | None) -> Iterator[tuple[int, Any]]:
    import polib

    for before, lines in _parts(file, decode.text_lines(file, encoding)):
        try:
            # With a line break in it, polib takes the text for no file's name.
            yield before, polib.pofile("\n".join([*lines, ""]), encoding="utf-8")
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


def _messages(parts: Iterable[tuple[int, Any]], forms: tuple[int, int]) -> Iterator[_Message]:
    for before, entries in parts:
        for entry in (each for each in entries if each.msgid and not each.obsolete):
            texts = [(entry.msgid, entry.msgstr or entry.msgstr_plural.get(forms[0], ""))]
            if entry.msgid_plural and forms[0] != forms[1]:
                texts.append((entry.msgid_plural, entry.msgstr_plural.get(forms[1], "")))
            for original, translation in texts:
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
        named = (name for name in names if languages.match(name) or naming.language_in(name))
        self.language = _tag(header.get("Language", "")) or next(named, "")
        """That of its translations, or "" if neither its header nor its path says."""


def read(file: File, encoding: str | None, languages: Languages) -> Iterator[Record]:
    """Yield each msgid with its translation. The msgids are English unless the header differs."""
    found = _Catalogue(file, encoding, languages)
    first, second = (naming.side_named(tag, languages) for tag in (found.original, found.language))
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
        if found.language and naming.side_named(found.language, languages) != side:
            raise UserError(
                f"{file} is a catalogue for `{found.language}`, not for `{languages[side]}`.\n"
                "Name the right file, or mend `Language` in its header."
            )
        is_original = naming.side_named(found.original, languages) == side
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
