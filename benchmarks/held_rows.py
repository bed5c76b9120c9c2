"""Counts the held-out rows of a multi-way corpus that any training text of a project has.

It uses nothing of nmtflow. A row is held out if any of its sentences is in a dev or a test set, and
sentences are compared by their letters alone. It exits 1 if it finds any.
"""

import argparse
import sys
from pathlib import Path


def letters(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return ["".join(filter(str.isalpha, line.casefold())) for line in lines]


def sentences(results: Path, *sets: str) -> set[str]:
    paths = (path for name in sets for path in results.glob(f"data*/split/*/{name}.*"))
    return {line for path in paths for line in letters(path) if line}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("corpus", type=Path, nargs="+", help="a plain file for each language")
    given = parser.parse_args()
    held, trained = sentences(given.results, "dev", "test"), sentences(given.results, "train")
    rows = [row for row in zip(*map(letters, given.corpus), strict=True) if held & {*row}]
    found = sum(not trained.isdisjoint(row) for row in rows)
    print(f"{found:,} of {len(rows):,} held-out rows are among {len(trained):,} trained sentences")
    sys.exit(bool(found) or not rows)
