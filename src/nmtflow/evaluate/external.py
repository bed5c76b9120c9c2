"""The `read_system` step reads translations that were made elsewhere, line for line."""

from collections.abc import Sequence
from pathlib import Path

from sacrebleu import CHRF

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.corpora import Corpus, as_submitted
from nmtflow.data.names import Languages
from nmtflow.data.read.corpus import CorpusReader, FaultCounter, normalize_block
from nmtflow.data.read.formats import read_files
from nmtflow.data.repair import Mender
from nmtflow.data.words import letters
from nmtflow.model.layout import ScoredSet, hypotheses
from nmtflow.runtime import console, paths
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_lines, write_json, write_text

_LINES_COMPARED, _FEWEST_COMPARED = 200, 20
_LEAST_GAIN = 1.15  # Of chrF against the right references, over that against the next line's.
_THE_SAME, _NEARLY_THE_SAME = 0.99, 0.9  # Shares of the lines.


def translations(corpus: Corpus, languages: Languages, held_out: str, count: int) -> list[str]:
    """Return the normalised lines of a file. Refuse it unless they are as many as the set has."""
    reading = CorpusReader(corpus.name, [File(corpus.files[0].path)] * 2, corpus)
    faults, found = FaultCounter(reading), []
    blocks = read_files(reading.files, corpus, languages, threads=1)
    if corpus.repair:  # Otherwise a system is scored on what it wrote.
        blocks = Mender(corpus, languages, False, reading.mends).mended(blocks)
    for block in blocks:
        faults.add(normalized := normalize_block(block, training=False))
        found += lines.to_strings(normalized.block.target)
    faults.check(0)
    if len(found) < count or any(found[count:]):
        raise UserError(
            f"{corpus.files[0].path} has {len(found):,} lines, but the set `{held_out}` has "
            f"{count:,}.\nIt needs one translation on each line, in the order of the set's source."
        )
    return found[:count]


def _share_alike(found: Sequence[str], texts: Sequence[str]) -> float:
    """Return the share of lines that are equal, however they are cased, tokenized or quoted."""
    ours, theirs = (map(letters, each) for each in (found, texts))
    return sum(map(str.__eq__, ours, theirs)) / max(1, len(found))


def doubts(
    corpus: Corpus, found: Sequence[str], sources: Sequence[str], *every_reference: Sequence[str]
) -> list[str]:
    """Return a warning if a file seems to be the wrong one. Refuse it if it is a reference."""
    path, step = corpus.files[0].path, max(1, len(found) // _LINES_COMPARED)
    references = every_reference[0]
    like_a_reference = max(_share_alike(found, each) for each in every_reference)
    if like_a_reference >= _THE_SAME:
        raise UserError(
            f"{path} is the reference of its set, so its score would say nothing.\n"
            "In `systems`, name the file with that system's own translations."
        )
    shares = {"source": _share_alike(found, sources), "reference": like_a_reference}
    if what := next((name for name, share in shares.items() if share > _NEARLY_THE_SAME), None):
        return [f"{path} is nearly the same as the {what} of its set. Check `systems`."]
    sample, right, wrong = found[:-1:step], references[:-1:step], references[1::step]
    if len(sample) < _FEWEST_COMPARED:
        return []
    scores = [CHRF().corpus_score(sample, [each]).score for each in (right, wrong)]
    if scores[0] > _LEAST_GAIN * scores[1]:
        return []
    return [
        f"the lines of {path} do not seem to translate those of its set. Check their order. A set "
        "that is drawn from the corpora changes whenever they do."
    ]


def read(sets: list[ScoredSet], corpora: list[Corpus], note: Path) -> None:
    """Write NAME.hyp beside `note` for each set, from the file that `corpora` has for it."""
    warnings = list[str]()
    with as_submitted(corpora):
        for scored, corpus in zip(sets, corpora, strict=True):
            name, files = scored.name, (scored.source_file, *paths.references(scored.reference))
            sides = [list(read_lines(path)) for path in files]
            text = translations(corpus, Languages(*scored.direction), name, len(sides[0]))
            warnings += doubts(corpus, text, *sides)
            write_text(note.with_name(hypotheses(name)), "".join(f"{line}\n" for line in text))
    for warning in warnings:
        console.warn(warning)
    write_json(note, {"format": 1, "sets": [each.name for each in sets], "warnings": warnings})
