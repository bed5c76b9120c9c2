"""Compares the time and memory of reading one corpus as gzip, as Parquet and as tar.gz.

    python benchmarks/formats.py SOURCE_FILE TARGET_FILE [--pairs 1000000]

It times the whole `concatenate` job on one thread. The formats take turns, and each one's best run
counts. A run on a quarter of the pairs shows whether the memory grows with the corpus.
"""

import argparse
import gzip
import hashlib
import sys
import tarfile
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import measure
import pyarrow as pa
import pyarrow.parquet as pq
from tabulate import tabulate

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.clean import pairs
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.read import decode

CODES = "xx", "en"
FORMATS = {"gzip": ["xx.gz", "en.gz"], "Parquet": ["c.parquet"], "tar.gz": ["c.tar.gz"]}


def write(sides: list[Path], count: int, folder: Path) -> None:
    texts = [list(islice(cycle(decode.text_lines(File(side), None)), count)) for side in sides]
    with tarfile.open(folder / "c.tar.gz", "w:gz", compresslevel=6) as archive:
        for code, text in zip(CODES, texts, strict=True):
            (plain := folder / f"c.{code}").write_text("".join(f"{line}\n" for line in text))
            (folder / f"{code}.gz").write_bytes(gzip.compress(plain.read_bytes(), 6))
            archive.add(plain, plain.name)
    nested = pa.StructArray.from_arrays(list(map(pa.array, texts)), CODES)
    pq.write_table(pa.table({"translation": nested}), folder / "c.parquet", row_group_size=count)


def concatenate(names: list[str], folder: Path) -> measure.Usage:
    corpus = Corpus(name="c", files=[Source(path=Path(name)) for name in names])
    command = [sys.executable, "-m", "nmtflow.runtime.runner", "data.clean.concatenate:concatenate"]
    command += ["--log", "log", "--corpora", corpus.model_dump_json()]
    command += ["--source", CODES[0], "--target", CODES[1], "--output", "out", "--contents", "json"]
    usage = measure.run(command, folder, watch_jobs=True)
    usage.megabytes = usage.jobs["log"].megabytes
    return usage


def digest_of(path: Path) -> tuple[bytes, ...]:
    hashes = {side: hashlib.sha256() for side in pairs.SIDES}
    for batch in pairs.read(path):
        for side, each in hashes.items():
            each.update(lines.to_bytes(batch[side]))
    return tuple(each.digest() for each in hashes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sides", type=Path, nargs=2)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()

    rows = []
    for count, runs in ((given.pairs // 4, 1), (given.pairs, given.runs)):
        with TemporaryDirectory() as scratch:
            write(given.sides, count, folder := Path(scratch))
            found: dict[str, list[measure.Usage]] = {name: [] for name in FORMATS}
            written = set()
            for name in [*FORMATS] * runs:
                found[name].append(concatenate(FORMATS[name], folder))
                written.add(digest_of(folder / "out"))
        if len(written) > 1:
            sys.exit("The formats gave different pairs.")
        best = {name: min(each, key=lambda usage: usage.cpu) for name, each in found.items()}
        rows += [[count, n, u.cpu, u.cpu / best["gzip"].cpu, u.megabytes] for n, u in best.items()]
    print(tabulate(rows, ["pairs", "", "CPU seconds", "against gzip", "MB"], "github", ".2f"))


if __name__ == "__main__":
    main()
