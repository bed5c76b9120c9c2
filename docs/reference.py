"""`make reference` runs this module to update the schema file and docs/config.md."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from nmtflow.config import json_schema
from nmtflow.config.corpus import TrainingEntry
from nmtflow.config.schema import Config
from nmtflow.config.section import Section
from nmtflow.runtime.locations import bundled


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, Section) or field.default in (None, [], {}):
        return ""
    shown = field.default if isinstance(field.default, str) else json.dumps(field.default)
    return f"`{shown.removesuffix('.0')}`"


def _rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    for key, field in section.fields_by_key().items():
        if isinstance(field.default, Section) and not prefix:
            yield from _rows(type(field.default), f"{key}.")
        else:
            meaning = " ".join((field.description or "").split())
            yield f"| `{prefix}{key}` | {_default(field)} | {meaning} |"


def current() -> dict[Path, str]:
    """Return the text that each generated file should hold, by path."""
    page = bundled("docs/config.md")
    text = page.read_text(encoding="utf-8")
    sections: dict[str, type[Section]] = {"keys": Config, "corpus keys": TrainingEntry}
    for name, section in sections.items():
        mark = f"<!-- {name}: made by `make reference` -->\n"
        table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *_rows(section), ""])
        before, after = text.split(mark)
        text = before + mark + table + re.sub(r"\A(\|.*\n)*", "", after)
    return {page: text, bundled(json_schema.FILE): json_schema.text()}


if __name__ == "__main__":
    for path, content in current().items():
        path.write_text(content, encoding="utf-8")
