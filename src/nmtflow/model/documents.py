"""Translates a document, or a folder of them, by way of its segments as lines."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from nmtflow.data import documents
from nmtflow.data.archives import packed
from nmtflow.data.documents import Document
from nmtflow.data.names import Languages
from nmtflow.model.layout import Manifest
from nmtflow.model.translator import LineTranslator, Options
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError, together

_LARGEST_TEXT_BYTES = 5 << 20  # A larger `.txt` is a corpus, and is streamed line for line.


def _languages(manifest: Manifest) -> Languages:
    return Languages(manifest.source, manifest.target)


def is_document(path: Path, output: Path | None, model: Manifest, wants_records: bool) -> bool:
    """Return whether the input is translated as a document. Refuse what would be destroyed."""
    languages = _languages(model)
    kind = None if path.is_dir() else documents.kind_of(path, languages)
    if kind is documents.TEXT and (wants_records or path.stat().st_size > _LARGEST_TEXT_BYTES):
        kind = None
    if (kind or path.is_dir()) and wants_records:
        raise UserError(f"{path} keeps its format.\nLeave out --n-best and --format.")
    if path.is_dir() and not output:
        raise UserError(f"{path} is a folder.\nName another folder with --output.")
    if kind and output:
        is_other = documents.kind_by_name(output) not in (None, kind)
        is_renamed = documents.suffix_of(output) != documents.suffix_of(path)
        if is_renamed and (is_other or documents.is_unwritten(output, languages)):
            raise UserError(
                f"{path} is {kind.name}, and its translation keeps that format.\n"
                f"End the name of {output} in .{kind.suffixes[0]}"
            )
    return bool(kind or path.is_dir())


def files_of(path: Path) -> dict[Path, Path]:
    """Return a file, or each file of a folder, by its path from there."""
    found = documents.files_in(path) if path.is_dir() else [path]
    return {each.relative_to(path): each for each in found}


def _read(file: Path, whole: Path, languages: Languages) -> Document | None:
    kind = documents.kind_of(file, languages) if file == whole else documents.kind_by_name(file)
    return documents.read(file, kind, languages) if kind else None


def segments(path: Path, model: Manifest) -> Iterator[list[str]]:
    """Yield the segments of each document. Raise one error for all that cannot be read."""
    languages, faults, others = _languages(model), list[UserError](), list[str]()
    for name, file in (files := files_of(path)).items():
        try:
            if document := _read(file, path, languages):
                yield [segment.text for segment in document.segments]
            else:
                others.append(str(name))
        except UserError as fault:
            faults.append(fault)
    if len(others) == len(files):
        faults.append(UserError(f"{path} has no documents.\n{documents.WHICH}."))
    if faults:
        raise together(faults)
    if others:
        console.warn(f"these files are copied, and not translated: {console.some_of(others)}.")


def _fill(document: Document, translated: Iterator[tuple[str, str]]) -> bytes:
    for segment in document.segments:
        source, record = next(translated, ("", ""))
        if source != segment.text:
            raise UserError(
                "this translation was begun by a release that cut documents differently.\n"
                "Delete the folder that ends in .nmtflow, and start again."
            )
        result = json.loads(record)
        segment.translation, segment.flags = result["translation"], result["flags"]
    return document.write()


def write(path: Path, model: Manifest, translated: Iterable[tuple[str, str]], output: Path) -> None:
    """Write the translation of `path`, given each segment with its line of `--format jsonl`."""
    languages, remaining = _languages(model), iter(translated)
    for name, file in files_of(path).items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        if document := _read(file, path, languages):
            with packed(output / name) as stream:
                stream.write(_fill(document, remaining))
        else:
            shutil.copyfile(file, output / name)


def translate(path: Path, model: Path, options: Options) -> bytes:
    document = _read(path, path, _languages(options.manifest(model)))
    assert document
    sources = [segment.text for segment in document.segments]
    records = LineTranslator.load(model, options).output(sources, None, 0)
    return _fill(document, zip(sources, records, strict=True))
