"""Finds what a model folder from elsewhere has learnt from, by its index or else in its project."""

from contextlib import suppress
from pathlib import Path

from nmtflow.data.ancestry import Ancestry, TrainingText, about_index
from nmtflow.model import layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, sha256
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE
from nmtflow.tokenizers import CLASSES


def indexed(folder: Path) -> Ancestry | None:
    """Return the ancestry in a folder's index, if it has one that is of these weights."""
    about = about_index(index := folder / layout.SEEN)
    if not about or about["model"] != sha256(folder / layout.MANIFEST):
        return None
    return Ancestry(indexes=((folder.resolve().name, index),), unknown=about["unknown"])


def _in_its_project(folder: Path) -> Ancestry:
    """Return the subwords that a model was trained on. They say nothing of its own ancestors."""
    output, name = Output.around(folder), folder.name
    source, target, _, _ = read_json(output.training(name).corpus_index)["texts"]  # One direction.
    text = TrainingText(
        model=name,
        files=(output.data_file(Path(source["path"])), output.data_file(Path(target["path"]))),
        size=source["stamp"][0] + target["stamp"][0],
        join=f"tokenizers.{CLASSES[layout.read_manifest(folder, verify=False).tokenizer]}.join",
    )
    parent = read_json(folder / layout.TRAINING).get("parent")
    unknown = [parent["name"].partition("@")[0]] if parent else []
    unknown += [f"any teacher of {name}"] * Path(output.synthetic("").pairs).parent.exists()
    return Ancestry(texts=(text,), unknown=tuple(unknown))


def ancestry_of(folder: Path) -> Ancestry:
    with suppress(UserError, *DAMAGE):
        found = indexed(folder) or _in_its_project(folder.resolve())
        if all(text.is_there for text in found.texts):
            return found
    return Ancestry(unknown=(folder.resolve().name,))
