"""Ordinary files that a reader could take for something else without a word."""

import json

import pytest
from data.support import (
    PAIRS,
    as_csv,
    as_jsonl,
    as_tsv,
    corpus_stats,
    prepare,
    read,
    read_stats,
    refusal,
    sentences,
    side,
    tmx_of,
    unit,
    write,
    write_pairs,
)

from nmtflow.runtime.files import read_lines

TWO = {"source": "a", "target": "b"}
MANY = sentences(300)


def write_sides(render, names=("a", "b"), corpus=PAIRS):
    for number, name in enumerate(names):
        write(name, "".join(render(n, pair[number]) + "\n" for n, pair in enumerate(corpus, 17)))
    return [dict(zip(TWO, names, strict=True))]


def test_references_with_tabs_between_are_several(tmp_path):
    write("t.et", side(PAIRS, 0))
    write("t.en", as_tsv((t, f"Or {t}" * (n != 2)) for n, (_, t) in enumerate(PAIRS)))
    sets, _ = prepare(write_pairs("c", MANY), test="t")
    assert sets["test"] == PAIRS
    [second] = (tmp_path / "out/split").glob("test.en?*")
    assert list(read_lines(second)) == [
        f"Or {t}" if n != 2 else t for n, (_, t) in enumerate(PAIRS)
    ]
    assert "several columns" in refusal("t")  # For training, it is not known what they are.


@pytest.mark.parametrize("row", [lambda s, t: (s, t), lambda s, t: (t, "0.5")])
def test_other_columns_in_a_reference_are_no_references(row):
    write("t.et", side(PAIRS, 0))
    write("t.en", as_tsv(row(*pair) for pair in PAIRS))
    assert "several columns" in refusal(write_pairs("c", MANY), prepare, test="t")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("sr-Latn", "sr-Cyrl"), ("zh_CN", "zh_TW"), ("zh-Hans", "zh-HK")],
)
def test_another_script_is_not_taken(ours, theirs):
    write_pairs("raw/a", PAIRS, (theirs, "en"))
    for corpus in ("raw", "raw/a"):
        assert f"raw/a.{theirs} is not taken for it" in refusal(corpus, source=ours)
    assert read("raw", source=ours[:2]) == PAIRS
    write("c.tmx", tmx_of(unit(**{theirs: "a", "en": "b"})))
    assert f"Its languages: en, {theirs}" in refusal("c.tmx", source=ours)
    assert "cannot tell" in refusal(write("c.tsv", as_tsv([(theirs, "en"), *PAIRS])), source=ours)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("zh-CN", "zh"), ("zh-Hant", "zh_TW"), ("sr-Latn", "srp")]
)
def test_the_same_variety_by_another_name_is_taken(ours, theirs):
    assert read(write_pairs("a", PAIRS, (theirs, "en")), source=ours) == PAIRS


def test_another_country_is_taken_and_said():
    assert read(write_pairs("a", PAIRS, ("et", "en-GB")), target="en-US") == PAIRS
    assert "a.en-GB is taken for `en-US`" in read_stats()["warnings"][0]
    assert read(write_pairs("b", PAIRS, ("et-EE", "de-DE")), target="de") == PAIRS


def test_a_second_reference_on_only_some_lines():
    write("t.et", side(MANY[:10], 0))
    write("t.en", as_tsv((t, "Or so.")[: 1 + (n < 4)] for n, (_, t) in enumerate(MANY[:10])))
    assert "a tab inside 4 of its first 10" in refusal(write_pairs("c", MANY), prepare, test="t")


def test_the_markup_of_talks_and_sittings():
    talk = '<doc docid="1">\n<url>http://example.org/1</url>\n{}<title>{}</title>\n{}\n</doc>\n'
    write("t.et", talk.format("<translator href='x'>A</translator>\n", "Mesilastest", "Tants."))
    write("t.en", talk.format("", "On bees", "Bees dance."))
    assert read("t") == [("Mesilastest", "On bees"), ("Tants.", "Bees dance.")]
    marks = [("<CHAPTER ID=1>",) * 2, ('<SPEAKER ID=1 NAME="A">',) * 2, ("<P>",) * 2]
    assert read(write_pairs("e", [*marks, *PAIRS, marks[2]])) == PAIRS
    menu = [("<b>Paks</b>", "<b>Bold</b>"), ("<tühi>", "<empty>"), *PAIRS]
    menu += [("aadress", "<url>http://example.org</url>"), ("<speaker>Mari</speaker>", "Mari")]
    assert read(write_pairs("m", menu)) == menu


