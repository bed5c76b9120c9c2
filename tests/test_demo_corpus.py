import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[1] / "demo"
FILES = ["corpus.et", "corpus.en"]


def test_the_committed_corpus_is_the_grammars_output(tmp_path):
    subprocess.run([sys.executable, DEMO / "grammar.py", tmp_path], check=True)
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (DEMO / name).read_bytes()


def test_the_corpus_is_small():
    assert sum((DEMO / name).stat().st_size for name in FILES) < 380_000


@pytest.mark.parametrize("name", FILES)
def test_no_sentence_repeats_in_any_case(name):
    lines = (DEMO / name).read_text(encoding="utf-8").lower().splitlines()
    assert len(set(lines)) == len(lines) == 5800
