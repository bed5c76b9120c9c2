"""Translates streams and files: standard input, the held-out sets and monolingual text."""

import codecs
import gc
import os
import select
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from nmtflow.config.search import SAMPLED_BLOCK, Search, Terms
from nmtflow.data.encoding import UNDECODABLE, decode
from nmtflow.model import confidence, cublas, layout
from nmtflow.model.archive import ModelArchive
from nmtflow.model.generator import FAULT, FAULTS, fault_of
from nmtflow.model.layout import ScoredSet
from nmtflow.model.translator import (
    LINES_AT_ONCE,
    Candidate,
    LineTranslator,
    Options,
    Sampling,
)
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_json, read_lines, write_json, write_note

Glossaries = dict[str, Terms]
"""The terms of each of several directions, by its ending."""

_BYTES_AT_ONCE = 1 << 20
# Long enough for `cat` to fill a pipe again; too short for anybody to notice.
_PAUSE_SECONDS = 0.002
_MOST_READS_AT_ONCE = 256
_LONGEST_FOR_N_BEST = 100_000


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
    first = next(arrivals, b"")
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


def _fault(line: str, n_best: int | None) -> str | None:
    if UNDECODABLE in line:
        return "is not UTF-8.\nUnpack or convert it first, as in: iconv -f cp1257 -t UTF-8 FILE"
    if n_best and len(line) > _LONGEST_FOR_N_BEST:
        return (
            f"has {len(line):,} characters, and --n-best takes up to {_LONGEST_FOR_N_BEST:,}.\n"
            "Split that line, or leave out --n-best."
        )
    return None


def batches(source: int | Path, n_best: int | None = None) -> Iterator[list[str]]:
    """Yield the lines of a file or a descriptor in lists, as soon as they have come.

    A line that cannot be translated is an error, but the lines before it are yielded first.
    """
    if isinstance(source, Path):
        from nmtflow.data.archives import File, chunks  # Slow to import, for a stream.
    done, arrivals = 0, chunks(File(source)) if isinstance(source, Path) else _arrivals(source)
    for lines in _whole_lines(_text(arrivals)):
        for place, line in enumerate(lines):
            if fault := _fault(line, n_best):
                yield lines[:place]
                raise UserError(f"line {done + place + 1:,} of the input {fault}")
        yield lines
        done += len(lines)


def write_translations(
    translator: LineTranslator,
    blocks: Iterable[list[str]],
    output: BinaryIO,
    before: int = 0,
    n_best: int | None = None,
) -> Iterator[int]:
    """Translate blocks of lines that follow `before` others, and yield the size of each block.

    A block is in the output by the time that its size is yielded.
    """
    for lines in blocks:
        output.write("".join(translator.output(lines, n_best, before)).encode())
        output.flush()
        before += len(lines)
        yield len(lines)


def translate_stream(folder: Path, options: Options, source: int | Path) -> None:
    """Translate what a file or a descriptor gives, and answer each line as it comes."""
    try:
        with open(1, "wb", closefd=False) as output:
            translator = LineTranslator.load(folder, options)
            gc.freeze()  # Starting made many objects and no garbage.
            gc.enable()
            blocks = batches(source, options.n_best)
            sum(write_translations(translator, blocks, output, n_best=options.n_best))
    except OSError as error:
        raise UserError(f"{error}.\nCheck the model's folder, the input and the output.") from None


def _blocks(source: Path, span: range, size: int) -> Iterator[list[str]]:
    remaining = islice(read_lines(source), span.start, span.stop)
    while lines := list(islice(remaining, size)):
        yield lines


def _best(translator: LineTranslator, source: Path, span: range) -> Iterator[Candidate]:
    """Yield the best translation of each of these lines."""
    size = SAMPLED_BLOCK if translator.sampling else LINES_AT_ONCE
    with console.progress(f"translate {source.name}", len(span), "lines") as advance:
        for before, lines in zip(span[::size], _blocks(source, span, size), strict=True):
            translator.seed(before)
            yield from (best for [best] in translator.candidates(lines))
            advance(len(lines))


class _Sets:
    """Translates held-out sets, in any of a model's directions. It loads the weights at once."""

    def __init__(
        self, folder: Path, search: Search, glossaries: Glossaries, threads: int, device: str
    ) -> None:
        self._load = partial(LineTranslator, folder, threads=threads, device=device)
        self._search, self._glossaries = search, glossaries
        self._current: LineTranslator | None = None
        self._turn(layout.read_manifest(folder, verify=False))

    def _turn(self, manifest: layout.Manifest | ScoredSet) -> LineTranslator:
        direction = manifest.source, manifest.target
        if not (self._current and self._current.text.manifest[:2] == direction):
            terms = self._glossaries.get(manifest.ending, self._search.glossary)
            search = self._search._replace(glossary=terms).as_tuples()
            self._current = self._load(search, direction=direction, sharing=self._current)
        return self._current

    def translated(self, scored: ScoredSet, shard: int = 1, shards: int = 1) -> Iterator[Candidate]:
        span = _span(sum(1 for _ in read_lines(scored.source_file)), shard, shards, 1)
        return _best(self._turn(scored), scored.source_file, span)


