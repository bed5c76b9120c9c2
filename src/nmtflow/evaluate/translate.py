"""The `translate` step translates the held-out sets with a finished model."""

from pathlib import Path

from nmtflow import console
from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.model.translator import Translator
from nmtflow.runtime.files import publish, read_lines, write_json


def translate(
    manifest: Path, sources: list[Path], beam: int, threads: int, hypotheses: list[Path]
) -> None:
    """Translate each source file into its hypothesis file, and record the beam that was used."""
    translator = Translator(manifest.parent, beam=beam, threads=threads)
    for source, hypothesis in zip(sources, hypotheses, strict=True):
        total = sum(1 for _ in read_lines(source))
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
    write_json(manifest.with_name(layout.SEARCH), layout.search(beam))
    ModelArchive.of(manifest.parent).keep(layout.SEARCH)
