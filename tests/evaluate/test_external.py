"""The files of `systems`."""

from pathlib import Path

import pytest

from nmtflow.config.load import load
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.names import Languages
from nmtflow.evaluate.external import doubts, translations
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_lines
from nmtflow.runtime.locations import bundled

TEXT = ['"Yes," she said.', "", "17\tis a number", "Café", ""]


def read(tmp_path, content, count=5, **options):
    (path := tmp_path / "other.tsv").write_bytes(content)
    corpus = Corpus(name="other", files=[Source(path=path)], side=1, **options)
    return translations(corpus, Languages("et", "en"), "test", count)


@pytest.mark.parametrize(
    ("end", "encoding", "more"),
    [("\n", "utf-8", ""), ("\r\n", "utf-16", ""), ("\n", "utf-8-sig", "\n\n")],
)
def test_every_line_keeps_its_place_however_it_was_saved(tmp_path, end, encoding, more):
    content = ("".join(line + end for line in TEXT) + more).encode(encoding)
    assert read(tmp_path, content) == [line.replace("\t", " ") for line in TEXT]


@pytest.mark.parametrize("count", [3, 6])
def test_another_number_of_lines_is_refused(tmp_path, count):
    with pytest.raises(UserError, match=f"other.tsv has 5 lines, but the set `test` has {count}"):
        read(tmp_path, "".join(f"{line}\n" for line in TEXT).encode(), count)


def test_another_encoding_has_to_be_named(tmp_path):
    with pytest.raises(UserError, match="not valid UTF-8 at line 1"):
        read(tmp_path, b"Caf\xe9\n", 1)
    assert read(tmp_path, b"Caf\xe9\n", 1, encoding="cp1252") == ["Café"]


def test_the_wrong_file_with_the_right_length_gets_a_warning():
    sides = [list(read_lines(bundled(f"demo/corpus.{code}"))) for code in ("et", "en")]
    sources, references = (side[:300] for side in sides)

    def said(found):
        corpus = Corpus(name="other", files=[Source(path=Path("other.en"))])
        return " ".join(doubts(corpus, found, sources, references))

    assert not said([" ".join(line.split()[::2]) for line in references])
    assert "do not seem to translate" in said(sides[1][300:600])
    assert "do not seem to translate" in said([*references[1:], ""])
    assert "same as the source" in said(sources)
    assert "same as the reference" in said([*references[:280], *["Other."] * 20])


@pytest.mark.parametrize("saved", [str, str.lower, lambda line: f'"{line.replace(".", " .")}"'])
@pytest.mark.parametrize("which", [0, 1])
def test_a_file_that_is_any_of_the_references_is_refused(saved, which):
    lines = list(read_lines(bundled("demo/corpus.en")))
    references = lines[:300], lines[300:600]
    found = ["One line is edited.", *map(saved, references[which][1:])]
    corpus = Corpus(name="other", files=[Source(path=Path("other.en"))])
    with pytest.raises(UserError, match=r"other\.en is the reference"):
        doubts(corpus, found, lines[600:900], *references)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"systems": {"a": {"tset": "a.en"}}}, "names the set `tset`, and the sets are: dev, test"),
        ({"systems": {"a": "a.en"}}, "needs a file for each set"),
        ({"systems": {"baseline": {"test": "a.en"}}}, "both a system and an experiment"),
        ({"systems": {"a\nb": {"test": "a.en"}}}, "visible characters"),
        ({"metrics": ["bleu", "meteor"]}, "'chrf..', 'ter' or 'comet', not 'meteor'"),
        ({"corpora": {"source": "a", "target": ["b", "c"]}}, "corpora .item 1..target"),
    ],
)
def test_a_mistake_in_the_keys_is_named(keys, words):
    with pytest.raises(UserError, match=words):
        load({"source": "et", "target": "en", "corpora": "corpus"} | keys)
