"""What is surely damaged is mended with no key, and clean text stays as it is."""

import random
from pathlib import Path

import pytest
from data.support import (
    PAIRS,
    PROSE,
    as_csv,
    as_tsv,
    config,
    corpus_stats,
    prepare,
    read,
    read_stats,
    refusal,
    sentences,
    side,
    write,
    write_pairs,
)

from nmtflow.check.reading import read_training
from nmtflow.data import repair
from nmtflow.data.clean import monolingual, scores
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.fetch.find import find_corpora
from nmtflow.data.names import Languages
from nmtflow.data.read.corpus import readers
from nmtflow.evaluate.external import translations
from nmtflow.runtime.files import read_json, read_lines

LANGUAGES = Languages("et", "en")
RAW = [(f'Õun {n} läks koju, "kiiresti".', f"Tom's {n} dogs & cats ran, fast.") for n in range(6)]


def garbled(page):
    return lambda text: text.encode().decode(page)


def tokenized(text):
    spaced = text.replace(",", " ,").replace(".", " .").replace("'", " '")
    return spaced.replace('"k', '" k').replace('i"', 'i "')


def escaped(text):
    return text.replace("&", "&amp;").replace('"', "&quot;").replace("'", "&apos;")


def quoted(text):
    return as_csv([[text]])[:-1]


def in_subwords(text):
    return text.replace("un", "u@@ n").replace("do", "d@@ o")


def damaged(damage, corpus=RAW):
    return [tuple(map(damage, pair)) for pair in corpus]


DAMAGES = [
    (garbled("cp1252"), "fix-encoding"),
    (garbled("cp1257"), "fix-encoding"),
    (garbled("mac-roman"), "fix-encoding"),
    (lambda text: garbled("latin-1")(garbled("latin-1")(text)), "fix-encoding"),
    (quoted, "unquote"),
    (in_subwords, "join-subwords"),
    (lambda text: "▁" + text.replace(" ", " ▁").replace("o", "o "), "join-subwords"),
    (escaped, "unescape"),
    (lambda text: text.replace("&", "&amp;amp;").replace('"', "&quot;"), "unescape"),
    (tokenized, "detokenize"),
    (lambda text: f"\x1b[01;31m\x1b[K{text[:3]}\x1b[m\x1b[K{text[3:]}", "remove-colors"),
]


@pytest.mark.parametrize(("damage", "name"), DAMAGES)
def test_damage_is_mended_and_counted(damage, name):
    assert read(write_pairs("c", damaged(damage))) == RAW
    stats = corpus_stats()
    assert (stats["mended"], stats["doubted"]) == ({name: 6}, name == "detokenize")
    first = stats["mended_examples"][name][0]
    assert (first["line"], first["before"], first["after"]) == (1, damage(RAW[0][0]), RAW[0][0])
    assert read_stats()["warnings"] == []


@pytest.mark.parametrize(("damage", "name"), DAMAGES)
def test_the_key_repair_overrules_us(damage, name):
    write_pairs("c", damaged(damage))
    assert read([{"path": "c", "repair": name}]) == RAW
    assert read_stats()["warnings"] == []
    assert not set(read([{"path": "c", "repair": "none"}])) & set(RAW)
    assert (corpus_stats()["mended"], corpus_stats()["doubted"]) == ({}, True)


def test_naming_one_repair_turns_off_no_other():
    write_pairs("c", damaged(lambda text: tokenized(text).replace("&", "&amp;")))
    assert read([{"path": "c", "repair": ["unescape"]}]) == RAW
    assert "none" in refusal([{"path": "c", "repair": ["none", "unescape"]}])


def test_all_damage_at_once():
    def damage(text):
        return garbled("cp1252")(quoted(in_subwords(escaped(tokenized(text)))))

    corpus = PROSE * 5
    assert read(write_pairs("c", [pair[::-1] for pair in damaged(damage, corpus)])) == corpus


def test_quoting_in_a_tsv_file():
    corpus = [*PROSE, ('Ta ütles "jah".', 'He said "yes".')]
    assert read(write("c.tsv", as_csv(corpus, delimiter="\t"))) == corpus


@pytest.mark.parametrize(
    ("language", "clean"),
    [
        ("et", ["Kirjuta &amp; märgi & asemel.", "HTML-is on &lt; erimärk.", "XML: &gt; ja &lt;"]),
        ("et", ["<b>Tom &amp; Jerry</b>", "Vali <i>A &gt; B</i>.", "Sisse &amp; välja"]),
        ("et", ['"Tere."', '"Jah," ütles ta.', 'Tühi sõne on "".', '"Ei tea."']),
        ("et", ["@@ -1,2 +1,2 @@", "## Pealkiri", "Kiri a@b.ee"]),
        ("et", ["Oota . . .", "Noh . . .", "Jah, muidugi."]),
        ("et", ["Jah , ma tulen, kui saan.", "Ei , ta ei tule, kahjuks."]),
        ("fr", ["Tu viens ?", "Non !", "Il dit : « oui » ; bon.", "C’était l’été.", "L’école."]),
        ("de", ["„Gruß“ und „Fuß“", "Das ist „groß“.", "Er sagt „süß“."]),
    ],
)
def test_clean_text_is_left_alone(language, clean):
    corpus = [(text, f"Line {n}") for n, text in enumerate(clean)]
    assert read(write_pairs("c", corpus, (language, "en")), source=language) == corpus
    assert (corpus_stats()["mended"], corpus_stats()["doubted"]) == ({}, False)


