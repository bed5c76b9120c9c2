"""The `synthesize` step translates one shard of the monolingual text."""

from itertools import islice
from pathlib import Path

from nmtflow.model import cublas, layout
from nmtflow.model.synthesis import SAMPLED_BLOCK
from nmtflow.model.translator import LINES_AT_ONCE, LineTranslator
from nmtflow.runtime import console
from nmtflow.runtime.files import publish, read_json, read_lines


def _span(lines: int, shard: int, shards: int, multiple: int) -> range:
    """Return the lines of a shard, which is counted from 1. It starts at a `multiple`."""
    blocks = -(-lines // multiple)
    return range(lines)[slice(*(multiple * (blocks * n // shards) for n in (shard - 1, shard)))]


def synthesize(
    text: Path,
    stats_file: Path,
    manifest: Path,
    shard: int,
    shards: int,
    beam: int,
    sample: int,
    seed: int,
    gpus: int,
    trainer: Path,
    threads: int,
    output: Path,
) -> None:
    """Write a translation of each line of the shard. `sample` is 0 for a beam search.

    `trainer` is the folder of the trainer's environment, which may have a GPU's libraries.
    """
    [totals] = read_json(stats_file)["corpora"].values()
    own = _span(totals["kept"], shard, shards, SAMPLED_BLOCK if sample else 1)
    block = SAMPLED_BLOCK if sample else LINES_AT_ONCE
    if gpus:
        cublas.load(trainer)
    # Not the folder's own settings, which another job may be writing just now.
    search = layout.Search(1 if sample else beam, split_sentences=True, copy_through=True)
    folder, device = manifest.parent, "cuda" if gpus else "cpu"
    translator = LineTranslator(folder, layout.read_manifest(folder), search, threads, device)
    remaining = islice(read_lines(text), own.start, own.stop)
    with (
        console.progress("translate", len(own), "lines") as advance,
        publish(output) as draft,
        draft.open("w", encoding="utf-8", newline="\n") as file,
    ):
        for first in own[::block]:
            if sample:
                translator.decoder.sample(sample, [seed, first])
            for line in translator.lines(islice(remaining, block)):
                file.write(f"{line}\n")
                advance(1)
    console.log(f"Translated {len(own):,} lines of {text}, from line {own.start + 1:,}")
