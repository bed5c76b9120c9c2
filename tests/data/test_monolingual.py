"""The steps around the translating of monolingual text."""

import gzip
import zipfile
from pathlib import Path

import pytest

from nmtflow.config.load import load
from nmtflow.data.clean import monolingual
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.split import split
from nmtflow.data.corpora import Corpora, Corpus, Source
from nmtflow.data.fetch.find import find_monolingual
from nmtflow.model.synthetic import join
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines, write_text
from nmtflow.runtime.locations import bundled
from nmtflow.runtime.paths import SyntheticFolder

LINES = ["Thank you.", "A café, naïvely.", "The apple is red and round."]
TEXT = "".join(f"{line}\n" for line in LINES)
TABLE = "".join(f"Rida {n}\t{line}\n" for n, line in enumerate(LINES))
FOLDER = SyntheticFolder("made")


def config(**keys):
    return load({"source": "et", "target": "en"} | keys)


def read(path, **keys):
    settings = config(corpora={"back_translate": path, "with": "x"} | keys)
    corpora = find_monolingual(settings.corpora[0], settings)
    text, stats = Path(FOLDER.monolingual), Path(FOLDER.monolingual_stats)
    monolingual.read(corpora, ["et", "en"], 1, "made", text, stats)
    return list(read_lines(text))


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"news.en.gz": gzip.compress(TEXT.encode())}, "news.en.gz"),
        ({"news.txt": TEXT.replace("\n", " \r\n\r\n").encode("utf-16")}, "news.txt"),
        ({"news.en": TEXT.encode(), "news.et": b"Tere\n", "news.de": b"Hallo\n"}, "news"),
        ({"d/1.txt": TEXT.encode(), "d/2.txt": b"Thank you.", "d/README": b"Notes"}, "d"),
        ({"d/1.en": TEXT.encode(), "d/notes.txt": b"Notes"}, "d"),
        ({"d/1.en": b"Thank you.", "d/2.txt": TABLE.encode()}, "d"),
        ({"both.tsv": TABLE.encode()}, "both.tsv"),
        ({"both.txt": TABLE.encode()}, "both.txt"),
    ],
)
def test_it_is_read_as_people_save_it(files, path):
    Path("d").mkdir()
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert sorted(read(path)) == sorted(LINES)


@pytest.mark.parametrize(
    "members", [{"a.txt": TEXT}, {"a.en": TEXT, "a.et": "a\nb\nc\n"}, {"1.en": TEXT, "2.en": TEXT}]
)
def test_a_zip_may_hold_one_side_or_both(members):
    with zipfile.ZipFile("news.zip", "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    assert sorted(read("news.zip")) == sorted(LINES)


@pytest.mark.parametrize(
    ("name", "row", "column"),
    [
        ("dated.txt", "{line}\t2020-03-0{n}", 1),
        ("numbered.tsv", "{n}\t{line}\t2020", 2),
        ("web.jsonl", '{{"id": "a{n}", "url": "u", "text": "{line}"}}', "text"),
    ],
)
def test_a_table_of_one_language_needs_its_column(name, row, column):
    Path(name).write_text("".join(row.format(n=n, line=x) + "\n" for n, x in enumerate(LINES, 1)))
    with pytest.raises(UserError, match=r"name its column alone, as in .back_translate: "):
        read(name)
    assert sorted(read(name, columns=column)) == sorted(LINES)


def test_tabs_inside_sentences_are_not_taken_for_columns():
    sentences = [
        f"The weather was very pleasant on day {n}\tand so they went outside" for n in range(9)
    ]
    for name in ("news.txt", "news.en"):
        Path(name).write_text("\n".join(sentences))
    with pytest.raises(UserError, match=r"give its name the ending `\.en`"):
        read("news.txt")
    assert sorted(read("news.en")) == [each.replace("\t", " ") for each in sentences]


def test_another_encoding_must_be_named():
    Path("news.en").write_text(TEXT, "cp1252")
    with pytest.raises(UserError, match=r"news\.en is not valid UTF-8 at line 2"):
        read("news.en")
    assert sorted(read("news.en", encoding="cp1252")) == sorted(LINES)


def test_text_in_the_other_language_is_refused():
    Path("news.txt").write_bytes((bundled("demo") / "corpus.et").read_bytes())
    with pytest.raises(UserError, match="reads as `et`, where `en` text is needed"):
        read("news.txt")


def made(translations):
    """Write the corpus that a model with these translations would make."""
    Path("news.en").write_text("".join(f"{line}\n" for line in [*translations, "", *translations]))
    write_text(shard := Path("shard"), "".join(f"{translations[x]}\n" for x in read("news.en")))
    sides = [Path(f"{FOLDER.pairs}.{code}") for code in ("et", "en")]
    given = Path(FOLDER.monolingual), Path(FOLDER.monolingual_stats), [shard]
    join(*given, 1, True, sides, Path(FOLDER.stats))
    return Corpus(name="made", files=[Source(path=p, made="x") for p in sides], hold_out=False)


def test_every_drop_is_counted_and_no_held_out_line_is_trained_on():
    translations = {
        "Good.": "Hea.",
        "Lost.": "",
        "A dog.": "ja ja ja ja koer",
        "THANK you.": "Tänan.",
    }
    corpus = made(translations | {"No, no, no, no!": "Ei, ei, ei, ei!", "Hi.": "Aitäh."})
    Path("dev.tsv").write_text("Aitäh.\tThank you.\n")
    own = Corpora(own={"dev": [Corpus(name="dev", files=[Source(path=Path("dev.tsv"))])]})
    files = Path("out/work/pairs"), Path("out/work/contents")
    concatenate([corpus], "et", "en", *files)
    clean = config(corpora="x", clean={"drop_held_out": False}).clean
    split(*files, own, "et", "en", {}, 1, clean, Path("out/stats.json"))
    assert sorted(read_lines(Path("out/split/train.et"))) == ["Ei, ei, ei, ei!", "Hea."]
    stats = read_json(Path("out/stats.json"))["corpora"]["made"]
    assert (stats["read"], stats["kept"]) == (13, 2)
    assert stats["dropped"] == {
        **{"duplicate": 6, "empty": 1, "in_dev_or_test": 2},
        **{"empty_translation": 1, "looping_translation": 1},
    }
    assert stats["examples"]["looping_translation"][0]["source"] == "ja ja ja ja koer"


def test_a_model_that_only_loops_is_an_error():
    with pytest.raises(UserError, match="no translation can be used"):
        made({"A dog.": "ja ja ja ja koer", "A cat.": "..."})
