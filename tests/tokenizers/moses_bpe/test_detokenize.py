import random
from pathlib import Path

import pytest

from nmtflow.tokenizers.moses_bpe import detokenize
from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer, learn
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

DEMO = Path(__file__).parents[3] / "demo"
NOUNS = ["cat", "dog", "bird", "fish", "horse", "mouse", "goat", "frog"]


@pytest.fixture
def learnt(tmp_path):
    """Makes a detokenizer from lines, in which `{}` stands for each of several words in turn."""

    def make(language, *patterns):
        lines = [pattern.replace("{}", noun) for pattern in patterns for noun in NOUNS]
        (tmp_path / "train").write_bytes("".join(f"{line}\n" for line in lines).encode())
        learn(tmp_path / "train", language, tmp_path / "restore.json")
        return Detokenizer(tmp_path / "restore.json")

    return make


def again(detokenizer, language, line):
    return detokenizer.detokenize(WordTokenizer(language).tokenize(line))


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("en", "Tom's [A&B] <i>x</i> | y"),
        ("en", "It’s 10:30, and in 2018: 40 more (about 5%) at $3.50."),
        ("en", "“Yes,” she said."),
        ("en", "The boys’ toys aren’t ‘new’ now, O’Neill."),
        ("en", "The girls' hats and the 'old' coats of the 1990's."),
        ("en", 'He said: "Go home." She said "no" and left.'),
        ("en", 'And so it ends," he said.'),
        ("en", '"They call it "art", I hear."'),
        ("en", "See https://example.org/a_b/c?x=1&y=2#top, or write to a_b@example.org."),
        ("en", "Is it at www.example.org/faq? No."),
        ("en", "Bring pens, ink etc. and go to the U.S. with Mr. Lee."),
        ("en", "Really?! Wait... it ran 1990–95 – or so."),
        ("en", "We ❤️ C++ and 👍🏽 in 🇪🇪 if x >= 2 m²."),
        ("en", "It&apos;s salt &amp; pepper."),
        ("fr", "L'eau d'ici"),
        ("fr", "C’est l’eau d’aujourd’hui."),
        ("et", "Ta ütles 3. mail: „Google'i töö on hea.“"),
        ("de", "Er sagte „ja“ und ‚nein‘ dazu."),
        ("tr", "Ankara'da bugün 'bunu yapma' dedi."),
        ("es", "¿Qué? ¡Hola!"),
        ("ru", "Он сказал: «Да» — и ушёл."),
        ("fa", "می\u200cروم، خوب؟"),
        ("hi", "यह ठीक है।"),
        ("zh", "他说：“你好。”我走了。"),
        ("th", "น้ำดื่ม"),
        ("he", 'ג\'ון אמר: "צה"ל בארה"ב" לח"כים.'),
        ("he", 'הספר "שלום" מ - 1990'),
        ("he", "פרופ׳ כהן אכל צ׳יפס בלוס אנג׳לס עם ד״ר לוי."),
    ],
)
def test_text_comes_back_with_nothing_learnt(learnt, language, line):
    assert again(learnt(language), language, line) == line


@pytest.mark.parametrize(
    ("language", "output", "text"),
    [
        ("et", "", ""),
        ("et", "tere hommi@@", "Tere hommi"),
        ("et", "te@@ re &qu@@ ot; hommi@@ kust &quot;", 'Tere "hommikust"'),
        ("en", "<unk> a b@@ <unk> c </s>", "A b c"),
        ("en", "a &lt; unk &gt;", "A <unk>"),
        ("en", "a &amp; amp ; amp ; b", "A &amp; b"),
        ("en", "“ yes , ” she said . ( so be it . )", "“Yes,” she said. (So be it.)"),
        ("en", "&quot; why ? &quot; she asked .", '"Why?" she asked.'),
        ("en", "&quot; no . &quot; she left .", '"No." She left.'),
        ("en", "- yes .", "- Yes."),
        ("en", "3 men left", "3 men left"),
        ("en", "iPhone sales", "iPhone sales"),
        ("en", "www.example.org is down", "www.example.org is down"),
        ("en", "anti-NATO talk", "Anti-NATO talk"),
        ("en", "it is", "It is"),
        ("tr", "iyi . ılık .", "İyi. Ilık."),
        ("tur", "i\u0307yi", "İyi"),
        ("nl", "ijs smelt", "IJs smelt"),
        ("fr", "l&apos; eau", "L'eau"),
        ("ka", "კარგი", "კარგი"),
    ],
)
def test_a_models_output_becomes_text(learnt, language, output, text):
    assert learnt(language).detokenize(output.split()) == text


def test_french_spacing_is_learnt_and_spares_clock_times(learnt):
    detokenizer = learnt("fr", "Il dit : « Un {} » et le {} ?", "Un {} ! Voici le {} : oui.")
    line = "Elle crie : « Quoi ?! » À 10:30 (ou après) ?"
    assert again(detokenizer, "fr", line) == line


def test_marks_may_face_the_other_way(learnt):
    detokenizer = learnt("de", "Ein {} »{}« hier.")
    assert again(detokenizer, "de", "Das »Haus« steht.") == "Das »Haus« steht."
    detokenizer = learnt("sv", "En ”{}” här.")
    assert again(detokenizer, "sv", "Ett ”hus” står.") == "Ett ”hus” står."


