import csv

import pytest
from data.support import (
    PAIRS,
    as_csv,
    as_jsonl,
    as_tsv,
    corpus_stats,
    prepare,
    read,
    refusal,
    sentences,
    write,
    write_pairs,
)

BACKWARDS = [pair[::-1] for pair in PAIRS]
NUMBERED = [(str(i), *pair) for i, pair in enumerate(PAIRS)]


@pytest.mark.parametrize(
    "header",
    [
        ("en", "et"),
        ("EN ", " ET"),
        ("en-US", "et_EE"),
        ("eng_Latn", "est_Latn"),
        ("English", "Estonian"),
        ("English (UK)", "Estonian sentence"),
        ("Inglise keel", "Eesti keel"),
        ("inglise", "eesti"),
        ("English", "Eesti"),
        ("text_en", "text_et"),
        ("Target", "Source"),
        ("tgt", "src"),
        ("targetText", "sourceText"),
        ("translation", "original"),
        ("Source (en)", "Target (et)"),
    ],
)
def test_a_header_names_the_sides(header):
    assert read(write("c.tsv", as_tsv([header, *BACKWARDS]))) == PAIRS


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("header", [[], [("et", "en")]])
def test_separators(separator, quoting, header):
    text = as_csv(header + PAIRS, delimiter=separator, quoting=quoting)
    assert read(write("c.csv", text)) == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "My corpus\n\n" + as_csv([("et", "en"), *PAIRS]),
        "My corpus,\nExported,2024-01-01\n,\n" + as_csv([("et", "en"), *PAIRS]),
        "My corpus\n\n" + as_csv(PAIRS),
        "sep=;\n" + as_csv(PAIRS, delimiter=";"),
        as_csv([("Source", "Target"), ("et", "en"), *PAIRS]),
        as_csv([("", "et", "en"), *NUMBERED]),
        as_csv([("source", "et", "en"), *NUMBERED]),
        as_csv([("id", "source", "target"), *NUMBERED]),
        as_csv([(*pair, "") for pair in PAIRS]) + ",,\n,,\n",
        as_csv([("et", "en"), *((*pair, "") for pair in PAIRS)]),
    ],
)
def test_as_spreadsheets_export_it(text):
    assert read(write("c.csv", text)) == PAIRS


def test_commas_in_sentences_are_not_the_separator():
    corpus = [("Tere, sõber", "Hello, friend"), ("Jah, aitäh", "Yes, thanks")]
    assert read(write("c.csv", as_csv(corpus, delimiter=";"))) == corpus


def test_triple_bars():
    assert read(write("c.et-en", "".join(f"{s} ||| {t}\n" for s, t in PAIRS))) == PAIRS


def test_tsv_has_no_quoting():
    corpus = [('"Tere', "Hello"), ('"Jah"', '"Yes"'), ('aitäh"', "thanks")]
    assert read(write("c.tsv", as_tsv(corpus))) == corpus


def test_tsv_with_quotes_around_every_text():
    assert read(write("c.tsv", as_csv(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL))) == PAIRS


def test_a_quoted_line_break_is_a_space():
    assert read(write("c.csv", '"üks\r\nkaks","a\rb"\nc\rd,e\n')) == [
        ("üks kaks", "a b"),
        ("c d", "e"),
    ]


@pytest.mark.parametrize("columns", [[2, 3], ["Lause", "tõlge"], [2, "Tõlge"]])
def test_columns(columns):
    write("c.tsv", as_tsv([("nr", "Lause", "Tõlge"), *NUMBERED]))
    assert read([{"path": "c.tsv", "columns": columns}]) == PAIRS


def test_columns_of_a_table_with_no_header():
    write("est.txt", as_tsv((*pair, "credits") for pair in BACKWARDS))
    assert read([{"path": "est.txt", "columns": [2, 1]}]) == PAIRS
    assert "does not have the columns [2, 4]" in refusal([{"path": "est.txt", "columns": [2, 4]}])


@pytest.mark.parametrize(
    "rows",
    [
        NUMBERED,
        [("id", "original", "translation"), *NUMBERED],
        [("en", "et", "en"), *NUMBERED],
        [("en", "source", "target language"), *NUMBERED],
        [("en", "de"), *PAIRS],
        [("English", "lause"), *PAIRS],
    ],
)
def test_doubt_asks_for_columns(rows):
    message = refusal(write("c.tsv", as_tsv(rows)))
    assert "c.tsv" in message and "`columns`" in message and repr(rows[0][1]) in message


@pytest.mark.parametrize("row", ["lonely", "a\tb\tc", "a\tb\t", "\ta\tb"])
@pytest.mark.parametrize("place", [0, 7])
def test_a_row_of_another_width(row, place):
    corpus = sentences(200)
    write("c.tsv", as_tsv([*corpus[:place], [row], *corpus[place:]]))
    assert read("c.tsv") == corpus
    assert [example["line"] for example in corpus_stats()["examples"]["malformed"]] == [place + 1]
    assert f"line {place + 1} " in refusal(write_pairs("other", corpus), prepare, test="c.tsv")
    write("c.tsv", as_tsv([*corpus[:place], [row], *corpus[place:20]]))
    assert f"line {place + 1} (1 of 21" in refusal("c.tsv")


