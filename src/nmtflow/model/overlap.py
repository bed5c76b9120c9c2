"""Finds the held-out sentences that a parent was trained on."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nmtflow.data.words import is_distinctive, letters
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.runtime.paths import Output


def training_text(model: Path, trained_as: str) -> list[Path]:
    """Return both sides of what a model was trained on, if it still lies in its own project."""
    output = Output.around(model.resolve())
    with suppress(OSError, KeyError, ValueError):
        texts = read_json(output.training(trained_as).corpus_index)["texts"][:2]
        paths = [output.data_file(Path(each["path"])) for each in texts]
        if [path.stat().st_size for path in paths] == [each["stamp"][0] for each in texts]:
            return paths
    return []


def seen(
    held_out: dict[str, list[Path]], trained_on: list[Path], join: Callable[[list[str]], str]
) -> dict[str, int]:
    """Count, for each set, the pairs that share a sentence with text that is in subwords."""
    places: dict[str, set[tuple[str, int]]] = {}
    for name, sides in held_out.items():
        for number, line in (each for side in sides for each in enumerate(read_lines(side))):
            if is_distinctive(line):
                places.setdefault(letters(line), set()).add((name, number))
    found: set[tuple[str, int]] = set()
    for line in (line for side in trained_on for line in read_lines(side)):
        found.update(places.get(letters(join(line.split(" "))), ()))
    return {name: sum(each == name for each, _ in found) for name in held_out}
