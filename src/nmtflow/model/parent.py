"""What is known of a parent before any job has run."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.corpora import content_digest
from nmtflow.data.names import Languages
from nmtflow.model import architecture, layout, overlap, pretrained
from nmtflow.model.architecture import Architecture
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json
from nmtflow.runtime.paths import Output

# A model that is not fetched yet is planned as one of OPUS-MT.
_USUAL = Architecture("marian", 512, 2048, 6, 6, vocabulary=60_000, weights=75e6)


@dataclass(frozen=True)
class Parent:
    name: str
    """What reports and model folders call it. It holds no path."""
    folder: Path
    """Where it is, or will be: a model folder of ours, or the files of a pretrained model."""
    tokenizer: str
    architecture: Architecture
    digest: str | None
    """It changes whenever the model does. It is None for a model that is not fetched yet."""
    trained_on: tuple[Languages, ...] = ()
    """Its directions, if it is one of our model folders."""
    is_tagged: bool = False
    """Whether its sources start with a tag of ours for the target language."""
    directions: tuple[Languages, ...] = ()
    """The directions that the config of a pretrained model names. Only T5's does."""
    has_placeholders: bool = False
    splits_unknown: bool = False
    has_weights: bool = True
    """Whether it has more than what translating needs."""
    ancestry: Ancestry = Ancestry()  # noqa: RUF009 (it is frozen)
    experiment: str | None = None
    """The experiment that makes it, if one of this project does."""


def _identity(folder: Path, names: list[str]) -> str:
    return digest({name: content_digest(folder / name) for name in names})


def _directions(folder: Path) -> tuple[Languages, ...]:
    tasks = read_json(folder / pretrained.CONFIG).get("task_specific_params") or ()
    named = (re.fullmatch(r"translation_(\w+)_to_(\w+)", each) for each in tasks)
    return tuple(Languages(each[1], each[2]) for each in named if each)


def _pretrained(name: str, folder: Path, shape: Architecture, identity: str | None) -> Parent:
    ancestry = Ancestry(unknown=(name.partition("@")[0],))
    return Parent(name, folder, tokenizers.PUBLISHED, shape, identity, ancestry=ancestry)


def _pretrained_folder(folder: Path, name: str, identity: str | None = None) -> Parent:
    found = architecture.of_pretrained(folder / pretrained.CONFIG, name)
    names = pretrained.names_in(folder)
    if not pretrained.weights(names):
        raise UserError(f"{folder} has no weights for PyTorch.\nCopy the whole model.")
    identity = identity or _identity(folder, pretrained.needed(names))
    directions = _directions(folder)
    return replace(_pretrained(name, folder, found, identity), directions=directions)


def _files_to_fetch(name: str, names: list[str], download: pretrained.Download) -> list[str]:
    if not (pretrained.CONFIG in names and pretrained.weights(names)):
        raise UserError(
            f"{name} has no {pretrained.CONFIG}, or no weights for PyTorch.\n"
            "Name a model that transformers can load, not an adapter or a converted one."
        )
    shape = architecture.of_pretrained(download([pretrained.CONFIG]) / pretrained.CONFIG, name)
    if shape.is_language_model and not pretrained.matching(names, "tokenizer*", "vocab.json"):
        raise UserError(f"{name} has no tokenizer that transformers reads.\nChoose another model.")
    return pretrained.needed(names)


def _in_folder(folder: Path) -> Parent:
    """Return the parent in a model folder of ours, or in a folder that transformers has saved."""
    name = folder.resolve().name
    if (folder / pretrained.CONFIG).is_file() and not (folder / layout.MANIFEST).exists():
        return _pretrained_folder(folder, name)
    manifest = layout.read_manifest(folder, verify=False)  # Its job does that.
    needed = manifest.files
    if manifest.tokenizer == tokenizers.PUBLISHED:
        if not (folder / layout.HUGGINGFACE / pretrained.CONFIG).is_file():
            raise UserError(f"{folder} lacks {layout.HUGGINGFACE}/.\nCopy the whole folder.")
        found = _pretrained_folder(folder / layout.HUGGINGFACE, name)
    elif (weights := folder / layout.WEIGHTS).is_file():
        shape = architecture.of_checkpoint(weights)
        found = Parent(name, folder, manifest.tokenizer, shape, content_digest(weights))
    else:
        found = Parent(name, folder, manifest.tokenizer, _USUAL, "", has_weights=False)
    placeholders = tokenizers.mark_subwords(tokenizers.tokenizer_class(manifest.tokenizer))
    try:
        has_placeholders = placeholders[0] in read_json(folder / layout.VOCABULARY)
    except ValueError:
        raise UserError(f"{folder / layout.VOCABULARY} is damaged.\nCopy it again.") from None
    return replace(
        found,
        folder=folder,
        digest=digest([found.digest, _identity(folder, needed)]),
        trained_on=tuple(Languages(each.source, each.target) for each in manifest.each()),
        is_tagged=manifest.tokenizer != tokenizers.PUBLISHED and any(manifest.template),
        has_placeholders=has_placeholders,
        splits_unknown=manifest.split_unknown,
        ancestry=overlap.ancestry_of(folder),
    )


def find_parent(
    written: str, output: Output, fetch: bool, key: str, experiments: Collection[str]
) -> Parent:
    """Return the parent that the config's `key` names, and that none of `experiments` makes."""
    found = pretrained.locate(written, output, fetch, _files_to_fetch)
    if found.repository:
        name = f"{pretrained.SCHEME}{found.repository}"
        if not found.commit:
            return _pretrained(name, found.path, _USUAL, None)
        return _pretrained_folder(found.path, f"{name}@{found.commit}", found.commit)
    if found.path.is_dir():
        return _in_folder(found.path)
    earlier = Path(output.model(written))  # Of an experiment that the config has lost.
    if "/" not in written and (earlier / layout.MANIFEST).exists():
        return _in_folder(earlier)
    if near := get_close_matches(written, experiments, n=1):
        advice = f"Did you mean the experiment `{near[0]}`?"
    elif found.path.is_file():
        advice = "Name the folder that holds this file."
    else:
        advice = pretrained.HOW_TO_NAME
    raise UserError(f"{key}: `{written}` is neither an experiment nor a folder.\n{advice}")
