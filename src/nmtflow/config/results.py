"""Tells the keys that decide results from those that only say where and how a run goes.

A key decides results unless it is annotated with `CHANGES_NO_RESULT`. So a new key is safe by
default: changing it runs its stage again.
"""

from typing import Any

from pydantic import BaseModel

CHANGES_NO_RESULT = "changes no result"


def marked_keys(section: type[BaseModel]) -> dict[str, Any]:
    """Return the keys at or below `section` that change no result, as pydantic's `exclude`."""
    marked: dict[str, Any] = {}
    for key, field in section.model_fields.items():
        if CHANGES_NO_RESULT in field.metadata:
            marked[key] = True
        elif isinstance(field.default, BaseModel):
            marked[key] = marked_keys(type(field.default))
    return marked


def deciding(section: BaseModel, keys: set[str] | None = None) -> dict[str, Any]:
    """Return the settings that decide results, or only those among `keys`.

    Defaults are left out, so that a release that adds a key makes nobody's results stale.
    """
    marked = marked_keys(type(section))
    return section.model_dump(include=keys, exclude=marked, exclude_defaults=True)