@pytest.mark.parametrize(
    "render",
    [
        "{}\t{}".format,
        "GEN.1.{}\t{}".format,
        "{} ||| {}".format,
        lambda n, text: as_csv([(n, text)])[:-1],
        lambda n, text: as_csv([(n, text)], delimiter=";")[:-1],
        lambda n, text: json.dumps({"id": n, "text": text, "url": "x"}),
        lambda n, text: json.dumps({"id": n, "source": "wikipedia", "content": text}),
    ],
)
def test_sides_with_more_than_the_text(render):
    assert read(write_sides(render)) == PAIRS


def test_sides_that_their_names_explain():
    assert read(write_sides(lambda _, text: json.dumps(text), ("a.jsonl", "b.jsonl"))) == PAIRS
    assert read(write_sides(lambda _, text: as_csv([[text]])[:-1], ("a.csv", "b.csv"))) == PAIRS
    for name, number in (("a", 0), ("b", 1)):
        write(name, as_tsv([("id", "text"), *((str(n), p[number]) for n, p in enumerate(PAIRS))]))
    assert read([TWO]) == PAIRS


def test_ids_that_differ_are_refused_until_the_columns_are_named():
    write("a", as_tsv((str(n), s) for n, (s, _) in zip((1, 2, 3, 4), PAIRS, strict=True)))
    write("b", as_tsv((str(n), t) for n, (_, t) in zip((1, 2, 4, 3), PAIRS, strict=True)))
    assert "line 3 has the id 3 in a, but 4 in b" in refusal([TWO])
    assert read([TWO | {"columns": [2, 2]}]) == PAIRS


@pytest.mark.parametrize(
    ("render", "column"),
    [
        ("{}\tnews\t{}".format, 3),
        ("{1}\t{0}".format, 1),
        (lambda n, text: json.dumps({"title": f"x{n}", "body": text}), "body"),
    ],
)
def test_sides_whose_text_is_in_doubt(render, column):
    assert "it is not clear which holds the text" in refusal(write_sides(render))
    assert read([TWO | {"columns": column}]) == PAIRS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n00:00:01,000 --> 00:00:02,000\nHello\n\n", "subtitles"),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\nHello\n", "subtitles"),
        ('<?xml version="1.0"?>\n<resources><string name="a">Hi</string></resources>\n', "is XML"),
        ('{\n  "open": "Open",\n  "save": "Save"\n}\n', "JSON document"),
        ('/* Menu */\n"a" = "Open";\n"b" = "Save";\n"c" = "Quit";\n', "a key before each text"),
        ("# Menu\n" + "menu.open=Open\n" * 5, "a key before each text"),
    ],
)
def test_syntax_is_not_trained_on(text, cause):
    write("a", text), write("b", text.replace("e", "ä"))
    assert cause in refusal([TWO])


def in_both_directions(keys, codes=("et", "en")):
    rows = [(*p, *codes) if n % 2 else (*p[::-1], *codes[::-1]) for n, p in enumerate(PAIRS)]
    return [dict(zip(keys, row, strict=True)) for row in [*rows, ("Tür", "Door", "de", "en")]]


@pytest.mark.parametrize(
    "records",
    [
        in_both_directions(["source", "target", "src_lang", "tgt_lang"]),
        in_both_directions(["src", "trg", "sl", "tl"], ("est_Latn", "eng_Latn")),
        in_both_directions(
            ["sourceText", "targetText", "sourceLanguage", "targetLanguage"],
            ("Estonian", "English"),
        ),
        [
            {"src": r["s"], "tgt": r["t"], "lang_pair": f"{r['a']}-{r['b']}"}
            for r in in_both_directions("stab")
        ],
    ],
)
@pytest.mark.parametrize("kind", ["jsonl", "tsv"])
def test_each_row_is_read_in_its_own_direction(records, kind):
    table = as_tsv([records[0].keys(), *(each.values() for each in records)])
    write(f"c.{kind}", as_jsonl(records) if kind == "jsonl" else table)
    assert read(f"c.{kind}") == PAIRS
    assert corpus_stats()["dropped"] == {"missing_language": 1}
    assert "has no text in both" in refusal(f"c.{kind}", source="fi")


