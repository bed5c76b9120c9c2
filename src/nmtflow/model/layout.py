"""The files of a model folder. Users store these folders, so a change here needs a new format."""

import math
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from nmtflow import tokenizers
from nmtflow.model import layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, sha256, write_json
from nmtflow.runtime.paths import Output

WEIGHTS = "model.pt"
HUGGINGFACE = "huggingface"
"""The folder that a published model has in place of `WEIGHTS`. Translating needs neither."""
CTRANSLATE2 = "ctranslate2"
VOCABULARY = f"{CTRANSLATE2}/shared_vocabulary.json"
MANIFEST = "model.json"
TRAINING = "training.json"
"""How the model was trained. Translating does not need it."""
SEARCH = "search.json"
"""Written by `translate`, not `export`, so that another beam needs no new model."""
SCORES = "scores.json"
COMET_SCORES = "comet.json"
"""COMET's score of each line of each set."""
CARD = "README.md"
SYSTEM = "system.json"
"""What the folder of an outside system has in place of a model: its sets and any warnings."""
SPEED = "speed.json"
"""How fast `translate` was."""

FILES = (f"{CTRANSLATE2}/model.bin", f"{CTRANSLATE2}/config.json", VOCABULARY, MANIFEST)
"""What every model folder has, beside the files of its tokenizer. The manifest is written last."""

PADDING = "averyunlikelytoken"
"""OpenNMT rounds its vocabulary up with subwords that start so."""
MOST_POSITIONS = 500
"""The longest sentence of a published model, in subwords. Marian has 512 positions."""

# CTranslate2 stores these beside the parameters: the scales of 8-bit rows, and fixed sinusoids.
_NOT_LEARNT = (b"_scale\0", b"/encodings\0")


def hypotheses(held_out: str) -> str:
    """Return the name of the file that holds the translation of a held-out set."""
    return f"{held_out}.hyp"


def files_to_translate(tokenizer: str) -> list[str]:
    """Return the files without which a model with this tokenizer cannot translate."""
    return [*sorted(tokenizers.tokenizer_class(tokenizer).FILES), *FILES]


def patterns() -> list[str]:
    """Return glob patterns that match every file that nmtflow may put in a model folder."""
    own = (each for name in tokenizers.CLASSES for each in tokenizers.tokenizer_class(name).FILES)
    return [
        WEIGHTS,
        f"{HUGGINGFACE}/*",
        *FILES,
        *own,
        SEARCH,
        TRAINING,
        SCORES,
        COMET_SCORES,
        CARD,
        SPEED,
        hypotheses("*"),
    ]


class Template(NamedTuple):
    """The tokens that a published model expects around a sentence, such as language codes."""

    before_source: Sequence[str] = ()
    after_source: Sequence[str] = ()
    before_target: Sequence[str] = ()
    """The token from which the decoder starts, and then those that it is made to write."""

    def source(self, subwords: Sequence[str]) -> list[str]:
        return [*self.before_source, *subwords, *self.after_source]

    @property
    def forced(self) -> list[str]:
        return list(self.before_target[1:])


class Manifest(NamedTuple):
    """The content of `model.json`.

    Format 2 adds `tokenizer` and `template`. A model with the default tokenizer is written in
    format 1, so that the first release can still load it. The field `sha256` has the checksum of
    each other file. The first release did not write it, and ignores it.
    """

    source: str
    target: str
    tokenizer: str
    split_unknown: bool = False
    template: Template = Template()

    def write(self, folder: Path) -> None:
        """Write the manifest of the files that are in `folder`."""
        version = 1 if self.tokenizer == tokenizers.DEFAULT else 2
        fields: dict[str, Any] = self._asdict() | {"template": self.template._asdict()}
        if not any(self.template):
            del fields["template"]
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        checksums = {str(file.relative_to(folder)): sha256(file) for file in files}
        write_json(folder / MANIFEST, {"format": version, **fields, "sha256": checksums})


def read_manifest(folder: Path, verify: bool = True) -> Manifest:
    """Raise a `UserError` unless `folder` is a whole model that this release can read.

    With `verify`, the files that translating needs must also match their checksums.
    """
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
        template = Template(**found.get("template", {}))
        manifest = Manifest(source, target, tokenizer, found.get("split_unknown") is True, template)
        checksums = dict(found.get("sha256", {}))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged. Copy the model again.") from None
    needed = files_to_translate(manifest.tokenizer)
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the whole folder.")
    for name in (name for name in needed if verify and name in checksums):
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


def _numbers(file: BinaryIO, kinds: str) -> tuple[int, ...]:
    return struct.unpack(f"<{kinds}", file.read(struct.calcsize(f"<{kinds}")))


def parameters(folder: Path) -> int:
    """Return the size of the arrays in CTranslate2's file, which stores a tied matrix once."""
    total = 0
    with (folder / layout.CTRANSLATE2 / "model.bin").open("rb") as file:
        file.seek(_numbers(file, "IH")[1], os.SEEK_CUR)  # Its version, and the name of its kind.
        for _ in range(_numbers(file, "II")[1]):
            name = file.read(*_numbers(file, "H"))
            shape = _numbers(file, "I" * _numbers(file, "B")[0])
            file.seek(_numbers(file, "BI")[1], os.SEEK_CUR)
            total += math.prod(shape) if shape and not name.endswith(_NOT_LEARNT) else 0
    return total
