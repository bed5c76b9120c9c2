"""Compares the step `synthesize` with bare CTranslate2 on one core, and measures its memory.

Bare CTranslate2 gets the text in subwords, and writes subwords. It sorts and batches them itself,
and has the same beam and precision. The step's time includes tokenizing and detokenizing.
"""

import argparse
import os
import resource
import tempfile
import time
from itertools import islice
from pathlib import Path

import ctranslate2

from nmtflow.model import layout
from nmtflow.model.files import synthesize
from nmtflow.runtime.files import read_lines, write_json
from nmtflow.tokenizers import tokenizer_class


def _ours(given, lines, scratch):
    write_json(stats := scratch / "stats.json", {"corpora": {"text": {"kept": lines}}})
    start, files = time.process_time(), (given.text, stats, given.model / layout.MANIFEST)
    synthesize(*files, 1, 1, given.beam, 0, 0, 0, scratch, 1, scratch / "output")
    return time.process_time() - start


def _bare(given, lines):
    manifest = layout.read_manifest(given.model)
    tokenizer = tokenizer_class(manifest.tokenizer)(given.model, manifest.source)
    encoded = map(tokenizer.encode, islice(read_lines(given.text), lines))
    sources = [manifest.template.source(segment) for line in encoded for segment in line]
    start = time.process_time()
    model = ctranslate2.Translator(
        str(given.model / layout.CTRANSLATE2), compute_type="int8", intra_threads=1
    )
    model.translate_batch(sources, beam_size=given.beam, batch_type="tokens", max_batch_size=1024)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="distinct lines in the model's source language")
    parser.add_argument("--lines", type=int, default=5000)
    parser.add_argument("--beam", type=int, default=4)
    parser.add_argument("--alone", action="store_true", help="only measure the step")
    given = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    lines = sum(1 for _ in islice(read_lines(given.text), given.lines))
    with tempfile.TemporaryDirectory() as scratch:
        ours = _ours(given, lines, Path(scratch))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"synthesize: {lines:,} lines, {lines / ours:.0f} a second, at most {peak} MB")
    if not given.alone:
        bare = _bare(given, lines)
        print(
            f"CTranslate2: {lines / bare:.0f} a second. synthesize has {bare / ours:.0%} of that."
        )


if __name__ == "__main__":
    main()
