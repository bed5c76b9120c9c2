"""The `hold_out` step draws dev and test for several pairs of languages together.

A *row* is a sentence with all its translations: one line of the files NAME.en, NAME.de and NAME.fr,
or pairs of different corpora that share a sentence. Each pair draws first the rows that others hold
out, so that little text is lost. The step then finds all translations of the held-out rows and
of their documents, and each pair's `split` drops them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from xxhash import xxh3_64_intdigest

from nmtflow.config.corpus import Clean
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.clean import pairs, seen
from nmtflow.data.clean.draw import Documents, Draw, Elsewhere, HeldOutSampler
from nmtflow.data.clean.filters import Cleaner
from nmtflow.data.clean.held_out import read_own, refuse_overlap
from nmtflow.data.clean.leaks import HashSet, is_distinctive, letter_hashes
from nmtflow.data.clean.pairs import SIDES, Pairs, column, mix
from nmtflow.data.clean.scores import PairScores
from nmtflow.data.clean.stats import Contents
from nmtflow.data.corpora import Corpora, as_submitted
from nmtflow.data.lines import Hashes, Mask
from nmtflow.data.names import Languages, parse
from nmtflow.data.read.corpus import readers
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish

_MORE = {"id": pa.uint64(), "row": pa.uint64(), "pair": pa.string(), "set": pa.string()}
_SCHEMA = pa.schema([*pairs.SCHEMA, *_MORE.items()], metadata={"format": "1"})
_TRANSLATION, _OWN, _DOCUMENT = "", "own", "document"  # In place of the name of a drawn set.
_FEWEST_DRAWN = 100


class PairText(BaseModel):
    """What the step is told of one pair of languages."""

    languages: Languages
    corpora: Corpora
    counts: dict[str, int] = {}
    """The size of each set to draw."""
    concatenated: Path | None = None
    """A pair that has been split already has none, and only names its own sets."""
    contents: Path | None = None
    similarities: list[Path] = []
    answers: list[Path] = []

    @cached_property
    def known(self) -> Contents:
        assert self.contents
        return Contents.model_validate_json(self.contents.read_bytes())

    @cached_property
    def _families(self) -> Hashes:
        """A hash for each corpus, which all the pairs of one multi-way corpus share."""
        files = (each.files for each in readers(self.corpora.train, self.languages))
        names = (
            f"{Path(str(own[0])).parent}/{parse(own[0].name, self.languages).stem}" for own in files
        )
        return np.array([xxh3_64_intdigest(name.lower().encode()) for name in names], np.uint64)

    def rows(self, batch: Pairs) -> Hashes:
        return mix(self._families[column(batch, "corpus")], column(batch, "line").view(np.uint64))

    def read(self, what: str) -> Iterator[Pairs]:
        assert self.concatenated
        what = f"{self.languages.dashed}: {what}"
        return pairs.read_pairs(self.concatenated, what, self.known.stats.kept())

    def held(self, batch: Pairs, name: str) -> Pairs:
        """Return some of its pairs as the file of held rows has them."""
        none = np.zeros(len(batch), np.uint64)
        more = [none, none] if name == _OWN else [column(batch, "id"), self.rows(batch)]
        labels = (pa.repeat(each, len(batch)) for each in (self.languages.arrow, name))
        return pa.record_batch([*batch.select(pairs.SCHEMA.names).columns, *more, *labels], _SCHEMA)

    def documents_of(self, drawn: Mapping[str, Pairs]) -> Iterator[Pairs]:
        """Yield all pairs of the aligned documents that gave a set."""
        documents = Documents(self.known.stats)
        is_held = documents.among(documents.names_in(drawn.values()))
        for batch in self.read("finding documents") if is_held.any() else ():
            yield self.held(batch.filter(is_held[documents.of(batch)]), _DOCUMENT)


class _Lookup:
    """Finds the pairs that are in the same row as one of some held pairs."""

    def __init__(self, held: Sequence[Pairs], by_sentence: bool = True) -> None:
        self._rows = HashSet(column(each, "row") for each in held)
        self._sentences = HashSet(
            column(each, f"{side}_letters")[is_distinctive(each[side])]
            for each in (held if by_sentence else ())
            for side in SIDES
        )

    def among(self, batch: Pairs, text: PairText) -> Mask:
        source, target = map(self._sentences.holds, letter_hashes(batch))
        return source | target | self._rows.holds(text.rows(batch))


@dataclass
class HeldRows:
    """The held-out sets of all pairs of languages, and the other translations of their rows."""

    batches: list[Pairs] = field(default_factory=list)
    """Each is of one pair and one set."""

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Self:
        return cls([batch for path in paths for batch in pairs.read(path)])

    def of_sets(self, *names: str) -> list[Pairs]:
        return [each for each in self.batches if len(each) and each["set"][0].as_py() in names]

    def drawn(self, languages: Languages, counts: Mapping[str, int]) -> dict[str, Pairs]:
        """Return the sets that were drawn for one pair, of those that `counts` asks for."""
        found = ((name, each) for name in counts for each in self.of_sets(name))
        return {name: each for name, each in found if each["pair"][0].as_py() == languages.arrow}

    def shortfalls(self, languages: Languages, counts: Mapping[str, int]) -> Iterator[str]:
        for name, each in self.drawn(languages, counts).items():
            if len(each) < counts[name]:
                yield (
                    f"{name} of {languages.dashed} has only {len(each):,} pairs, as the pairs of "
                    "languages that were prepared before it train on its other sentences. "
                    "`nmtflow refresh` draws all sets anew."
                )

    def texts(self) -> list[Pairs]:
        """Return all that is held out, with each pair once."""
        if not self.batches:
            return []
        every = pa.concat_batches(self.batches)
        return [every.take(np.unique(mix(*letter_hashes(every)), return_index=True)[1])]


class _OtherPairs(Elsewhere):
    def __init__(self, rows: HeldRows, text: PairText, trained: seen.Index) -> None:
        self._text, self._trained = text, trained
        self._held = {name: _Lookup(rows.of_sets(name)) for name in ("dev", "test")}

    def holds(self, batch: Pairs, name: str | None = None) -> Mask:
        lookups = (each for own, each in self._held.items() if name in (own, None))
        found: Mask = np.any([each.among(batch, self._text) for each in lookups], axis=0)
        return found

    def is_fresh(self, batch: Pairs, name: str | None = None) -> Mask:
        return ~self.holds(batch, name)

    def rules_out(self, batch: Pairs) -> Mask:
        return self._trained.has_seen([batch[side] for side in SIDES])


def _own_sets(text: PairText, clean: Clean) -> Iterator[Pairs]:
    found = {}
    for name, corpora in text.corpora.held_out().items():
        with as_submitted(corpora):
            found[name] = read_own(corpora, text.languages)
    if clean.drop_held_out:
        refuse_overlap(found)
    return (text.held(each, _OWN) for own in found.values() for each in own.references)


def _near(own: Sequence[Pairs], languages: Languages) -> list[Pairs]:
    """Return the sets that share a language with a pair. It need not look at any other."""
    named = ((each, each["pair"][0].as_py().split(">")) for each in own)
    near = [each for each, codes in named if {*codes} & {*languages}]
    return HeldRows(near).texts()


def _refuse_too_few(drawn: Mapping[str, Pairs], text: PairText) -> None:
    for name, count in text.counts.items():
        if (found := len(drawn[name])) < min(_FEWEST_DRAWN, count / 2):
            raise UserError(
                f"only {found:,} pairs can be held out as {name}, as the pairs of languages that "
                "were prepared before train on the other sentences.\n"
                "Run `nmtflow refresh`, so that the sets of all pairs are drawn anew together."
            )


def hold_out(
    texts: list[PairText],
    earlier: list[Path],
    trained: Ancestry,
    avoided: Ancestry,
    seed: int,
    clean: Clean,
    output: Path,
) -> None:
    """Write the rows that some pairs hold out, beside those in the files `earlier`.

    Nothing is drawn that the pairs of those files have `trained` on, and `avoided` is drawn last.
    """
    rows = HeldRows.read(earlier)
    before = len(rows.batches)
    rows.batches += [each for text in texts for each in _own_sets(text, clean)]
    output.parent.mkdir(parents=True, exist_ok=True)
    ancestors, settled = (seen.loaded(each, output.parent) for each in (avoided, trained))
    # The smallest pair has the least choice, and a larger one is the likelier to have its rows.
    new = sorted((e for e in texts if e.concatenated), key=lambda each: each.known.stats.kept())
    for text in (each for each in new if each.counts):
        scores = (PairScores(each) if each else None for each in (text.similarities, text.answers))
        draw = Draw(
            partial(text.read, "drawing dev and test"),
            text.known,
            HeldOutSampler(seed, text.languages),
            Cleaner(clean, text.languages, *scores),
            text.languages,
            ancestors,
            _OtherPairs(rows, text, settled),
        )
        own = _near(rows.of_sets(_OWN), text.languages)
        try:
            drawn = draw.sets(text.counts, own, not clean.drop_held_out, exactly=not trained.texts)
            _refuse_too_few(drawn, text)
        except UserError as error:
            raise UserError(f"in {text.languages.dashed}, {error}") from None
        rows.batches += [text.held(each, name) for name, each in drawn.items()]
        rows.batches += text.documents_of(drawn)

    # A held sentence shows which row of a multi-way corpus is held, and that row has all the rest.
    for by_sentence in (True, False) if clean.drop_held_out else ():
        held = rows.of_sets("dev", "test", _OWN, _DOCUMENT, *[_TRANSLATION] * (not by_sentence))
        lookup = _Lookup(held, by_sentence)
        known = HashSet(mix(*letter_hashes(each), column(each, "row")) for each in rows.batches)
        for text in new:
            for batch in text.read("finding translations"):
                found = text.held(batch.filter(lookup.among(batch, text)), _TRANSLATION)
                is_known = known.holds(mix(*letter_hashes(found), column(found, "row")))
                rows.batches.append(found.filter(pc.invert(is_known)))
    with publish(output) as draft, pairs.writer(draft, _SCHEMA) as writer:
        for batch in filter(len, rows.batches[before:]):
            writer.write_batch(batch)
    console.log(f"Holding out {sum(map(len, rows.texts())):,} distinct pairs in all languages")