def test_one_frequent_oddity_is_learnt_as_that_alone(learnt):
    detokenizer = learnt("fi", *["Se on n:o yksi {}."] * 20, "Se on {}: kissa.")
    line = "Talo n:o kaksi: iso."
    assert again(detokenizer, "fi", line) == line


def test_tokenized_lines_are_followed_only_if_they_are_the_rule(learnt):
    clean, tokenized = "A {} runs, and stops.", "In ( {} ) 1990 , it ran ."
    output = ["in", "(", "May", ")", "1990", ",", "it", "ran", "."]
    assert learnt("en", clean, clean, tokenized).detokenize(output) == "In (May) 1990, it ran."
    assert learnt("en", tokenized).detokenize(output) == "In ( May ) 1990 , it ran ."


def test_the_case_after_a_colon_is_learnt(learnt):
    output = ["look", ":", "a", "tree"]
    assert learnt("en", "Note: The {} ate the hay").detokenize(output) == "Look: A tree"
    assert learnt("en", "Note: the {} ate the hay").detokenize(output) == "Look: a tree"


def test_names_after_a_colon_teach_no_capital(learnt):
    assert learnt("en", "Note: Mary has a {}").detokenize(["so", ":", "yes"]) == "So: yes"


def test_an_acronym_that_is_also_a_word_is_learnt(learnt):
    detokenizer = learnt(
        "en", "US {} sales rose.", "The {} saw us.", "A {} bit us.", "Some {} ran."
    )
    assert detokenizer.detokenize(["us", "troops", "saw", "us"], "USA väed") == "US troops saw us"
    assert detokenizer.detokenize(["we", "saw", "them"]) == "We saw them"


def test_a_lower_cased_corpus_gets_no_capitals(learnt):
    detokenizer = learnt("en", "a {} ran. 1 more ran.", "the {} ran! the end.")
    assert detokenizer.detokenize(["we", "ran", "!", "so", "be", "it"], "Jah") == "we ran! so be it"


@pytest.mark.parametrize(
    ("source", "output", "text"),
    [
        ("uus fail", "new file", "new file"),
        ("Uus fail", "new file", "New file"),
        ("新文件", "new file", "New file"),
        ("tallinna fail", "Tallinn file", "Tallinn file"),
        ("see on uus.", "it is new .", "It is new."),
    ],
)
def test_a_fragment_starts_as_its_source_does(learnt, source, output, text):
    detokenizer = learnt("en", "The {} is here.", "A {}", "One {}", "old {}")
    assert detokenizer.detokenize(output.split(), source) == text


def test_a_corpus_of_sentences_gives_capitals_whatever_the_source(learnt):
    assert learnt("en", "The {} is here.").detokenize(["new", "file"], "uus fail") == "New file"


def test_the_source_shows_which_way_a_lone_quote_faces(learnt):
    detokenizer, output = learnt("en"), ["we", "say", "&quot;", "go", "on"]
    assert detokenizer.detokenize(output, "Ütleme „mine edasi") == 'We say "go on'
    assert detokenizer.detokenize(output, "Ütleme“ mine edasi") == 'We say" go on'
    output = 'so , " he said . " now'.replace('"', "&quot;").split()
    assert detokenizer.detokenize(output, "Nii,“ ütles ta. „Nüüd") == 'So," he said. "Now'


@pytest.mark.parametrize("language", ["et", "en"])
def test_every_held_out_line_of_the_demo_comes_back(tmp_path, language):
    lines = (DEMO / f"corpus.{language}").read_text(encoding="utf-8").splitlines()
    (tmp_path / "train").write_text("\n".join(lines[500:2000]), encoding="utf-8")
    learn(tmp_path / "train", language, tmp_path / "restore.json")
    detokenizer, tokenizer = Detokenizer(tmp_path / "restore.json"), WordTokenizer(language)
    for line in lines[:500]:
        tokens = tokenizer.tokenize(line)
        first = 0 if tokens[0].isalpha() else 1
        tokens[first] = tokens[first].lower()
        assert detokenizer.detokenize(tokens) == line


def test_any_output_gives_one_tidy_line_and_loses_nothing(learnt):
    plain = {"&quot;": '"', "&apos;": "'", "&amp;": "&", "&lt;": "<", "x@@": "x", "<unk>": ""}
    pieces = [*plain, *"’‘“”„«.,:?!()/@=_-\n\u2028\u0301字7a", "http", "www.a.b", "edge", "..."]
    rng = random.Random(1)
    for language in ("en", "tr"):
        detokenizer = learnt(language, 'Un "{}" : oui ?')
        for _ in range(2000):
            output = rng.choices(pieces, k=rng.randrange(12))
            text = detokenizer.detokenize(output, "".join(rng.choices(pieces, k=4)))
            assert text == " ".join(text.split())
            expected = "".join(plain.get(piece, piece) for piece in output)
            assert text.replace(" ", "").lower() == "".join(expected.split())


def test_only_the_head_is_read_and_a_huge_line_does_not_use_it_up(learnt, monkeypatch):
    head = sum(len(f"Un {noun} ?\n") for noun in NOUNS)
    monkeypatch.setattr(detokenize, "SAMPLE_BYTES", len(NOUNS) * detokenize.MAX_LINE_BYTES + head)
    detokenizer = learnt("fr", "mot? " * 10_000, "Un {} ?", *["Le {}?"] * 100)
    assert detokenizer.detokenize(["quoi", "?"]) == "Quoi ?"
