"""This module finds the lines of a held-out set that a training has seen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nmtflow.corpus import pairs
from nmtflow.corpus.clean import LeakDetector
from nmtflow.corpus.find import Corpus, Source
from nmtflow.corpus.held_out import read_own
from nmtflow.corpus.lines import Mask
from nmtflow.corpus.names import Languages
from nmtflow.corpus.pairs import Pairs
from nmtflow.corpus.read import readers
from nmtflow.paths import references


def _leaks(sets: Sequence[Pairs], batch: Pairs, every_line: bool) -> Mask:
    detector = LeakDetector(list(sets), np.unique(batch["corpus"]).tolist() if every_line else ())
    return detector.among(batch) | detector.among_made(batch)


def shared_lines(
    sets: Mapping[str, Sequence[Pairs]], train: list[Path], languages: Languages, every_line: bool
) -> dict[str, int]:
    """Count the lines of each set for which `split` would drop a pair of these two files.

    A set has its pairs with each of its references. With `every_line`, a short line counts too, as
    it does in a corpus that a model has made.
    """
    seen = {name: np.zeros(len(each[0]), bool) for name, each in sets.items()}
    detector = LeakDetector([each for own in sets.values() for each in own], [0] * every_line)
    [reading] = readers([Corpus(name="train", files=[Source(path=p) for p in train])], languages)
    for block in reading.blocks(languages, training=True) if train[0].stat().st_size else ():
        batch = pairs.of_block(0, block)
        if len(hits := batch.filter(detector.among(batch) | detector.among_made(batch))):
            for name, versions in sets.items():
                for each in versions:
                    seen[name] |= _leaks([hits], each, every_line)
    return {name: int(each.sum()) for name, each in seen.items()}


def shared_with_split(sets: Sequence[Path], train: Path, languages: Languages) -> dict[str, int]:
    """Return `shared_lines` for text that has been written. Each path lacks only its language."""
    texts = {}
    for prefix in sets:
        source, target = (Path(f"{prefix}.{code}") for code in languages)
        files = [Source(path=path) for path in (source, *references(target))]
        texts[prefix.name] = read_own([Corpus(name=prefix.name, files=files)], languages).references
    return shared_lines(texts, [Path(f"{train}.{code}") for code in languages], languages, False)
