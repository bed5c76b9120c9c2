import bz2
import gzip
import lzma
import random
import zipfile
from pathlib import Path

import pytest

from nmtflow.config.schema import Config
from nmtflow.data.fetch.find import find_corpora
from nmtflow.data.names import Languages
from nmtflow.data.read import profiler
from nmtflow.plan.corpora import profile_of

PAIRS = 20_000


def profile(corpus="c"):
    config = Config(source="et", target="en", corpora=[corpus])
    return profile_of(find_corpora(config).train, Languages("et", "en"))


@pytest.fixture(scope="module")
def sides():
    """Words from a power law with no end. The second half has lines three times as long."""

    def line(rng, words):
        return " ".join(f"w{int(rng.paretovariate(0.6) * 30):x}" for _ in range(words)) + "\n"

    rngs = {"et": random.Random(1), "en": random.Random(2)}
    return {
        language: "".join(line(rng, 6 if n < PAIRS / 2 else 18) for n in range(PAIRS))
        for language, rng in rngs.items()
    }


def write(sides):
    for language, text in sides.items():
        Path(f"c.{language}").write_text(text)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(profiler, "SAMPLE_BYTES", 400_000)


def test_a_sample_stands_for_the_whole_of_an_uneven_corpus(sides, small_sample):
    write(sides)
    found = profile()
    assert found.sampled < found.text / 3
    assert 1e6 * found.text == pytest.approx(sum(map(len, sides.values())), rel=0.02)
    assert 1e6 * found.pairs == pytest.approx(PAIRS, rel=0.15)
    distinct = sum(len(set(text.split())) for text in sides.values())
    assert 1e6 * found.words == pytest.approx(distinct, rel=0.15)


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_packed_corpus_counts_at_its_unpacked_size(sides, small_sample, suffix, packer):
    for language, text in sides.items():
        Path(f"c.{language}.{suffix}").write_bytes(packer.compress(text.encode()))
    found, size = profile(), sum(map(len, sides.values()))
    assert 1e6 * found.text == pytest.approx(size, rel=0.25)
    assert getattr(found, suffix) == pytest.approx(found.text, rel=0.02)


def test_a_table_in_a_zip_counts_only_its_sentences(sides):
    rows = zip(*(text.splitlines() for text in sides.values()), strict=True)
    with zipfile.ZipFile("c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("c.tsv", "et\ten\tid\n" + "".join(f"{a}\t{b}\t{0:050}\n" for a, b in rows))
    found = profile("c.zip")
    assert 1e6 * found.pairs == pytest.approx(PAIRS, rel=0.01)
    assert 1e6 * found.text == pytest.approx(sum(map(len, sides.values())), rel=0.02)
    assert found.table > found.text


@pytest.mark.parametrize("content", [b"\n\n", b"\xff\x00\xfe" * 99, b"x" * 99_999])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_bad_corpus_is_left_for_the_check_to_refuse(content, suffix):
    for language in ("et", "en"):
        data = gzip.compress(content)[:-9] if suffix else content
        Path(f"c.{language}{suffix}").write_bytes(data)
    assert 0 <= profile().text < 1


def test_a_corpus_is_surveyed_again_only_when_it_has_changed(sides, monkeypatch):
    write(sides)
    first = profile()
    with monkeypatch.context() as patched:
        patched.delattr(profiler, "estimate_profile")
        assert repr(profile()) == repr(first)
    write({language: text[: text.index("\n") + 1] for language, text in sides.items()})
    assert 1e6 * profile().pairs == pytest.approx(1)
