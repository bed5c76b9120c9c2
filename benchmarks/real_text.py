"""Measures how a finished model copes with text that is unlike its training text.

It changes the sources of a held-out set, and scores without regard to case. It exits 1 if a kind of
text keeps under 90% of the plain BLEU, a line without words changes, or under 95% is copied.
"""

import argparse
import random
import sys
from pathlib import Path

from measure import print_table
from sacrebleu import BLEU

from nmtflow import Translator
from nmtflow.runtime.files import read_lines

WITHOUT_WORDS = ["***", "12:45", "https://example.org/a?b=1", "- 17 -", "3.14", "{0}: %s", "(!)"]
SPANS = [
    *("https://example.org/Page_{n}?id={n}", "www.site{n}.com", "ann.lee{n}@example.org"),
    *("{{{d}}}", "%s", "%{d}$d", "{{name}}", "{n}", "+1-555-{n}"),
]


def in_fours(lines: list[str]) -> list[str]:
    return [" ".join(lines[start : start + 4]) for start in range(0, len(lines), 4)]


def with_span(line: str, draw: random.Random) -> tuple[str, str]:
    span = draw.choice(SPANS).format(n=draw.randrange(10_000, 999_999), d=draw.randint(1, 9))
    words = line.split()
    words.insert(draw.randrange(len(words)), span)
    return " ".join(words), span


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("references", type=Path)
    given = parser.parse_args()
    translate = Translator(given.model).translate
    sources, references = (list(read_lines(path)) for path in (given.sources, given.references))
    cases = {
        "plain": (sources, references),
        "four sentences on a line": (in_fours(sources), in_fours(references)),
        "Title Case": ([line.title() for line in sources], references),
        "capitals": ([line.upper() for line in sources], references),
    }
    scores = {
        # By casefold, since the capital of ß is SS.
        name: BLEU(force=True)
        .corpus_score([h.casefold() for h in translate(lines)], [[r.casefold() for r in wanted]])
        .score
        for name, (lines, wanted) in cases.items()
    }
    kept = {name: score / scores["plain"] for name, score in scores.items()}
    rows = [[name, f"{score:.1f}", f"{kept[name]:.0%}"] for name, score in scores.items()]
    print_table(["text", "BLEU without case", "of plain"], rows)
    unchanged = sum(translate(line) == line for line in WITHOUT_WORDS)
    draw = random.Random(1)
    lines, spans = zip(*(with_span(line, draw) for line in sources[:300] if line), strict=True)
    copied = sum(t.count(s) == 1 for t, s in zip(translate(lines), spans, strict=True))
    print(f"{unchanged} of {len(WITHOUT_WORDS)} lines without words are unchanged.")
    print(f"{copied} of {len(spans)} URLs, addresses, placeholders and numbers are copied once.")
    sys.exit(
        min(kept.values()) < 0.9 or unchanged < len(WITHOUT_WORDS) or copied < 0.95 * len(spans)
    )


if __name__ == "__main__":
    main()
