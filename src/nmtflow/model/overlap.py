"""Finds the held-out sentences that a parent was trained on."""

import html
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nmtflow.data.words import count_words
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.runtime.paths import Output

# As in `data.clean.filters`: a shorter sentence is in many corpora by chance.
_MOST_SHARED_WORDS = 3


def training_text(model: Path, trained_as: str) -> list[Path]:
    """Return both sides of what a model was trained on, if it still lies in its own project."""
    output = Output.around(model.resolve())
    with suppress(OSError, KeyError, ValueError):
        texts = read_json(output.training(trained_as).corpus_index)["texts"][:2]
        paths = [output.data_file(Path(each["path"])) for each in texts]
        if [path.stat().st_size for path in paths] == [each["stamp"][0] for each in texts]:
            return paths
    return []


def letters(text: str) -> str:
    """Return what is left of a sentence whether or not it has been tokenized and truecased."""
    return "".join(filter(str.isalnum, html.unescape(text).casefold()))


def seen(
    held_out: dict[str, list[Path]], trained_on: list[Path], join: Callable[[list[str]], str]
) -> dict[str, int]:
    """Count, for each set, the pairs that share a sentence with text that is in subwords."""
    places: dict[str, set[tuple[str, int]]] = {}
    for name, sides in held_out.items():
        for number, line in (each for side in sides for each in enumerate(read_lines(side))):
            if count_words(line) > _MOST_SHARED_WORDS and (own := letters(line)):
                places.setdefault(own, set()).add((name, number))
    found: set[tuple[str, int]] = set()
    for line in (line for side in trained_on for line in read_lines(side)):
        found.update(places.get(letters(join(line.split(" "))), ()))
    return {name: sum(each == name for each, _ in found) for name in held_out}