def test_a_quote_that_is_never_closed_loses_no_line_silently():
    text = as_csv(sentences(300)) + '"open,x\n' + as_csv(sentences(300, seed=1))
    assert "line 301 (301 of 601" in refusal(write("c.csv", text))


def test_one_side_is_no_table():
    assert "is not a table" in refusal(write("news.txt", "Well, hello.\nYes, you.\nBye.\n"))


@pytest.mark.parametrize(
    "record",
    [
        lambda s, t: {"en": t, "et": s, "id": 1},
        lambda s, t: {"source": "web", "translation": {"eng": t, "est": s}},
        lambda s, t: {"target": t, "source": s, "source_lang": "et", "target_lang": "en"},
        lambda s, t: {"en": {"text": t}, "et": {"text": s}},
        lambda s, t: [s, t],
    ],
)
def test_jsonl_records(record):
    assert read(write("c.jsonl", as_jsonl(record(*pair) for pair in PAIRS))) == PAIRS


def test_jsonl_keys_in_doubt():
    write("c.jsonl", as_jsonl({"b": t, "a": {"x": s}} for s, t in PAIRS))
    assert "`columns`" in refusal("c.jsonl")
    assert read([{"path": "c.jsonl", "columns": ["a.x", "b"]}]) == PAIRS


def test_jsonl_faults_are_counted():
    corpus = sentences(300)
    faults = '{"de": "x", "en": "y"}\n{"et": null, "en": "y"}\n{"et": "x", "en"\n\n'
    faults += '{"et": "\\ud800", "en": "y"}\n{"et": 1.50, "en": "a\\nb"}\n'
    write("c.jsonl", faults + as_jsonl({"et": s, "en": t} for s, t in corpus))
    assert read("c.jsonl") == [("1.50", "a b"), *corpus]
    assert corpus_stats()["dropped"] == {"bad_encoding": 1, "malformed": 1, "missing_language": 2}


@pytest.mark.parametrize(
    "text", ['[{"et": "a", "en": "b"}, {"et": "c", "en": "d"}]', '[\n {\n"et": "a"']
)
def test_json_is_not_jsonl(text):
    assert "Convert it to JSONL" in refusal(write("c.json", text))


@pytest.mark.parametrize("depth", [101, 100_000])
def test_jsonl_nesting(depth):
    write("c.jsonl", '{"et": "a", "en": "b", "x": ' + "[" * depth + "]" * depth + "}\n")
    assert "100 levels deep at line 1" in refusal("c.jsonl")


def test_a_pair_that_reads_like_a_header_is_a_pair():
    corpus = [*PAIRS, ("Source", "Target"), ("a", "b")]
    assert read(write("c.tsv", as_tsv(corpus))) == corpus


def test_a_column_of_numbers_is_no_language():
    write("c.tsv", as_tsv([("id", "teks", "en"), *NUMBERED]))
    assert "`columns`" in refusal("c.tsv", source="id")


def test_a_csv_with_tabs_and_no_quoting():
    assert read(write("c.csv", as_tsv(PAIRS))) == PAIRS


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("ru", ("Английский язык", "Русский язык")),
        ("fr", ("Texte anglais", "Texte français")),
        ("de-AT", ("Englisch", "Deutsch")),
        ("zh", ("英语", "中文")),
    ],
)
def test_a_header_in_one_of_the_two_languages(source, header):
    assert read(write("c.csv", as_csv([header, *BACKWARDS])), source=source) == PAIRS


def test_a_pair_about_a_language_is_no_header():
    corpus = [("Eesti keel", "Estonian language"), *PAIRS]
    assert read(write("c.tsv", as_tsv(corpus))) == corpus


@pytest.mark.parametrize("before", [0, 600])
@pytest.mark.parametrize(
    "pair",
    [
        ("Üks\nkaks", "One two"),
        ("Üks kaks", "One\ntwo"),
        ('Üks\r\n\r\n"kaks"', "One\ntwo\nthree"),
        ("Üks\tkaks", "One two"),
    ],
)
def test_tsv_with_a_line_break_inside_quotes(pair, before):
    corpus = [*sentences(before), pair, *sentences(3, seed=1)]
    write("c.tsv", as_csv(corpus, delimiter="\t", lineterminator="\r\n"))
    assert read("c.tsv") == [tuple(" ".join(text.split()) for text in each) for each in corpus]


def test_quotes_that_open_and_close_in_other_rows_of_tsv_are_text():
    corpus = [*PAIRS, ("Tere", '"Hello'), ('aitäh"', "thanks"), ('"Jah', "Yes"), ("ei", 'no"')]
    assert read(write("c.tsv", as_tsv(corpus))) == corpus
