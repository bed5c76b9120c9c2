"""Translates streams and files: standard input, the held-out sets and monolingual text."""

import codecs
import gc
import json
import os
import select
import time
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from nmtflow.config.search import SAMPLED_BLOCK
from nmtflow.data.encoding import UNDECODABLE, decode
from nmtflow.model import cublas, layout
from nmtflow.model.archive import ModelArchive
from nmtflow.model.translator import LINES_AT_ONCE, LineTranslator, Options, Translator
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_json, read_lines, write_json

_BYTES_AT_ONCE = 1 << 20
# Long enough for `cat` to fill a pipe again; too short for anybody to notice.
_PAUSE_SECONDS = 0.002
_MOST_READS_AT_ONCE = 256


def _arrivals(descriptor: int) -> Iterator[bytes]:
    """Yield the bytes that have come so far: much of a file, or a line from a waiting program."""
    gathered, reads = bytearray(), 0
    while True:
        ready = select.select([descriptor], [], [], _PAUSE_SECONDS if gathered else None)[0]
        if not ready or len(gathered) >= _BYTES_AT_ONCE or reads >= _MOST_READS_AT_ONCE:
            yield bytes(gathered)
            gathered, reads = bytearray(), 0
        elif data := os.read(descriptor, _BYTES_AT_ONCE):
            gathered += data
            reads += 1
        else:
            yield bytes(gathered)
            return


def _text(arrivals: Iterator[bytes]) -> Iterator[str]:
    """Return the input as text: UTF-8, or UTF-16 if it has a byte-order mark."""
    first = next(arrivals)
    # webencodings waits for three bytes to look for a byte-order mark, which would hold back a
    # first line such as "a". No mark starts with ASCII, so such input is marked as UTF-8 here.
    return decode(chain([codecs.BOM_UTF8 + first if first.isascii() else first], arrivals))


def _whole_lines(texts: Iterator[str]) -> Iterator[list[str]]:
    """Yield the lines that each text completes. As in a corpus, CR ends lines only without LF."""
    unfinished: list[str] = []
    separator = "\r"
    for text in texts:
        if "\n" in text:
            *lines, text = "".join([*unfinished, text]).split("\n")
            unfinished, separator = [], "\n"
            yield lines
        unfinished.append(text)
    if rest := "".join(unfinished):
        yield rest.removesuffix(separator).split(separator)


def batches(descriptor: int) -> Iterator[list[str]]:
    """Yield the lines of the input in lists, as soon as they have come.

    A line that cannot be decoded is an error, but the lines before it are yielded first.
    """
    done = 0
    for lines in _whole_lines(_text(_arrivals(descriptor))):
        for place, line in enumerate(lines):
            if UNDECODABLE in line:
                yield lines[:place]
                raise UserError(
                    f"line {done + place + 1:,} of the input is not UTF-8.\n"
                    "Unpack or convert it first, as in: iconv -f cp1257 -t UTF-8 FILE"
                )
        yield lines
        done += len(lines)


def translate_stream(folder: Path, options: Options, source: int) -> None:
    """Translate what the descriptor `source` gives, and answer each line as it comes."""
    try:
        with open(1, "w", encoding="utf-8", newline="\n", closefd=False) as output:
            translator, done = LineTranslator.load(folder, options), 0
            gc.freeze()  # Starting made many objects and no garbage.
            gc.enable()
            for lines in batches(source):
                output.writelines(translator.output(lines, options.n_best, done))
                output.flush()
                done += len(lines)
    except OSError as error:
        raise UserError(f"{error}.\nCheck the model's folder, the input and the output.") from None


def translate(
    manifest: Path,
    sources: list[Path],
    beam: int,
    threads: int,
    hypotheses: list[Path],
    settings: str = "{}",
) -> None:
    """Translate each source file into its hypothesis file, and record how and how fast.

    `settings` is JSON, with the other `translate` keys.
    """
    layout.Search(beam, **json.loads(settings)).write(manifest.parent)
    translator = Translator(manifest.parent, threads=threads)
    lines, start = 0, time.process_time()
    for source, hypothesis in zip(sources, hypotheses, strict=True):
        lines += (total := sum(1 for _ in read_lines(source)))
        with (
            console.progress(f"translate {source.name}", total, "lines") as advance,
            publish(hypothesis) as draft,
            draft.open("w", encoding="utf-8", newline="\n") as file,
        ):
            for line in translator.translate(read_lines(source)):
                file.write(f"{line}\n")
                advance(1)
        ModelArchive.of(hypothesis.parent).keep(hypothesis.name)
        console.log(f"Translated {total:,} lines of {source} into {hypothesis}")
    speed = {"format": 1, "lines": lines, "cpu_seconds": round(time.process_time() - start, 3)}
    write_json(manifest.parent / layout.SPEED, speed)
    for name in (layout.SEARCH, layout.SPEED):
        ModelArchive.of(manifest.parent).keep(name)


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
