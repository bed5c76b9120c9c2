"""Says where the files of a URL or a public name will lie, or which names are near a wrong one."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import zip_longest
from urllib.parse import unquote, urlsplit

from nmtflow.data.corpora import Source
from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import Output

_SHOWN = 5


def at_url(url: str, sha256: str | None, output: Output) -> Source:
    name = unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2]
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-100:].lstrip(".") or "download"
    return Source(path=output.downloads / digest(url) / name, url=url, sha256=sha256)


def at_urls(name: str, urls: list[str], sha256: Sequence[str], output: Output) -> list[Source]:
    if sha256 and len(sha256) != len(urls):
        listed = "".join(f"\n  {url}" for url in urls)
        raise UserError(f"`sha256` of {name} needs one checksum for each of these:{listed}")
    return [at_url(url, checksum, output) for url, checksum in zip_longest(urls, sha256)]


def unknown_name(
    scheme: str, name: str, why: str, right: Sequence[str], languages: Languages
) -> UserError:
    """Return the error for a name. `why` is empty if its catalogue does not have it at all."""
    by_lower, wanted = {each.lower(): each for each in right}, name.lower()
    near = get_close_matches(wanted, by_lower, n=len(by_lower) or 1, cutoff=0)
    near.sort(key=lambda each: wanted not in each)
    problem = f"{scheme}{name} {why or 'is not in the catalogue'}"
    pair = f"`{languages.source}` to `{languages.target}`"
    if not near:
        return UserError(f"{problem}.\nIt has nothing for {pair}: name files of your own.")
    shown = "".join(f"\n  {scheme}{by_lower[each]}" for each in near[:_SHOWN])
    return UserError(f"{problem}.\nThe nearest names for {pair} are:{shown}")
