"""The `translate` step translates the held-out sets with a finished model."""

import json
import time
from pathlib import Path

from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.model.translator import Translator
from nmtflow.runtime import console
from nmtflow.runtime.files import publish, read_lines, write_json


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
