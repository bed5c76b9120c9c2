"""A corpus that a job of the same run makes is planned before it exists."""

from pathlib import Path

import pytest

from nmtflow.check import corpora
from nmtflow.corpus.find import Corpus, MadeByJob, Source, find_corpora
from nmtflow.project import experiment
from nmtflow.steps.declaration import SPLIT


@pytest.fixture
def with_made_corpus(opened, monkeypatch):
    Path("text.en").write_text("".join(f"This is line {n}.\n" for n in range(5000)))

    def open_project(digest):
        made = MadeByJob(digest=digest, size_like=Path("text.en"))
        files = [Source(path=Path(f"results/made.{side}"), made=made) for side in ("et", "en")]

        def find(config):
            found = find_corpora(config)
            found.train.append(Corpus(name="made", files=files))
            return found

        monkeypatch.setattr(experiment, "find_corpora", find)
        return opened()

    return open_project


def test_it_is_sized_by_its_estimate_and_not_read_by_the_checks(with_made_corpus):
    project = with_made_corpus("one")
    assert 1e6 * project.top.workload.train.pairs == pytest.approx(5001, rel=0.01)
    assert corpora.findings(project)[0] == []


def test_it_is_known_by_the_digest_of_its_job_before_and_after_it_is_made(with_made_corpus):
    before = with_made_corpus("one").top.digests[SPLIT]
    Path("results").mkdir()
    Path("results/made.et").write_text("Tere.\n")
    assert with_made_corpus("one").top.digests[SPLIT] == before
    assert with_made_corpus("other").top.digests[SPLIT] != before