def test_the_original_language_does_not_turn_named_columns():
    write("c.jsonl", as_jsonl({"source_et": s, "target_en": t, "src_lang": "en"} for s, t in PAIRS))
    assert read("c.jsonl") == PAIRS
    write(
        "c.tsv", as_tsv([("source", "target", "original_language"), *((*p, "en") for p in PAIRS)])
    )
    assert read("c.tsv") == PAIRS


@pytest.mark.parametrize(
    "rows",
    [
        [(str(n), t) for n, (_, t) in enumerate(PAIRS)],
        [("id", "text"), *((f"doc-{n}", t) for n, (_, t) in enumerate(PAIRS))],
        [(s, "0.5") for s, _ in PAIRS],
        [("de", "fr"), *PAIRS],
        [("est", "eng", *pair) for pair in PAIRS],
        [("German", "French"), *PAIRS],
    ],
)
def test_a_table_without_our_two_languages(rows):
    assert "cannot tell which columns" in refusal(write("c.tsv", as_tsv(rows)))


@pytest.mark.parametrize("header", [("et", "en"), ("sentence1", "sentence2"), ("de", "fr")])
def test_a_header_is_no_pair_wherever_it_stands(header):
    write("c.tsv", as_tsv([header, *PAIRS[:2]]) + "\ufeff" + as_tsv([header, *PAIRS[2:]]))
    assert read([{"path": "c.tsv", "columns": [1, 2] if header[0] == "de" else None}]) == PAIRS


@pytest.mark.parametrize("separator", [",", ";", ", "])
@pytest.mark.parametrize("last", [258, 11])
def test_two_stray_quotes(separator, last):
    if (separator, last) == (", ", 11):
        last = 30  # Fewer lines with a space after the comma may as well be one text.
    rows = [list(pair) for pair in MANY]
    rows[9][0], rows[last - 1][0] = f'"{rows[9][0]}', f'{rows[last - 1][0]}"'
    write("c.csv", "".join(separator.join(row) + "\n" for row in rows))
    assert f"stray quote at line 10, which joins the rows up to line {last}" in refusal("c.csv")


def test_line_breaks_inside_a_text_are_no_stray_quotes():
    letter = [("Kallis Tom,\nma tulen, ausalt,\nhomme.", "Dear Tom,\nI come, truly,\ntomorrow.")]
    letter += [('"Jah," ütles ta.\nAusalt.', "Yes."), ("Hind 1,5\neurot", "One euro fifty")]
    write("c.csv", as_csv([*PAIRS, *letter]))
    assert read("c.csv") == [*PAIRS, *(tuple(t.replace("\n", " ") for t in p) for p in letter)]


def test_a_data_sets_own_test_among_the_training_corpora():
    for name in ("train", "test", "contest"):
        write_pairs(f"raw/{name}-0", PAIRS)
    read("raw")
    assert read_stats()["warnings"][0].startswith("the training corpora include test-0. ")
    read("raw", test="raw/test-0")
    assert read_stats()["warnings"] == []


def test_jsonl_for_each_side_in_a_folder():
    write_sides(
        lambda n, text: json.dumps({"id": n, "text": text}), ("a/c.et.jsonl", "a/c.en.jsonl")
    )
    assert read("a") == PAIRS
    assert "{source: FILE, target: FILE}" in refusal("a/c.et.jsonl")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("wmt18/dev", "write sacrebleu:wmt18/dev"),
        ("OPUS-kde4-v2-eng-est", "write mtdata:OPUS-kde4"),
        ("hf:org/name", "download its Parquet"),
    ],
)
def test_hints_for_what_was_meant(name, hint):
    assert hint in refusal(name)