@pytest.mark.parametrize(
    ("language", "tokens", "raw"),
    [
        ("fr", "Qu' a-t-il dit , l ’ ami ? « Non » .", "Qu'a-t-il dit, l’ami ? « Non »."),
        ("de", "Er sagt , „ gut “ ( um 10 : 30 ) .", "Er sagt, „gut“ (um 10:30)."),
        ("en", "Well , the boys ' dog isn 't $ 5 .", "Well, the boys' dog isn't $5."),
        ("en", 'A well @-@ known " cat " , it ’ s 5 % . "', 'A well-known "cat", it’s 5%."'),
    ],
)
def test_tokens_are_joined_as_the_language_writes(language, tokens, raw):
    write_pairs("c", [(tokens, "Üks."), (tokens, "Kaks.")], (language, "et"))
    assert read("c", source=language, target="et")[0][0] == raw


def test_only_the_damaged_part_of_a_joined_corpus_is_mended(monkeypatch):
    clean = [(f"{et} Vali ( a ) või b ?", f"{en} Pick ( a ) or b ?") for et, en in sentences(50)]
    assert read(write_pairs("c", [*clean, *damaged(tokenized, RAW * 4)])) == [*clean, *RAW * 4]

    # Too few of all its lines to show, but most of a stretch.
    monkeypatch.setattr(repair, "_STRETCH_BYTES", 1000)
    monkeypatch.setattr("nmtflow.data.block.CHUNK_BYTES", 500)
    clean = sentences(900)
    assert read(write("d.tsv", as_tsv([*clean, *damaged(in_subwords, RAW * 4)]))) == [
        *clean,
        *RAW * 4,
    ]


def test_swapped_sides_are_exchanged():
    corpus = [*PROSE, ("Jah", "Yes")]
    assert read(write_pairs("c", [pair[::-1] for pair in corpus])) == corpus
    assert (corpus_stats()["mended"], corpus_stats()["doubted"]) == ({"swap-sides": 4}, False)


def test_a_part_in_the_other_direction():
    part = [*PROSE * 2, ("Ok", "OK!"), *PROSE * 2]
    corpus = [*part, ("5", "V"), *(pair[::-1] for pair in part)]
    assert read(write_pairs("c", corpus)) == part * 2
    assert corpus_stats()["dropped"] == {"unknown_direction": 1}


def test_pairs_swapped_at_random():
    rng = random.Random(1)
    corpus = [rng.choice([pair, pair[::-1]]) for pair in PROSE * 20]
    assert read(write_pairs("c", corpus)) == PROSE * 20


def test_swap_sides_leaves_the_part_that_is_right(monkeypatch):
    monkeypatch.setattr(repair, "_STRETCH_BYTES", 1000)
    monkeypatch.setattr("nmtflow.data.block.CHUNK_BYTES", 500)
    write("c.tsv", as_tsv([*PROSE * 20, *[pair[::-1] for pair in PROSE] * 20]))
    assert read([{"path": "c.tsv", "repair": "swap-sides"}]) == PROSE * 40


def test_one_side_that_reads_as_the_other_language_swaps_no_pair():
    clean = [*PROSE * 3, ("Peida { ctrl-cmd-shift-pretty-prefix }{ toggle-pane-key }", "Hide")]
    assert read(write_pairs("c", [*clean, *(pair[::-1] for pair in PROSE * 3)]))[:9] == clean[:9]
    assert corpus_stats()["mended"] == {"swap-sides": 9}


def test_a_language_that_passes_for_its_partner_is_not_swapped():
    """The identifier lacks Võro, and takes much of it for Estonian."""
    corpus = [*[(PROSE[0][0], "Jah.")] * 3, *[("Jah.", PROSE[1][0])] * 9]
    assert read(write_pairs("c", corpus, ("vro", "et")), source="vro", target="et") == corpus
    write_pairs("c", [pair[::-1] for pair in corpus[3:]], ("vro", "et"))
    assert read("c", source="vro", target="et") == corpus[3:]


def own_test(corpus, **keys):
    sets, stats = prepare(
        write_pairs("c", sentences(9)), test={"path": write_pairs("t", corpus), **keys}
    )
    return sets["test"], stats["warnings"]


