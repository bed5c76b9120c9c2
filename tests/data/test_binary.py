"""Parquet, Arrow and xlsx."""

import datetime
import io
import random
import zipfile

import pyarrow as pa
import pytest
from data.support import (
    PACKERS,
    PAIRS,
    arrow,
    config,
    corpus_stats,
    of_pairs,
    parquet,
    read,
    refusal,
    sentences,
    side,
    tarred,
    workbook,
    write,
    write_pairs,
    zipped,
)

from nmtflow.data.fetch.find import find_corpora
from nmtflow.data.names import Languages
from nmtflow.data.read.profiler import estimate_profile
from nmtflow.runtime.errors import UserError

ET, EN = map(list, zip(*PAIRS, strict=True))
AS_THE_HUB = pa.table({"id": range(4), "translation": [{"en": t, "et": s} for s, t in PAIRS]})


NAMES = list(of_pairs(PAIRS))


@pytest.mark.parametrize("name", NAMES)
def test_each_gives_the_pairs_of_the_two_files(name):
    corpus = [*PAIRS, ("Kaks\nrida\tkoos", "Two\r\nlines"), *sentences(1500)]
    content = of_pairs(corpus)[name]
    expected = read(write_pairs("plain", [[" ".join(t.split()) for t in p] for p in corpus]))
    assert read(write(name, content)) == expected
    assert read(write("no-ending", PACKERS["gz"](content))) == expected
    assert read(write("c.zip", zipped({name: content, "README": ""}))) == expected
    assert read(write("c.tar", tarred({name: content, "notes.md": "None."}))) == expected
    profile = estimate_profile(find_corpora(config(name)).train, Languages("et", "en"))
    assert round(1e6 * profile.pairs) == len(corpus)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_cut_short_or_is_something_else(name):
    content = of_pairs(PAIRS)[name]
    for broken in (content[:-20], content[: len(content) // 2], content[:9], b"\x93\0" + content):
        assert f"{name} is truncated or damaged" in refusal(write(name, broken))
    assert "HTML page" in refusal(write(name, "<!DOCTYPE html>\n<html></html>"))
    write("c.en", side(PAIRS, 1))
    assert "name it alone" in refusal([{"source": write(name, content), "target": "c.en"}])


@pytest.mark.parametrize("name", NAMES)
def test_random_damage_gives_no_traceback(name):
    content, rng, refused = of_pairs(PAIRS)[name], random.Random(0), 0
    for _ in range(25):
        at = rng.randrange(len(content))
        try:
            read(write(name, content[:at] + rng.randbytes(4) + content[at + 4 :]))
        except UserError as error:
            assert name in str(error)
            refused += 1
    assert refused


@pytest.mark.parametrize(
    "table",
    [
        AS_THE_HUB,
        pa.table({"score": [0.5] * 4, "English": EN, "est_Latn": ET}),
        pa.table({"src": pa.array(ET, pa.large_string()), "tgt": pa.array(EN).dictionary_encode()}),
        pa.table(
            {
                "translation": [
                    {"language": ["de", "en", "et"], "translation": ["x", t, s]} for s, t in PAIRS
                ]
            }
        ),
        pa.table(
            {
                "text": pa.array(
                    [[("en", t), ("et", s)] for s, t in PAIRS], pa.map_(pa.string(), pa.string())
                )
            }
        ),
        pa.table(
            {
                "source": EN[:2] + ET[2:],
                "target": ET[:2] + EN[2:],
                "lp": ["en-et"] * 2 + ["et-en"] * 2,
            }
        ),
    ],
    ids=["hub", "flat", "other strings", "variable languages", "map", "both directions"],
)
@pytest.mark.parametrize("save", [parquet, arrow])
def test_layouts(table, save):
    assert read(write("c", save(table))) == PAIRS


def test_a_folder_as_the_hub_saves_it():
    for number in range(2):
        write(f"raw/data-0000{number}-of-00002.arrow", arrow(AS_THE_HUB.slice(2 * number, 2)))
    write("raw/dataset_info.json", "{}")
    write("raw/cache-1a2b3c4d5e6f7a8b.arrow", arrow(AS_THE_HUB))
    write("raw/embeddings.parquet", parquet(pa.table({"id": [1], "vector": [0.5]})))
    assert read("raw") == PAIRS


def test_columns_are_asked_for_and_nulls_are_counted():
    write("c.parquet", parquet(pa.table({"n": range(5), "a": [*EN, "x"], "b": [*ET, None]})))
    assert "2: 'a'" in refusal("c.parquet")
    assert "does not have the columns" in refusal([{"path": "c.parquet", "columns": ["b", "n"]}])
    assert read([{"path": "c.parquet", "columns": ["b", "a"]}]) == PAIRS
    assert corpus_stats()["dropped"] == {"missing_language": 1}


def test_a_sheet_as_people_keep_it():
    rows = [["Translations of 2024"], [], [None, "No", "Estonian", "English", "Note"]]
    rows += [[None, n, *pair] for n, pair in enumerate(PAIRS)]
    rows += [[None, 5, 1990, 2.5, "check", "more"], [None, 6, datetime.date(2024, 1, 2), True]]
    rows += [[None, 7, "a_x000D_b", "c"], [None, 8, "alone"]]
    write("c.xlsx", workbook(notes=[["Read me"]], text=rows, hidden=[["a", "b"]]))
    assert read("c.xlsx") == [*PAIRS, ("1990", "2.5"), ("2024-01-02", "TRUE"), ("a b", "c")]
    assert corpus_stats()["dropped"] == {"empty": 1}


def test_several_sheets():
    headed = [("et", "en"), *PAIRS[:2]]
    assert read(write("c.xlsx", workbook(a=headed, b=[("en", "et"), PAIRS[2][::-1]]))) == PAIRS[:3]
    write("c.xlsx", workbook(a=PAIRS[:2], b=PAIRS[2:]))
    assert read([{"path": "c.xlsx", "columns": [1, 2]}]) == PAIRS
    assert "`notes` has none" in refusal(
        write("c.xlsx", workbook(a=PAIRS, notes=[("Client", "X")]))
    )
    message = refusal(write("c.xlsx", workbook(a=headed, about=[("Author", "Unknown")])))
    assert "`about` has none" in message
    assert "no sheet with two columns" in refusal(write("c.xlsx", workbook(a=[["Tere"]])))


def test_a_text_that_excel_has_made_an_error_of():
    assert "#NAME? in row 5" in refusal(write("c.xlsx", workbook(a=[*PAIRS, ("#NAME?", "- Hi")])))


def test_beside_other_corpora_a_workbook_must_name_its_languages():
    write_pairs("raw/a", PAIRS[:2])
    write("raw/b.xlsx", workbook(a=[("et", "en"), *PAIRS[2:]]))
    write("raw/notes.xlsx", workbook(a=[("Corpus", "Licence"), ("Europarl", "CC0")]))
    write("raw/with-a-password.xlsx", b"\xd0\xcf\x11\xe0" + bytes(99))
    assert read("raw") == PAIRS


def edited(content, old, new):
    """The workbook, with a change to the XML of its first sheet."""
    archive, sheet = zipfile.ZipFile(io.BytesIO(content)), "xl/worksheets/sheet1.xml"
    parts = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in parts[sheet]
    return zipped(parts | {sheet: parts[sheet].replace(old.encode(), new.encode(), 1)})


def test_a_cell_that_is_merged_over_two_rows_gives_no_half_pair():
    rows = [("et", "en", "note"), ("Üks. Kaks.", "One."), (None, "Two."), PAIRS[0], (), *PAIRS[1:]]
    ranges = "".join(f'<mergeCell ref="{each}"/>' for each in ("A2:A3", "A4:A5", "B4:B5", "C2:C8"))
    end = "</sheetData>"
    write("c.xlsx", edited(workbook(a=rows), end, f"{end}<mergeCells>{ranges}</mergeCells>"))
    assert read("c.xlsx") == PAIRS
    assert corpus_stats()["dropped"] == {"merged_cell": 2, "empty": 1}


@pytest.mark.parametrize(
    ("old", "new", "limit"),
    [
        ("<sheetData>", lambda: "<sheetData>" + " " * (33 << 20), "200 times"),
        ("<sheetData>", lambda: "<sheetData>" + "<a>" * 200 + "</a>" * 200, "100 levels"),
        ('<row r="4"', lambda: '<row r="2000000000"', "1,048,576"),
    ],
)
def test_a_workbook_beyond_the_limits(old, new, limit):
    assert limit in refusal(write("c.xlsx", edited(workbook(a=PAIRS), old, new())))


@pytest.mark.parametrize("nested", [False, True])
def test_one_long_text_in_very_many_rows(nested):
    column = pa.DictionaryArray.from_arrays([0] * 8000, ["word " * 200_000])
    table = pa.table({"et": column, "en": column})
    table = pa.table({"translation": table.to_struct_array()}) if nested else table
    write("c.parquet", parquet(table, store_schema=False, compression="zstd"))
    assert "200 times its size" in refusal("c.parquet")
