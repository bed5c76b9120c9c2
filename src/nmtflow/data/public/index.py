"""Run as a program, this writes mtdata's catalogue to the zip that its argument names.

Importing mtdata's index takes many seconds and most of a gigabyte, sets up logging, and runs any
`mtdata*.py` in the current folder. So that is done once, in a process and a folder of its own.
"""

import gc
import json
import sys
import zipfile
from collections import defaultdict

from nmtflow.data.public.mtdata import Listing, part_for

_KINDS = {"tsv": "tsv", "csvwithheader": "table", "xlsx": "table", "tmx": "xml", "wmt21xml": "xml"}


def _kind(extension: str) -> str:
    if extension in ("hfds", "opus_xces"):
        return "unread"
    found = (kind for word, kind in _KINDS.items() if word in extension)
    return next(found, "text")


def write(path: str) -> None:
    gc.disable()  # Its 300,000 entries are all kept, so there is no garbage to look for.
    from mtdata.index import INDEX

    parts = defaultdict(list)
    for entry in INDEX.get_entries():
        codes = list(map(str, entry.did.langs))
        urls = [entry.url] if isinstance(entry.url, str) else list(entry.url)
        columns = [column + 1 for column in entry.cols or ()]
        kind = _kind(entry.in_ext or entry.ext)
        listing = Listing(str(entry.did), codes, urls, list(entry.in_paths or ()), kind, columns)
        parts[part_for(codes)].append(listing)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, listings in parts.items():
            archive.writestr(name, json.dumps(listings))


if __name__ == "__main__":
    write(sys.argv[1])