@pytest.mark.parametrize("damage", [garbled("cp1252"), quoted])
def test_an_own_set_is_mended_in_encoding_and_quoting(damage):
    test, [warning] = own_test(damaged(damage))
    assert test == RAW and "repair: none" in warning


def test_one_quoted_line_in_a_test_set_is_enough():
    test, _ = own_test([*sentences(200, seed=1), ("Ta ütles jah.", '"He said ""yes""."')])
    assert test[-1][1] == 'He said "yes".'


@pytest.mark.parametrize(("damage", "name"), [(tokenized, "detokenize"), (escaped, "unescape")])
def test_an_own_set_keeps_what_published_sets_have_too(damage, name):
    test, warnings = own_test(damaged(damage))
    assert test == damaged(damage) and f"repair: {name}" in warnings[0]


@pytest.mark.parametrize(
    ("right", "corpus", "name"),
    [
        (PROSE, [pair[::-1] for pair in PROSE], "swap-sides"),
        (RAW, damaged(in_subwords), "join-subwords"),
    ],
)
def test_an_own_set_whose_score_would_mean_nothing_is_refused(right, corpus, name):
    assert f"repair: {name}" in refusal(corpus, own_test)
    assert own_test(corpus, repair=name) == (right, [])
    assert own_test(corpus, repair="none") == (corpus, [])


def test_a_test_set_of_sacrebleu_is_scored_as_it_is_published():
    write_pairs("t", corpus := damaged(quoted), ("src", "ref"))
    files = [
        Source(path=Path(name), url="https://example.org/t.tgz") for name in ("t.src", "t.ref")
    ]
    [reading] = readers([Corpus(name="t", files=files)], LANGUAGES)
    [block] = reading.blocks(LANGUAGES, training=False)
    assert block.source[0].as_py().decode() == f"{corpus[0][0]}\n"


def test_every_step_sees_the_mended_text():
    corpus = damaged(lambda text: escaped(tokenized(text)))
    found = find_corpora(config(write_pairs("c", corpus))).train
    [batch] = scores.batches(found, list(LANGUAGES))
    assert list(zip(batch.sources, batch.targets, strict=True)) == RAW
    assert sorted(map(tuple, read_training(found[0], LANGUAGES)["sample"])) == sorted(RAW)

    text = Corpus(name="m", files=[Source(path=Path(write("m.en", side(corpus, 1))))], side=1)
    monolingual.read([text], list(LANGUAGES), 1, "m", Path("out/m"), Path("out/m.json"))
    assert sorted(read_lines(Path("out/m"))) == [target for _, target in RAW]
    mended = read_json(Path("out/m.json"))["corpora"]["m"]["mended"]
    assert mended == {"unescape": 6, "detokenize": 6}


def test_a_system_is_mended_only_on_request():
    file = Source(path=Path(write("system.en", side(corpus := damaged(quoted), 1))))
    for repairs, right in (([], corpus), (["unquote"], RAW)):
        system = Corpus(name="system", files=[file], side=1, repair=repairs)
        assert translations(system, LANGUAGES, "test", 6) == [target for _, target in right]


def test_repairs_that_could_go_too_far():
    write_pairs("c", [("dÅ¯m a stÅ¯l", "Smith &amp; Sons; 1900")], ("cs", "en"))
    entry = {"path": "c", "repair": ["fix-encoding", "unescape"]}
    assert read([entry], source="cs") == [("dům a stůl", "Smith & Sons; 1900")]


def test_repairs_leave_clean_text_alone():
    clean = [*PAIRS, ("Hind on 10 % & rohkem", "See example.org/?a=1&copy=2&notes;")]
    every = ["detokenize", "unescape", "join-subwords", "unquote", "fix-encoding"]
    assert read([{"path": write_pairs("c", clean), "repair": every}]) == clean


def test_accelerator_marks_are_removed_and_names_are_not():
    marked = {
        ("_Veerg", "_Column"): ("Veerg", "Column"),
        ("~Fail", "File"): ("Fail", "File"),
        ("Sal&vesta kõik", "Save &all"): ("Salvesta kõik", "Save all"),
        ("開く(_O)", "_Open"): ("開く", "Open"),
    }
    names = [
        ("Ava my_file", "Open my_file"),
        ("Anna faili_nimi", "Give file_name"),
        ("Kutsu _init", "Call _init"),
        ("Uus T&A", "New R&D"),
    ]
    assert read(write("c.tsv", as_tsv([*marked, *names]))) == [*marked.values(), *names]
    assert corpus_stats()["mended"] == {"remove-accelerators": 4}


def test_a_manual_keeps_the_few_names_that_look_like_labels():
    names = [(f"Kutsu loe_fail {n}", f"Call read_file {n}") for n in range(100)]
    alike = [(f"Vaata `~{n}.get`", f"See `~{n}.get`") for n in ("Counter", "Handler", "Barrier")]
    manual = [*names, *alike, ("Y_andmed on C2", "Y_data is C2")]
    assert read(write("c.tsv", as_tsv(manual))) == manual
