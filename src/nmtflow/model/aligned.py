"""The steps `align` and `join_aligned`, which make a corpus of translated documents."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count, groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path

from xxhash import xxh3_64_intdigest

from nmtflow.data.block import DropReason, Record
from nmtflow.data.clean.stats import CorpusStats, DocumentExample, DocumentStats, Stats
from nmtflow.data.corpora import Corpus, as_submitted
from nmtflow.data.documents.flow import Segment
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.names import Languages
from nmtflow.data.normalize import normalize
from nmtflow.data.read.documents import segments
from nmtflow.data.repair import shortened
from nmtflow.model import sentence_aligner
from nmtflow.model.sentence_aligner import Link, Sentence
from nmtflow.model.sentences import sentence_starts
from nmtflow.model.similarity import SentenceEncoder
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_lines, write_json
from nmtflow.runtime.languages import WITHOUT_SENTENCE_SPACES, base_language

Timed = tuple[str, tuple[float, float] | None]

_SENTENCES_AT_ONCE = 4000  # Short documents are embedded together, so that batches are full.
# A pair is sure if its similarity reaches this, together with a part of its worse neighbour's.
_SURE, _OF_A_NEIGHBOUR = 0.5, 0.25
_LEAST_SURE_SHARE = 0.3  # Of the shorter document. By chance, a tenth may look sure.
_EXAMPLES, _CHARACTERS_IDENTIFIED = 5, 20_000
_LEFT_OUT_WHOLE = (DropReason.UNRELATED_DOCUMENTS, DropReason.WRONG_LANGUAGE)


def _sentences(found: Iterable[Segment], language: str) -> Iterator[Timed]:
    for segment in found:
        text = normalize(segment.plain)
        for start, end in pairwise([0, *sentence_starts(text, base_language(language)), len(text)]):
            seconds = None
            if segment.seconds:
                first, pace = (
                    segment.seconds[0],
                    (segment.seconds[1] - segment.seconds[0]) / len(text),
                )
                seconds = first + pace * start, first + pace * end
            yield text[start:end].strip(), seconds


def embedded(encoder: SentenceEncoder, texts: Sequence[list[Timed]]) -> list[list[Sentence]]:
    every = [text for own in texts for text, _ in own]
    found = iter(encoder.encode(every, sentence_aligner.word_vectors))
    return [[Sentence(text, *next(found), seconds) for text, seconds in own] for own in texts]


def _reasons(links: list[Link], sides: Sequence[list[Sentence]]) -> list[DropReason]:
    """Return for each link why it gives no pair, if it gives none."""
    similarities = [1, *(link.similarity for link in links), 1]
    found, sure = [], [0, 0]
    for n, link in enumerate(links):
        near = min(similarities[n], similarities[n + 2])
        is_sure = link.similarity + _OF_A_NEIGHBOUR * near >= _SURE
        doubt = DropReason.DOUBTFUL if link.sources and link.targets else DropReason.UNPAIRED
        found.append(DropReason.NONE if is_sure else doubt)
        for side, own in enumerate(link[:2]) if is_sure else ():
            sure[side] += sum(len(sides[side][place].text) for place in own)
    shares = (n / sum(len(each.text) for each in side) for n, side in zip(sure, sides, strict=True))
    return (
        found if max(shares) >= _LEAST_SURE_SHARE else [DropReason.UNRELATED_DOCUMENTS] * len(found)
    )


def records(sides: Sequence[list[Sentence]], languages: Languages, trust: bool) -> Iterator[Record]:
    """Yield the links of two documents, each with the number of its first source sentence."""
    if all(sides):
        links = list(sentence_aligner.align(*sides))
        reasons = _reasons(links, sides)
    else:
        links = [Link(range(n, n + 1), range(0), 0) for n in range(len(sides[0]))]
        links += [Link(range(0), range(n, n + 1), 0) for n in range(len(sides[1]))]
        reasons = [DropReason.UNPAIRED] * len(links)
    for side, language in zip(sides, languages, strict=True):
        sample = " ".join(each.text for each in side[:: len(side) // 200 + 1])
        if LanguageIdentifier(language).rules_out(sample[:_CHARACTERS_IDENTIFIED]):
            reasons = [DropReason.WRONG_LANGUAGE] * len(links)
    spaces = [" " * (base_language(each) not in WITHOUT_SENTENCE_SPACES) for each in languages]
    for link, reason in zip(links, reasons, strict=True):
        source, target = (
            space.join(side[n].text for n in own)
            for space, side, own in zip(spaces, sides, link[:2], strict=True)
        )
        if trust:
            reason = DropReason.NONE if source and target else DropReason.UNPAIRED
        yield (link.sources or link.targets).start + 1, source, target, reason


def _batches(pairs: Iterable[Corpus], languages: Languages) -> Iterator[list[list[Timed]]]:
    """Yield the sentences of some documents at a time, each followed by its translation's."""
    batch: list[list[Timed]] = []
    for pair in pairs:
        batch += map(list, map(_sentences, segments(pair, languages), languages))
        if sum(map(len, batch)) >= _SENTENCES_AT_ONCE:
            yield batch
            batch = []
    yield batch


