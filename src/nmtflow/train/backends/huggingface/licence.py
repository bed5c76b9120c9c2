"""Passes a published model's licence on to the models that are made from it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import metadata_load

from nmtflow.model import pretrained
from nmtflow.runtime.files import write_text


def _card(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, yaml.YAMLError):
        return dict(metadata_load(folder / pretrained.CARD) or {})
    return {}


def licence_of(folder: Path) -> str | None:
    """Return the licence that a model's card states, if it does."""
    card = _card(folder)
    stated = card.get("license_name") or card.get("license")
    return ", ".join(map(str, stated)) if isinstance(stated, list) else stated and str(stated)


def write(parent: Path, name: str, folder: Path) -> None:
    """Copy the parent's files of licence to `folder`, and write a card there that credits it."""
    for each in pretrained.matching(pretrained.names_in(parent), *pretrained.LICENCES):
        shutil.copyfile(parent / each, folder / each)
    inherited = _card(parent)
    card = {key: value for key, value in inherited.items() if key.startswith("license")}
    on_hub = name.removeprefix("hf:").partition("@")[0] if name.startswith("hf:") else None
    if origin := on_hub or inherited.get("base_model"):
        card["base_model"] = origin
    licence = licence_of(parent)
    terms = f"Its licence is {licence}." if licence else "It states no licence: ask its makers."
    head = yaml.safe_dump(card | {"pipeline_tag": "translation"}, allow_unicode=True)
    write_text(
        folder / pretrained.CARD, f"---\n{head}---\n\nnmtflow made this from `{name}`. {terms}\n"
    )
