"""Translating the shards of a monolingual text."""

import pytest

from nmtflow.model import files as translate
from nmtflow.runtime.files import read_lines, write_json, write_text
from nmtflow.runtime.locations import bundled

LINES = list(read_lines(bundled("demo") / "corpus.et"))[:50]


@pytest.fixture
def synthesized(finished_demo, tmp_path, monkeypatch):
    monkeypatch.setattr(translate, "LINES_AT_ONCE", 7)
    monkeypatch.setattr(translate, "SAMPLED_BLOCK", 8)
    write_text(text := tmp_path / "text", "".join(f"{line}\n" for line in LINES))
    write_json(stats := tmp_path / "stats", {"corpora": {"news": {"kept": len(LINES)}}})

    def run(shards, sample=0, seed=1, threads=1):
        lines, files = [], (text, stats, finished_demo.model / "model.json")
        for shard in range(1, shards + 1):
            search, output = (2, sample, seed), tmp_path / "output"
            outputs = output, tmp_path / "hash"
            translate.synthesize(*files, shard, shards, *search, 0, tmp_path, threads, *outputs)
            lines += read_lines(output)
        return lines

    return run


@pytest.mark.parametrize("sample", [0, 20])
def test_the_result_does_not_depend_on_the_shards(synthesized, sample):
    whole = synthesized(1, sample)
    assert len(whole) == len(LINES) and len(set(whole)) > 40
    assert synthesized(3, sample, threads=2) == synthesized(9, sample) == whole


def test_sampling_follows_the_seed(synthesized):
    assert len({tuple(synthesized(1, *way)) for way in [(0, 1), (20, 1), (20, 2)]}) == 3
