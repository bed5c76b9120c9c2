"""Notes which works a text cites, and writes their BibTeX."""

import re
from functools import cache
from pathlib import Path

import yaml


@cache
def _works() -> dict[str, dict[str, str]]:
    return dict(yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.BaseLoader))


class Citations:
    def __init__(self) -> None:
        self._cited: dict[str, None] = {}

    def __call__(self, key: str) -> str:
        """Return the words that cite a work."""
        self._cited[key] = None
        return f"({_works()[key]['cited']})"

    def bibtex(self) -> str:
        entries = []
        for key in self._cited:
            fields = _works()[key] | {"year": re.sub(r"\D", "", key)}
            lines = (
                f"  {name} = {{{text}}},\n" for name, text in fields.items() if name != "cited"
            )
            kind = "article" if "journal" in fields else "inproceedings"
            entries.append(f"@{kind}{{{key},\n{''.join(lines)}}}\n")
        return "\n".join(entries)