def align(
    corpora: list[Corpus], languages: list[str], model: Path, shard: int, shards: int, output: Path
) -> None:
    """Write a line for each link in one shard of `corpora`, which has all the documents."""
    own, places, both = (
        corpora[shard - 1 :: shards],
        count(shard - 1, shards),
        Languages(*languages),
    )
    with (
        publish(output) as draft,
        draft.open("w", encoding="utf-8") as file,
        as_submitted(own),
        console.progress("align", len(own), "documents") as advance,
    ):
        encoder = SentenceEncoder(model, output.parent)
        for batch in _batches(own, both):
            sides = iter(embedded(encoder, batch))
            for place in islice(places, len(batch) // 2):
                for record in records([next(sides), next(sides)], both, bool(corpora[place].trust)):
                    print(json.dumps([place, *record], ensure_ascii=False), file=file)
                advance(1)


def join(
    links: list[Path], names: list[str], title: str, outputs: list[Path], stats_file: Path
) -> None:
    """Write the pairs of all shards to `outputs`, in the order of the documents' `names`."""
    totals = CorpusStats(documents=[DocumentStats(name=name) for name in names])
    examples = defaultdict[DropReason, list[tuple[int, DocumentExample]]](list)
    merged = heapq.merge(*(map(json.loads, read_lines(path)) for path in links), key=itemgetter(0))
    with ExitStack() as stack:
        files = [stack.enter_context(stack.enter_context(publish(p)).open("wb")) for p in outputs]
        for place, found in groupby(merged, itemgetter(0)):
            document = totals.documents[place]
            for _, line, source, target, why in found:
                reason = DropReason(why)
                document.read += 1
                if reason:
                    name = reason.name.lower()
                    totals.dropped[name] = totals.dropped.get(name, 0) + 1
                    document.left_out = name if reason in _LEFT_OUT_WHOLE else None
                else:
                    document.pairs += 1
                    for file, text in zip(files, (source, target), strict=True):
                        file.write(f"{text}\n".encode())
                # The examples are a random few.
                own, key = examples[reason], xxh3_64_intdigest(f"{source}\n{target}".encode())
                if len(own) < _EXAMPLES or key < own[-1][0]:
                    shown = {"source": shortened(source), "target": shortened(target)}
                    new = DocumentExample(document=document.name, line=line, **shown)
                    own[:] = sorted({**dict(own), key: new}.items())[:_EXAMPLES]
        totals.read = sum(each.read for each in totals.documents)
        totals.kept = sum(each.pairs for each in totals.documents)
        if not totals.kept:
            raise UserError(
                f"{title}: no sentence has a sure translation ({totals.summary()}).\n"
                "Check that the documents are in the languages that their names give, and that "
                "`clean.similarity_model` knows both. `trust: true` keeps doubtful pairs."
            )
    totals.found = [each for _, each in examples.pop(DropReason.NONE)]
    totals.examples = {why.name.lower(): [x for _, x in own] for why, own in examples.items()}
    stats = Stats(corpora={title: totals})
    if left_out := [each.name for each in totals.documents if each.left_out]:
        stats.warn(
            [
                f"{title}: left out {console.some_of(left_out)}, whose two documents are no "
                "translations of each other, or are in another language. `trust: true` keeps them."
            ]
        )
    console.log(f"{title}: {totals.summary()}")
    write_json(stats_file, stats.model_dump())
