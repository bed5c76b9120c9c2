"""Prepares a published model for a trial. Only the environment of that backend can import this."""

import json
from pathlib import Path
from typing import Any

from nmtflow.runtime.files import write_text
from nmtflow.runtime.paths import SubwordFolder
from nmtflow.train.backends.huggingface.tokenizer import adapt
from nmtflow.train.finetuning.adapted import Child
from nmtflow.train.parent import checksum


def prepare(parent: Path, about: str, folder: SubwordFolder) -> tuple[list[str], dict[str, Any]]:
    """Put a published model's tokenizer in the folder. Return its subwords and the option `parent`.

    `about` is JSON, with the child's `languages`, `prefix` and `task`.
    """
    said = json.loads(about)
    write_text(text := Path(folder.root, "text"), "")
    child = Child(said["languages"], [text, text], False, said["prefix"], said["task"])
    adapted = adapt(parent, child, Path(folder.root))
    # With no weights named, the trainer does not read gigabytes to see whether they have changed.
    described = adapted.about | {"name": parent.name, "sha256": checksum([])}
    subwords = [each for each in adapted.vocabulary if each.isalpha()]
    return subwords, {"folder": str(parent), "weights": [], "about": described}
