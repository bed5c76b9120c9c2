"""The files of a model folder. Users store these folders, so a change here needs a new format."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nmtflow import tokenizers
from nmtflow.errors import UserError
from nmtflow.paths import Output
from nmtflow.runtime.files import read_json, sha256, write_json

WEIGHTS = "model.pt"
CTRANSLATE2 = "ctranslate2"
VOCABULARY = f"{CTRANSLATE2}/shared_vocabulary.json"
MANIFEST = "model.json"
TRAINING = "training.json"
"""How the model was trained. Translating does not need it."""
SEARCH = "search.json"
"""Written by `translate`, not `export`, so that another beam needs no new model."""
SCORES = "scores.json"

FILES = (WEIGHTS, f"{CTRANSLATE2}/model.bin", f"{CTRANSLATE2}/config.json", VOCABULARY, MANIFEST)
"""What every model folder has, beside the files of its tokenizer. The manifest is written last."""


def hypotheses(held_out: str) -> str:
    """Return the name of the file that holds the translation of a held-out set."""
    return f"{held_out}.hyp"


def files_in_common(names: Iterable[str]) -> list[str]:
    """Return the files that `export` writes with every one of these tokenizers."""
    own = [set(tokenizers.tokenizer_class(name).FILES) for name in names]
    return [*sorted(set.intersection(*own)), *FILES]


def patterns() -> list[str]:
    """Return glob patterns that match every file that nmtflow may put in a model folder."""
    own = (each for name in tokenizers.CLASSES for each in tokenizers.tokenizer_class(name).FILES)
    return [*FILES, *own, SEARCH, TRAINING, SCORES, hypotheses("*")]


class Manifest(NamedTuple):
    """The content of `model.json`.

    Format 2 adds `tokenizer`. A model with the default tokenizer is written in format 1, so that
    the first release can still load it. The field `sha256` has the checksum of each other file. The
    first release did not write it, and ignores it.
    """

    source: str
    target: str
    tokenizer: str
    split_unknown: bool = False

    def write(self, folder: Path) -> None:
        version = 1 if self.tokenizer == tokenizers.DEFAULT else 2
        names = (name for name in files_in_common([self.tokenizer]) if name != MANIFEST)
        checksums = {name: sha256(folder / name) for name in names}
        write_json(folder / MANIFEST, {"format": version, **self._asdict(), "sha256": checksums})


def read_manifest(folder: Path) -> Manifest:
    """Raise a `UserError` unless `folder` is a whole model that this release can read."""
    if not (folder / MANIFEST).is_file():
        advice = "Name one such as results/models/baseline."
        kept = Output.around(folder).training(folder.name).kept_model
        if (kept / MANIFEST).is_file():
            advice = f"It is to be made anew. Until then, the earlier one is in {kept}."
        raise UserError(f"{folder} is not a model folder: it has no {MANIFEST}.\n{advice}")
    try:
        found = {"tokenizer": tokenizers.DEFAULT} | read_json(folder / MANIFEST)
        if found["format"] not in (1, 2) or found["tokenizer"] not in tokenizers.CLASSES:
            raise UserError(f"{folder} was made by a later nmtflow. Upgrade to use it.")
        source, target, tokenizer = (str(found[field]) for field in Manifest._fields[:3])
        manifest = Manifest(source, target, tokenizer, found.get("split_unknown") is True)
        checksums = dict(found.get("sha256", {}))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged. Copy the model again.") from None
    needed = [name for name in files_in_common([manifest.tokenizer]) if name != WEIGHTS]
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the whole folder.")
    for name in (name for name in needed if name in checksums):
        if sha256(folder / name) != checksums[name]:
            raise UserError(
                f"{folder / name} is damaged: it does not match its checksum in {MANIFEST}.\n"
                "Copy the model again. In its own project, run: snakemake --forcerun export"
            )
    return manifest


class Search(NamedTuple):
    """The content of `search.json`: the `translate` keys that made the folder's `.hyp` files.

    The first release wrote only `beam`, and ignores the others.
    """

    beam: int = 4
    length_penalty: float = 1
    split_sentences: bool = False
    copy_through: bool = False
    match_case: bool = False
    drop_loops: bool = False

    def write(self, folder: Path) -> None:
        write_json(folder / SEARCH, {"format": 1, **self._asdict()})


def read_search(folder: Path) -> Search:
    """Return how the model was scored, or the first release's way if it has not been."""
    if not (folder / SEARCH).exists():
        return Search()
    with suppress(ValueError, AttributeError):
        found = {k: v for k, v in read_json(folder / SEARCH).items() if k in Search._fields}
        is_sound = all(isinstance(value, int | float) for value in found.values())
        if is_sound and isinstance(found.get("beam"), int) and found["beam"] > 0:
            return Search(**found)
    raise UserError(f"{folder / SEARCH} is damaged. Copy the model again.")
