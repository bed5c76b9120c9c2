"""The keys that name corpora and say how they are cleaned."""

import codecs
import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, model_validator

from nmtflow.config.section import Section, Text, as_list


def is_url(written: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]*://", written))


def _location(written: str) -> str:
    if "\0" in written:
        raise ValueError("cannot hold a NUL")
    if is_url(written):
        parts = urlsplit(written)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a URL must start with http:// or https://, and name a host")
    return written


def _columns(value: Any) -> Any:
    def valid(column: Any) -> bool:
        return column >= 1 if type(column) is int else isinstance(column, str) and column != ""

    if isinstance(value, list | tuple):
        # YAML reads Norwegian's code as false.
        value = ["no" if column is False else column for column in value]
        if len(value) == 2 and all(map(valid, value)) and value[0] != value[1]:
            return value
    raise ValueError("needs two columns, source then target: numbers from 1, or header names")


def _encoding(name: str) -> str:
    try:
        b"\n\0\0\0".decode(name, "replace")  # Refuses codecs that are not for text, such as hex.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(
            f"`{name}` is not a known encoding; some are cp1252, cp1257, latin-1 and gb18030"
        ) from None


def _checksum(value: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", value):
        raise ValueError("needs the 64 hexadecimal digits that `sha256sum` prints")
    return value.lower()


Location = Annotated[Text, AfterValidator(_location)]
Checksums = Annotated[list[Annotated[str, AfterValidator(_checksum)]], BeforeValidator(as_list)]


class CorpusEntry(Section):
    """One item of `corpora`, or a dev or test set of the user's own."""

    path: Location | None = None
    """A folder, glob, file, prefix or URL."""
    source: Location | None = None
    """In place of `path`: the file or URL of the source side."""
    target: Location | None = None
    """With `source`: the file or URL of the target side."""
    columns: Annotated[tuple[int | str, int | str], BeforeValidator(_columns)] | None = None
    """The source's and the target's column in a table: numbers from 1, or header names."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """The encoding of a file that is not UTF-8, such as `cp1257`."""
    sha256: Checksums = []
    """Pins a download: one checksum for each URL."""
    hold_out: bool = True
    """Whether dev and test pairs may be drawn from this corpus."""

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_a_path(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("needs one name, or {source: FILE, target: FILE}, not a list")
        return value if isinstance(value, dict | cls) else {"path": value}

    @model_validator(mode="after")
    def _one_way_of_naming(self) -> Self:
        given = (self.path is not None, self.source is not None, self.target is not None)
        if given not in [(True, False, False), (False, True, True)]:
            raise ValueError("needs either `path`, or both `source` and `target`")
        if self.columns and not self.path:
            raise ValueError("`columns` is for one file that holds both sides, given as `path`")
        if self.sha256 and len(self.sha256) != sum(map(is_url, self._locations())):
            raise ValueError("`sha256` pins downloads, and needs one checksum for each URL")
        return self

    def _locations(self) -> list[str]:
        return [location for location in (self.path, self.source, self.target) if location]

    def checksums(self) -> list[tuple[str, str | None]]:
        """Return each path or URL, with its checksum if it has one."""
        left = iter(self.sha256)
        return [(each, next(left, None) if is_url(each) else None) for each in self._locations()]


class Clean(Section):
    drop_duplicates: bool = True
    """Keep only one copy of a pair that occurs several times."""
    drop_held_out: bool = True
    """Drop pairs that repeat a dev or test sentence."""
    drop_copies: bool = True
    """Drop pairs whose sides are the same."""
    drop_wrong_language: bool = False
    """Drop pairs with a side that is clearly in another language."""
