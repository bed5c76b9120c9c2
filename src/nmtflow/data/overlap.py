"""This module finds the lines of a held-out set that a training has seen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nmtflow.data import pairs
from nmtflow.data.clean import LeakDetector
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.held_out import read_own
from nmtflow.data.lines import Mask
from nmtflow.data.names import Languages
from nmtflow.data.pairs import Pairs
from nmtflow.data.read.corpus import readers
from nmtflow.data.split import ORIGIN
from nmtflow.data.stats import Contents
from nmtflow.runtime.paths import DataFolder, references


def made_lines(data: DataFolder) -> Mask:
    """Return a mask of the lines of a split's training text that a model made."""
    made = Contents.model_validate_json(Path(data.contents).read_bytes()).made
    return np.isin(np.fromfile(data.origins, ORIGIN), made)


def shared_lines(
    sets: Mapping[str, Sequence[Pairs]],
    train: list[Path],
    languages: Languages,
    made: Mask | None = None,
) -> dict[str, int]:
    """Count the lines of each set for which `split` would drop a pair of these two files.

    A set has its pairs with each of its references. In `made` lines, a short one counts too.
    """
    seen = {name: np.zeros(len(each[0]), bool) for name, each in sets.items()}
    detector = LeakDetector([each for own in sets.values() for each in own], [0])
    [reading] = readers([Corpus(name="train", files=[Source(path=p) for p in train])], languages)
    for block in reading.blocks(languages, training=True) if train[0].stat().st_size else ():
        batch = pairs.of_block(0, block)
        is_made = np.zeros(len(batch), bool) if made is None else made[block.line - 1]
        hits = [
            batch.filter(detector.among(batch)),
            batch.filter(detector.among_made(batch) & is_made),
        ]
        if any(map(len, hits)):
            long, short = LeakDetector(hits[:1]), LeakDetector(hits[1:], [0])
            for name, versions in sets.items():
                for each in versions:
                    seen[name] |= long.among(each) | short.shares_a_line(each)
    return {name: int(each.sum()) for name, each in seen.items()}


def shared_with_split(sets: Sequence[Path], train: Path, languages: Languages) -> dict[str, int]:
    """Return `shared_lines` for text that has been written. Each path lacks only its language."""
    texts = {}
    for prefix in sets:
        source, target = (Path(f"{prefix}.{code}") for code in languages)
        files = [Source(path=path) for path in (source, *references(target))]
        texts[prefix.name] = read_own([Corpus(name=prefix.name, files=files)], languages).references
    return shared_lines(texts, [Path(f"{train}.{code}") for code in languages], languages)
