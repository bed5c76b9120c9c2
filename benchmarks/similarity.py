"""Mismatches a fifth of a corpus, and compares `min_similarity` with sentence-transformers.

Both run on one core. The peer's Python needs the package sentence-transformers.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from nmtflow.config.corpus import Clean
from nmtflow.data import lines
from nmtflow.data.block import Block, DropReason
from nmtflow.data.clean import pairs, scores
from nmtflow.data.clean.filters import Cleaner
from nmtflow.data.names import Languages
from nmtflow.model.similarity import SentenceEncoder, similarities
from nmtflow.runtime.files import read_lines

_PEER = """
import json, sys, time, torch
from sentence_transformers import SentenceTransformer
torch.set_num_threads(1)
model, sides = SentenceTransformer(sys.argv[1], device="cpu"), json.load(sys.stdin)
start = time.process_time()
source, target = (model.encode(side, normalize_embeddings=True) for side in sides)
print(json.dumps([time.process_time() - start, (source * target).sum(1).tolist()]))
"""


def _dropped(sides, found, threshold, scratch):
    batch = pairs.of_block(0, Block.of_lines(1, *map(lines.from_strings, sides)))
    scores.write(stored := scratch / "scores.npz", [(scores.keys_of(batch), found)])
    clean = Clean(min_similarity=threshold, drop_copies=False)
    cleaner = Cleaner(clean, Languages("a", "b"), scores.PairScores([stored]))
    return cleaner.drop_reasons(batch) == DropReason.DISSIMILAR


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a sentence encoder")
    parser.add_argument("sides", type=Path, nargs=2)
    parser.add_argument("--peer", help="a Python that has sentence-transformers")
    parser.add_argument("--pairs", type=int, default=2000)
    given, draw = parser.parse_args(), random.Random(1)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    every = list(zip(*map(read_lines, given.sides), strict=True))
    sources, targets = map(
        list, zip(*draw.sample(every, min(given.pairs, len(every))), strict=True)
    )
    fifth = len(targets) // 5
    targets[:fifth] = [*targets[1:fifth], targets[0]]
    with tempfile.TemporaryDirectory() as scratch:
        encoder, start = SentenceEncoder(given.model, Path(scratch)), time.process_time()
        found = similarities(encoder, sources, targets)
        seconds = time.process_time() - start
        for threshold in (0.4, 0.5, 0.6, 0.75):
            dropped = _dropped([sources, targets], found, threshold, Path(scratch))
            wrong, kept = dropped[:fifth].mean(), 1 - dropped[fifth:].mean()
            print(
                f"At {threshold}: drops {wrong:.1%} of the mismatched, keeps {kept:.1%} of the rest"
            )
    print(f"nmtflow scores {len(sources) / seconds:.1f} pairs a second.")
    if given.peer:
        words, text = [given.peer, "-c", _PEER, given.model], json.dumps([sources, targets])
        theirs, expected = json.loads(subprocess.check_output(words, input=text, text=True))
        print(
            f"sentence-transformers scores {len(sources) / theirs:.1f}, so nmtflow is "
            f"{theirs / seconds:.2f} times as fast. Their scores differ by "
            f"{np.abs(found - expected).mean():.3f} on average."
        )


if __name__ == "__main__":
    main()
