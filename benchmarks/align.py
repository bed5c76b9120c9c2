"""`python benchmarks/align.py ENCODER PREFIX...` scores and times the aligner on Text+Berg.

PREFIX.de and PREFIX.fr have a sentence on each line, and PREFIX.defr has the links, such as
`[6]:[6, 7]`. As in Vecalign's strict score, a link is right only if both its sides are, and
sentences without a partner count for precision but not for recall.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from nmtflow.data.names import Languages
from nmtflow.model.aligned import embedded, records
from nmtflow.model.sentence_aligner import align
from nmtflow.model.similarity import SentenceEncoder
from nmtflow.runtime.files import read_lines

LANGUAGES = Languages("de", "fr")


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def gold_links(prefix):
    lines = read_lines(Path(f"{prefix}.defr"))
    return {tuple(tuple(json.loads(side)) for side in line.split(":")) for line in lines} - {
        ((), ())
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a sentence encoder")
    parser.add_argument("prefixes", nargs="+")
    given = parser.parse_args()
    paths = (Path(f"{prefix}.{code}") for prefix in given.prefixes for code in LANGUAGES)
    texts = [[(line.strip(), None) for line in read_lines(path)] for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        encoder = SentenceEncoder(given.model, Path(scratch))
    _, baseline = timed(lambda: encoder.vectors([text for own in texts for text, _ in own]))
    sides, embedding = timed(lambda: embedded(encoder, texts))
    documents = list(zip(sides[::2], sides[1::2], strict=True))
    found, aligning = timed(lambda: [list(records(each, LANGUAGES, False)) for each in documents])
    print(
        f"Embedding once: {baseline:.1f} s. Aligning: {embedding:.1f} s + {aligning:.1f} s, or "
        f"{(embedding + aligning) / baseline:.2f} times that."
    )

    links, gold, kept = set(), set(), set()
    for prefix, document, own in zip(given.prefixes, documents, found, strict=True):
        gold |= {(prefix, *link) for link in gold_links(prefix)}
        for link, (*_, reason) in zip(align(*document), own, strict=True):
            links.add(key := (prefix, tuple(link.sources), tuple(link.targets)))
            kept |= set() if reason else {key}
    pairs = set(filter(all, gold))
    for what, own in {"All links": links, "Without the doubtful and the unpaired": kept}.items():
        precision, recall = len(own & gold) / len(own), len(own & pairs) / len(pairs)
        f1 = 2 * precision * recall / (precision + recall)
        print(f"{what}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")

    # Embedding is linear by itself, so the longer documents reuse the vectors.
    whole = [[x for side in sides[n::2] for x in side] for n in (0, 1)]
    for times in (1, 10):
        _, seconds = timed(lambda n=times: list(align(*(side * n for side in whole))))
        print(f"{times * sum(map(len, whole)):,} sentences as two documents: {seconds:.1f} s")


if __name__ == "__main__":
    main()
