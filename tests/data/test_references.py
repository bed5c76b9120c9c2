"""Held-out sets with several references, and the lines that a training has of a set."""

from pathlib import Path

import numpy as np
import pytest

from nmtflow.config.load import load
from nmtflow.data import lines
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.held_out import read_own, read_written, shared_lines
from nmtflow.data.clean.split import split
from nmtflow.data.fetch.find import find_corpora
from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines

LANGUAGES = Languages("et", "en")
SOURCES = ["Kass magab täna diivanil.", "Tere."]
FIRST = ["The cat sleeps on the sofa.", "Hello."]
SECOND = ["A cat is asleep on the couch.", "Hi."]


def write(name, texts, encoding="utf-8", end="\n"):
    Path(name).write_bytes("".join(each + end for each in texts).encode(encoding))
    return name


def corpora_with(test):
    write("train.et", ["Miisu tukub sohval praegu.", "Koer haugub õues valjusti."])
    write("train.en", [SECOND[0].upper(), "The dog barks loudly outside."])
    keys = {"source": "et", "target": "en", "corpora": "train"}
    config = load(keys | {"dev": write("dev.tsv", ["Üks.\tOne."]), "test": test})
    return config, find_corpora(config)


def references_of(test):
    found = read_own(corpora_with(test)[1].own["test"], LANGUAGES)
    return [lines.to_strings(each["target"]) for each in found.references]


def segments(texts):
    return "".join(f'<seg id="{n}">{text}</seg>\n' for n, text in enumerate(texts, 1))


def split_with(*targets):
    config, corpora = corpora_with({"source": write("t.et", SOURCES), "target": list(targets)})
    made = Path("pairs"), Path("contents")
    concatenate(corpora.train, *LANGUAGES, *made)
    split(*made, corpora, *LANGUAGES, {}, 1, config.clean, Path("out/stats.json"))


def lines_shared_with_training():
    test = read_written([Path("out/split/test.et"), *Path("out/split").glob("test.en*")], LANGUAGES)
    train = [Path("train.et"), Path("train.en")]
    return shared_lines({"test": test.references}, train, LANGUAGES)["test"]


def test_each_reference_is_written_and_kept_out_of_training():
    split_with(write("a", FIRST), write("b", SECOND, "utf-16", "\r\n"))
    assert list(read_lines(Path("out/split/test.en.2"))) == SECOND
    assert list(read_lines(Path("out/split/train.en"))) == ["The dog barks loudly outside."]
    assert read_json(Path("out/stats.json"))["sets"]["test"] == 2
    assert lines_shared_with_training() == 1

    split_with("a")
    assert not Path("out/split/test.en.2").exists()
    assert lines_shared_with_training() == 0


def test_a_short_line_is_shared_only_where_a_model_made_it():
    own = read_own(
        corpora_with({"source": write("t.et", SOURCES), "target": write("a", FIRST)})[1].own[
            "test"
        ],
        LANGUAGES,
    )
    train = [Path(write("x.et", ["Tere.", "Muu."])), Path(write("x.en", ["Good day.", "Other."]))]
    for made, count in [([True, False], 1), ([False, True], 0)]:
        assert shared_lines({"t": own.references}, train, LANGUAGES, np.array(made)) == {"t": count}


def test_wmts_xml_gives_every_reference_and_the_first_fills_a_gap():
    def document(name, *references):
        versions = "".join(f'<ref lang="en"><p>{segments(each)}</p></ref>' for each in references)
        return f'<doc id="{name}"><src lang="et"><p>{segments(SOURCES)}</p></src>{versions}</doc>'

    documents = document("a", FIRST, [SECOND[0], ""]) + document("b", FIRST)
    found = references_of(write("t.xml", [f"<dataset>{documents}</dataset>"]))
    assert found == [FIRST * 2, [SECOND[0], FIRST[1], *FIRST]]


def test_wmts_sgml_gives_every_translator():
    def document(translator, texts):
        return f'<doc docid="a" sysid="{translator}">\n{segments(texts)}</doc>'

    source = write("src.sgm", ["<srcset>", document("ref", SOURCES), "</srcset>"])
    target = write(
        "ref.sgm", ["<refset>", document("A", FIRST), document("B", SECOND), "</refset>"]
    )
    assert references_of({"source": source, "target": target}) == [FIRST, SECOND]


def test_a_reference_that_is_short_or_repeated_is_refused():
    test = {"source": write("t.et", SOURCES)}
    with pytest.raises(UserError, match=r"t.et has 2 lines but b has 1"):
        references_of(test | {"target": [write("a", FIRST), write("b", SECOND[:1])]})
    with pytest.raises(UserError, match="a is two references"):
        references_of(test | {"target": ["a", "a"]})