def translate_shard(
    manifest: Path,
    sets: list[ScoredSet],
    search: Search,
    glossaries: Glossaries,
    shard: int,
    shards: int,
    gpus: int,
    trainer: Path,
    threads: int,
    output: Path,
) -> None:
    """Translate a part of each held-out set, for `translate` to put together."""
    if gpus:
        cublas.load(trainer)
    device = "cuda" if gpus else "cpu"
    model, start = _Sets(manifest.parent, search, glossaries, threads, device), time.process_time()
    found = [list(model.translated(each, shard, shards)) for each in sets]
    # A GPU's time says nothing of the speed on CPUs.
    seconds = None if gpus else time.process_time() - start
    write_json(output, {"format": 1, "sets": found, "cpu_seconds": seconds})


def _with_chrf(translations: list[Candidate], reference: Path) -> list[confidence.Known]:
    from sacrebleu import CHRF  # Slow to import.

    chrf, lines = CHRF().sentence_score, zip(translations, read_lines(reference), strict=False)
    return [(each.signs, each.flags, chrf(each.text, [r]).score / 100) for each, r in lines]


def translate(
    manifest: Path,
    sets: list[ScoredSet],
    search: Search,
    glossaries: Glossaries,
    threads: int,
    shards: list[Path],
) -> None:
    """Translate each held-out set, and record how and how fast.

    A large model has done the translating already, in `shards`.
    """
    folder, archive = manifest.parent, ModelArchive.of(manifest.parent)
    (folder / layout.CONFIDENCE).unlink(missing_ok=True)  # A damaged one would stop the step.
    written = layout.write_search(folder, search, glossaries)
    translations: Iterable[Iterable[Candidate]]
    if done := list(map(read_json, shards)):
        from pydantic import TypeAdapter  # Slow to import, for a stream.

        parts = zip(*(each["sets"] for each in done), strict=True)
        translations = (TypeAdapter(list[Candidate]).validate_python([*chain(*e)]) for e in parts)
    else:
        threads = min(threads, len(os.sched_getaffinity(0)))
        translations = map(_Sets(folder, search, glossaries, threads, "cpu").translated, sets)
    start, faults = time.process_time(), dict[str, Counter[str]]()
    dev = {each: list[Candidate]() for each in sets if each.held_out == "dev"}
    from_each = confidence.MOST_LINES // len(dev)
    for scored, found in zip(sets, translations, strict=True):
        counts = faults[scored.name] = Counter()
        with publish(folder / layout.hypotheses(scored.name)) as draft, draft.open("wb") as file:
            for best in found:
                file.write(f"{best.text}\n".encode())
                if scored in dev and counts.total() < from_each:
                    dev[scored].append(best)
                counts[fault_of(best.flags)] += 1
        archive.keep(layout.hypotheses(scored.name))
    seconds = [time.process_time() - start, *(each["cpu_seconds"] for each in done)]
    notes: dict[str, dict[str, object]] = {}
    if None not in seconds:
        lines = sum(each.total() for each in faults.values())
        notes[layout.SPEED] = {"lines": lines, "cpu_seconds": round(sum(seconds), 3)}
    if layout.read_manifest(folder, verify=False).template.prompt:
        notes[layout.ANSWERS] = {"sets": {s: {k: c[k] for k in FAULTS} for s, c in faults.items()}}
    (folder / layout.SPEED).unlink(missing_ok=True)
    for name, note in notes.items():
        write_json(folder / name, {"format": 1} | note)
    confidence.calibrate(folder, {e.ending: _with_chrf(own, e.reference) for e, own in dev.items()})
    for name in (*written, layout.CONFIDENCE, *notes):
        archive.keep(name)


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
    model_hash: Path,
    direction: list[str] = [],  # noqa: B006 (never changed)
) -> None:
    """Write a translation of each line of the shard. `sample` is 0 for a beam search.

    `trainer` is the folder of the trainer's environment, which may have a GPU's libraries.
    `model_hash` notes which weights translated, so that a plan can tell them from others.
    """
    from nmtflow.data.corpora import content_digest  # Slow to import, for a stream.

    [totals] = read_json(stats_file)["corpora"].values()
    own = _span(totals["kept"], shard, shards, SAMPLED_BLOCK if sample else 1)
    if gpus:
        cublas.load(trainer)
    # Not the folder's own search, which another job may be writing just now. A loop is kept, so
    # that `join_synthetic` can drop its whole pair.
    search = Search(beam=1 if sample else beam, match_case=False, drop_loops=False)
    device, sampling = "cuda" if gpus else "cpu", Sampling(sample, seed) if sample else None
    source, target = direction or (None, None)
    translator = LineTranslator(
        manifest.parent, search, threads, device, sampling, False, (source, target)
    )
    with publish(output) as draft, draft.open("wb") as file:
        for best in _best(translator, text, own):
            fault = translator.text.manifest.template.prompt and fault_of(best.flags)
            file.write(f"{best.text}{FAULT * bool(fault)}{fault}\n".encode())
    console.log(f"Translated {len(own):,} lines of {text}, from line {own.start + 1:,}")
    write_note(model_hash, str(content_digest(manifest.parent / layout.FILES[0])))
