"""What is done to a line before and after the model, with a model whose answers a test writes.

test_pretrained.py gives the same kinds of text to a real model.
"""

import random
import re
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtflow.config.search import Search
from nmtflow.data.spans import find_spans
from nmtflow.data.words import letters
from nmtflow.model import checks, layout, translator
from nmtflow.model.casing import Recased
from nmtflow.model.checks import without_loops
from nmtflow.model.decoder import LOST_CAPITALS, Hypothesis, with_capitals
from nmtflow.model.segments import TextProcessor
from nmtflow.model.sentences import sentence_starts
from nmtflow.tokenizers import MARKS, PLACEHOLDERS, TAG_MARKS, TERM_MARKS, mark_subwords
from nmtflow.tokenizers.sentencepiece import MODEL, SentencePiece

FIRST, SECOND = PLACEHOLDERS[:2]
(OPEN, CLOSE), *_ = TAG_MARKS
ENGLISH = (Path(__file__).parents[2] / "demo/corpus.en").read_text().splitlines()[:1000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("scripted")
    SentencePieceTrainer.train(
        sentence_iterator=iter([*ENGLISH, *map(chr, range(33, 127)), *"äöüßÄÖÜõутро"]),
        model_prefix=made / Path(MODEL).stem,
        **{"vocab_size": 540, "character_coverage": 1, "byte_fallback": True, "minloglevel": 2},
    )
    return made


@pytest.fixture
def model(folder, monkeypatch):
    """Makes a translator whose beam for a segment is `answer(text)`, one text or several.

    With `alike`, a target word is likely only if the source has the word that it translates.
    """
    pieces = SentencePieceProcessor(str(folder / MODEL))

    def encoded(text):
        parts = re.split(f" ?([{MARKS}])", text)
        own = (
            [f"▁{each}"] if each in {*MARKS} else pieces.encode_as_pieces(each) for each in parts
        )
        found = list(own)
        for before, part, subwords in zip(parts[1::2], parts[2::2], found[2::2], strict=True):
            if before and subwords and part[0] != " ":
                subwords[:1] = filter(None, [subwords[0].lstrip("▁")])
        return [each for subwords in found for each in subwords]

    def make(answer=str, marks=MARKS, alike=None, target="en-GB", template=(), **search):
        class Scripted:
            def __init__(self, *_):
                self.vocabulary = list(map(pieces.id_to_piece, range(len(pieces))))
                self.vocabulary += mark_subwords(SentencePiece, marks)

            def hypotheses(self, sources):
                answers = {each: answer(SentencePiece.join(each)) for each in sources}
                beams = {s: [a] if isinstance(a, str) else a for s, a in answers.items()}
                return {
                    source: [Hypothesis(encoded(text), -n / 10) for n, text in enumerate(beam, 1)]
                    for source, beam in beams.items()
                }

            def scores(self, pairs):
                return {pair: list(self._scores(*pair)) for pair in pairs}

            def _scores(self, source, target):
                known = {(alike or {}).get(w, w) for w in SentencePiece.join(source).split()}
                words = iter(SentencePiece.join(target).split())
                for each in target:
                    yield -5 * (each[0] == "▁" and next(words, "").strip(",.") not in known)

        manifest = layout.Manifest(
            "en", target, "sentencepiece", False, layout.Template((), template)
        )
        monkeypatch.setattr(layout, "read_manifest", lambda *_, **__: manifest)
        monkeypatch.setattr(translator, "Decoder", Scripted)
        made = translator.LineTranslator(folder, Search(**search), 1, "cpu")
        return lambda line: next(made.results([line]))

    return make


def shown(model, line, **options):
    """Returns what the model is given for a line."""
    seen = []
    model(lambda text: seen.append(text) or text, **options)(line)
    return seen


@pytest.mark.parametrize(
    ("language", "parts"),
    [
        ("en", ["A dog runs.", "A woman sings.", "Two boys play football."]),
        ("en", ["Dr. Lee came in 2018.", "See http://a.org/x?y=1!z."]),
        ("en", ["Ask Ann.Lee@Example.org or www.Example.org/X?A.", "Go."]),
        ("en", ["He is 25.", "She is 30."]),
        ("ka", ["როგორ ხარ?", "კარგად NATO."]),
        ("en", ["3. Open the door."]),
        ("en", ["a dog runs.", "a man sings."]),
        ("de", ["Er ist der 3. Mann.", "Gut."]),
        ("et", ["Ta tuli 3. mail.", "2018. aastal läks ta ära."]),
        ("hy", ["Բարեւ։", "Ինչպես ես։"]),
        ("am", ["ሰላም ነው።", "እንዴት ነህ።"]),
        ("hi", ["यह घर है।", "वह पेड़ है।"]),
        ("zh", ["他来了。", "她说：“好。”"]),
        ("ar", ["كيف حالك؟", "أنا بخير."]),
    ],
)
def test_sentences(language, parts):
    text = " ".join(parts)
    starts = [0, *sentence_starts(text, language), len(text)]
    assert [text[start:end].strip() for start, end in pairwise(starts)] == parts


SHOP = ["The shop is shut.", "We are away.", "My aunt has the key.", "Please call."]
ITEMS = [f"a {word} car that stands near the old wooden door;" for word in SHOP[2].split()[:4] * 2]


@pytest.mark.parametrize(
    ("line", "segments"),
    [
        (f'"{" ".join(SHOP)}"', SHOP),
        (f"({' '.join(SHOP)})", SHOP),
        (f"He said: “{' '.join(SHOP)}” He left.", ["He said:", *SHOP, "He left."]),
        (" ".join(ITEMS), ITEMS),
        ("Good morning. Доброе утро. The door is open.", ["Good morning.", "The door is open."]),
        ("We won 🎉", ["We won"]),
        ("Mr. Dvořák in Łódź", [f"Mr. {FIRST} in {SECOND}"]),
        ("Pay ¥3000 now", [f"Pay {FIRST} 3000 now"]),
        ("Please see Fig. 3 of Vol. 2.", ["Please see Fig. 3 of Vol. 2."]),
        ("We had approx. 40 dogs.", ["We had approx. 40 dogs."]),
        ("<p>The shop is shut.</p>", SHOP[:1]),
        ("<b>Save</b>", ["Save"]),
        ("<li><em>A dog runs.</em></li>", ["A dog runs."]),
        ("<td>A dog</td><td>a cat</td>", ["A dog", "a cat"]),
        ("Go <b>home. Then</b> sleep.", ["Go", "home.", "Then", "sleep."]),
        ("Go home.\\nThen sleep\\nwell.", ["Go home.", "Then sleep well."]),
        ("Click <b>Save</b> to go on.", [f"Click {OPEN} Save {CLOSE} to go on."]),
        ("Use <b>this &amp; that</b>", [f"Use {OPEN} this & that {CLOSE}"]),
        (
            "You have {n, plural, one {# letter} other {# letters}}.",
            ["You have", f"{FIRST} letter", f"{FIRST} letters"],
        ),
        ("    The name\tThe red house ", ["The name", "The red house"]),
        ("_Open", ["Open"]),
        *((f"{each} {SHOP[0]}", SHOP[:1]) for each in ("-", "  •", "1.", "(12)")),
        ("~File", ["File"]),
        ("Go to the <a></a>red house", ["Go to the red house"]),
        ("<p class=note>Go <!-- note --> home.", ["Go home."]),
        ("Go <b0>home</b0> {b>now<b}.", [f"Go {OPEN} home {CLOSE} {' now '.join(TAG_MARKS[1])}."]),
        *((each, []) for each in ("***", "12:45", "https://example.org/a", "{0}: %s", "— 3 —")),
    ],
)
def test_what_the_model_sees_and_that_copying_it_gives_the_line_back(model, line, segments):
    assert shown(model, line) == segments
    assert model()(line).translation == line


CODES = [
    *("https://example.org/A_b?x=1&Y=2#top", "www.Example.org", "example.com/a", "t.co/Ab1"),
    *("https://en.wikipedia.org/wiki/Bee_(film)", "Ann.Lee+x@mail.example.org", "C:\\new\\a.txt"),
    *("{0}", "{name}", "{{user}}", "${HOME}", "%s", "%1$d", "%(name)s", "%.2f", "%1", "AB12345"),
    *("jürgen@example.de", "https://ja.wikipedia.org/wiki/東京", "+1 (555) 123-4567", FIRST),
    *("$1", "$name$", "%PRODUCTNAME", "%@", "&brandName;", "<my-tag>", ":name", "`git add -p`"),
    *('<img src="a.png"/>', "<code>a = b</code>", "{n, number}"),
    *("{% include a.html %}", '{{< ref "a.md" >}}', "{{ page.date | date: '%Y' }}"),
]


@pytest.mark.parametrize("frame", ["See {} now.", "See {}.", "See it ({}), then.", "{} is new"])
def test_a_code_is_masked_and_comes_back(model, frame):
    copy = model()
    for code in CODES:
        line = frame.replace("{}", code)
        assert [line[each.start : each.end] for each in find_spans(line)] == [code]
        assert copy(line).translation == line


@pytest.mark.parametrize(
    "line",
    ["50% of 120 came at 12:45.", "A B-52, e.g. this: a < b > c.", "It is <not set> & $5.50"],
)
def test_ordinary_signs_are_no_codes(line):
    assert not find_spans(line)


def test_the_users_own_codes(model):
    assert shown(model, "Ask @@the boss@@ now", protect=("@@.*?@@",)) == [f"Ask {FIRST} now"]


def test_a_pretrained_model_gets_stand_ins_that_it_can_copy(model):
    options = {"marks": "", "template": ["x"]}
    assert shown(model, "Send %s to X1 {0}.", **options) == ["Send X2 to X1 X3."]
    assert model(lambda _: "An x2 geht X 1.", **options)("Send %s to {0}.")[0] == "An {0} geht %s."


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"{SECOND} kommt dann vor {FIRST}.", "%d kommt dann vor {0}."),
        (f"Ein {FIRST} {FIRST} und {PLACEHOLDERS[3]} so.", "Ein {0} und so %d."),
        ("Nichts <b>davon da %s.", "Nichts {0} davon da %d."),
        ("", "{0} %d"),
        (f"他有 {FIRST} 只和 {SECOND}。", "他有{0}只和%d。"),
    ],
)
def test_a_code_that_the_model_mistreats(model, written, expected):
    assert model(lambda _: written)("Take {0} and then take %d.").translation == expected


@pytest.mark.parametrize(
    ("marks", "written"),
    [
        (MARKS, f"Drücke {OPEN} Speichern, {CLOSE} um weiter zu gehen."),
        (MARKS, f"Drücke {CLOSE} Speichern, um {OPEN} weiter zu gehen."),
        (PLACEHOLDERS, "Drücke Speichern, um weiter zu gehen."),
    ],
)
def test_tags_hold_the_translation_of_their_words(model, marks, written):
    found = model(lambda _: written, marks, {"Save": "Speichern"})("Click <b>Save</b> to go on.")
    assert found.translation == "Drücke <b>Speichern</b>, um weiter zu gehen."


def test_only_a_capital_shows_that_a_tag_parts_two_words(model):
    line = "Use <b>File</b><i>Open</i> and <u>c</u>lose"
    assert shown(model, line, marks=PLACEHOLDERS) == ["Use File Open and close"]


def test_nested_tags_follow_their_words_to_another_place(model):
    alike = {"red": "rouge", "car": "voiture", "new": "neuve"}
    translate = model(lambda _: "Une voiture rouge et neuve & belle", "", alike)
    found = translate("A <u>new</u> <b><i>red</i> car</b> here").translation
    assert found == "Une <b>voiture <i>rouge</i></b> et <u>neuve</u> &amp; belle"


@pytest.mark.parametrize(
    ("target", "line", "written", "expected"),
    [
        (
            "de",
            "25,000 men, 100,000 guests",
            "25 000 Leute, 100,000 Gäste",
            "25.000 Leute, 100.000 Gäste",
        ),
        ("de", "It is 1,234.56 dollars.", "Es sind 1.234,56 Dollar.", "Es sind 1.234,56 Dollar."),
        ("de", "It is 1,234.56 dollars.", "Es sind 1,234.56 Dollar.", "Es sind 1.234,56 Dollar."),
        ("et", "It is 1,234.5 kg.", "See on 1,234.5 kg.", "See on 1\xa0234,5 kg."),
        (
            "de",
            "It has 2.5 kg in Python 3.11",
            "Es hat 2.5 kg in Python 3.11",
            "Es hat 2,5 kg in Python 3.11",
        ),
        ("de", "We meet 2 men at 3 pm", "Wir treffen zwei Männer um 15 Uhr", None),
        ("de", "It came on 2018-03-04", "Es kam am 4. März 2018", None),
        ("zh", "It has 100,000 words", "它有10万个词语", None),
        ("de", "The 2.5 GB of v1.2.3", "Die 2.5 GB von v1.2.3", "Die 2,5 GB von v1.2.3"),
        ("de", "Call 555 123 456 now", "Ruf jetzt 555 123 456 an", None),
        ("tr", "It rose by 5%", "%5 arttı", None),
        ("en-GB", "It is 1 dollar", "That is $1", None),
        ("fa", "We have 25 files", "ما ۲۵ پرونده داریم", None),
    ],
)
def test_a_number_keeps_its_value_in_the_targets_spelling(model, target, line, written, expected):
    found = model(lambda _: written, target=target)(line)
    assert (found.translation, found.flags) == (expected or written, [])


def test_a_number_that_the_model_changes_is_masked(model):
    answers = {"3 files and 25 folders": "Die Datei und 5 Ordner"}
    translate = model(lambda text: answers.get(text, f"{FIRST} Dateien und {SECOND} Ordner"))
    assert translate("3 files and 25 folders").translation == "3 Dateien und 25 Ordner"


def test_a_number_stays_whole_if_the_model_cannot_write_a_part_of_it(model, monkeypatch):
    monkeypatch.setattr(TextProcessor, "_can_write", lambda _, character: character not in "6/")
    line = "Pay 1,234.56 on 12/05/2024"
    assert shown(model, line) == [f"Pay {FIRST} on {SECOND}"]
    assert model(target="de")(line).translation == "Pay 1.234,56 on 12/05/2024"


def test_a_number_keeps_its_minus(model):
    beam = ["Es sind 2,5 Grad von 3 bis 4", "Es sind -2.5 Grad von 3 bis 4"]
    line, expected = "It is -2.5 degrees at 3-4", "Es sind -2,5 Grad von 3 bis 4"
    assert model(lambda _: beam, target="de")(line).translation == expected
    masked = model(
        lambda text: beam[0].replace("2,5", FIRST if FIRST in text else "2,5"), target="de"
    )
    assert masked(line).translation == expected


TERMS = (("car", "Wagen"), ("car key", "Zündschlüssel"))


def test_a_term_is_annotated_and_the_model_may_inflect_it(model):
    first, middle, last = TERM_MARKS
    [seen, *_] = shown(model, "The door of my Cars", glossary=TERMS, match_case=False)
    assert seen == f"The door of my {first} Cars {middle} Wagen {last}"
    found = model(lambda _: "Die Tür des Wagens", glossary=TERMS, target="de")("The car door")
    assert (found.translation, found.flags) == ("Die Tür des Wagens", [])


def test_tags_hold_a_masked_term(model):
    answers = {f"It is my {FIRST}": f"{FIRST} ist das, was mir gehört"}
    terms = (("car", "roter Wagen"),)
    translate = model(lambda text: answers.get(text, "Nichts"), PLACEHOLDERS, glossary=terms)
    found = translate("It is my <b>car</b>").translation
    assert found == "<b>Roter Wagen</b> ist das, was mir gehört"


def test_a_name_keeps_the_glossarys_capitals(model):
    translate = model(lambda _: "Öffne word und ios", glossary=(("Word", "Word"), ("iOS", "iOS")))
    assert translate("Now open Word and iOS").translation == "Öffne Word und iOS"


@pytest.mark.parametrize(
    ("marks", "answers"),
    [
        ("", {"My car keys": ["Mein Autoschlüssel", "Mein Zündschlüssel"]}),
        ("", {"My car keys": "Mein Autoschlüssel", "My Zündschlüssel": "Mein Zündschlüssel"}),
        (PLACEHOLDERS, {"My car keys": "Mein Autoschlüssel", f"My {FIRST}": f"Mein {FIRST}"}),
    ],
)
def test_a_term_is_used_by_a_model_that_never_learnt_annotations(model, marks, answers):
    translate = model(answers.__getitem__, marks, glossary=TERMS, target="de")
    assert translate("My car keys").translation == "Mein Zündschlüssel"


LONG = "The old man walks slowly through the park with his dog"
GOOD = "Der alte Mann geht mit seinem Hund langsam durch den Park"


@pytest.mark.parametrize(
    ("kind", "line", "bad", "good"),
    [
        ("omission", LONG, "Der Mann", GOOD),
        ("loop", LONG, f"{GOOD} und geht und geht und geht", GOOD),
        ("copy", LONG, LONG, GOOD),
        ("language", LONG, "Le vieil homme marche lentement dans le parc avec son chien", GOOD),
        ("number", "On the 25th floor", "Im 5. Stock", "Im 25. Stock"),
        ("code", "Open %s now", "Jetzt öffnen", f"Jetzt {FIRST} öffnen"),
        ("term", "My old car", "Mein altes Auto", "Mein alter Wagen"),
    ],
)
def test_a_fault_is_flagged_unless_the_beam_has_a_better_translation(model, kind, line, bad, good):
    flagged, rescued = (
        model(lambda _, beam=beam: beam, target="de", glossary=TERMS)(line)
        for beam in ([bad], [bad, good])
    )
    assert [flag.partition(": ")[0] for flag in flagged.flags] == [kind]
    assert (rescued.translation, rescued.flags) == (good.replace(FIRST, "%s"), [])


def test_a_sentence_that_the_model_gives_up_on_is_cut(model):
    answers = {f"{LONG}, {LONG}.": "Der Mann.", f"{LONG},": f"{GOOD}.", f"{LONG}.": f"{GOOD}."}
    found = model(answers.__getitem__, target="de")(f"{LONG}, {LONG}.")
    assert (found.translation, found.flags) == (f"{GOOD}, {GOOD}.", [])


def test_a_memorys_tags_do_not_hide_a_held_out_sentence():
    assert letters("Click <g1>Save</g1><x2/>.") == letters("Click Save")


def unruly(text):
    """Drops, doubles and shuffles words, and makes up others."""
    draw = random.Random(text)
    words = [each for each in text.split() for _ in range(draw.choice((0, 1, 1, 1, 2)))]
    words += draw.sample([*MARKS, "<b>", "</i>", "%s", "&", "<", "X1", "🎉", "{0}"], 2)
    draw.shuffle(words)
    return draw.choice([text, "", " ".join(words), " ".join(words)])


@pytest.mark.parametrize(
    ("marks", "template"), [(MARKS, ()), (PLACEHOLDERS, ()), ("", "x"), ("", ())]
)
def test_each_span_is_there_once_and_well_nested_whatever_the_model_writes(model, marks, template):
    translate, draw = model(unruly, marks, template=template), random.Random(1)
    alone = ["%s", "{0}", "$name$", "www.a.org/b", "<br/>", "\\n", "🎉", "👍🏽", "Łódź", "<x9/>"]
    alone += ["48213", "1,234.56", "77", "12:45"]
    for _ in range(100):
        words = re.sub(r"\d", "", " ".join(draw.sample(ENGLISH, draw.choice((1, 2))))).split()
        spans = draw.sample(alone, draw.randrange(7))
        for each in spans:
            words.insert(draw.randrange(len(words) + 1), each)
        for name in draw.sample("abiuq", draw.randrange(5)):
            start = draw.randrange(len(words))
            end = draw.randrange(start, len(words)) + 1
            words[start:end] = [f"<{name}>{' '.join(words[start:end])}</{name}>"]
            spans += [f"<{name}>", f"</{name}>"]
        found = translate(line := " ".join(words)).translation
        assert [found.count(each) for each in spans] == [1] * len(spans), (line, found)
        assert not {*found} & {*MARKS}
        if "<" in line:
            ElementTree.fromstring(f"<all>{found}</all>")


@pytest.mark.parametrize(
    ("language", "beam", "expected"),
    [
        ("de", ["▁ <unk> ffnung s zeiten", "▁ <unk> lter e"], ["Öffnungszeiten", "Ältere"]),
        ("de", ["▁ <unk> l ▁aus ▁ <unk> g y pten"], ["Öl aus Ägypten"]),
        ("de", ["▁Ja ▁ <unk> ▁gut", "▁Ja , ▁gut"], ["Ja, gut"]),
        ("de", ["▁Ja <unk>"], ["Ja"]),
        ("fr", ["▁ <unk> ▁Paris", "▁ <unk> a ▁va"], ["À Paris", "Ça va"]),
    ],
)
def test_the_capitals_that_t5_writes_as_unknown(language, beam, expected):
    found = with_capitals([Hypothesis(each.split(), 0) for each in beam], LOST_CAPITALS[language])
    assert [SentencePiece.join(each.subwords) for each in found] == expected


def usual_case(word):
    names = {"berlin": "Berlin", "nato": "NATO", "morgen": "Morgen", "tom": "Tom"}
    return names.get(word.lower(), word.lower())


@pytest.mark.parametrize(
    ("sentence", "given", "restored"),
    [
        ("A Man Rides To Berlin", "A man rides to Berlin", "Ein Mann Fährt In Tom's Stadt"),
        ("A Man Rides to Berlin", "A man rides to Berlin", "Ein Mann Fährt in Tom's Stadt"),
        ("TOM'S MAN JOINS NATO.", "Tom's man joins NATO.", "EIN MANN FÄHRT IN TOM'S STADT"),
        ("STOP", "Stop", "EIN MANN FÄHRT IN TOM'S STADT"),
    ],
)
def test_the_model_gets_the_usual_case_and_the_reader_that_of_the_source(sentence, given, restored):
    recased = Recased(sentence, "en", usual_case)
    assert recased.text == given
    assert recased.restore("Ein Mann fährt in Tom's Stadt", "de") == restored


@pytest.mark.parametrize(
    "sentence",
    ["Guten Morgen", "NATO", "A man rides.", "I", "Tom", "I love New York", "我在NASA和IBM工作"],
)
def test_plain_text_keeps_its_case(sentence):
    recased = Recased(sentence, "en", usual_case)
    assert (recased.text, recased.restore("good morning", "en")) == (sentence, "good morning")


def test_turkish_keeps_its_two_is_apart():
    recased = Recased("İKİ KIZ", "tr", str.lower)
    assert (recased.text, recased.restore("iki kız", "tr")) == ("İki kız", "İKİ KIZ")


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("Dog", "Hund Hund", "Hund"),
        ("Dog", "Hund hund hund hund hu", "Hund"),
        ("A dog runs", "Ein Hund rennt und rennt und rennt und rennt und", "Ein Hund rennt"),
        ("Dog", "小狗小狗小狗小狗小", "小狗"),
        ("The one who runs", "Die, die die Hunde", "Die, die die Hunde"),
        ("No no no", "Nein nein nein", "Nein nein nein"),
        ("你错了", "Vous vous trompez.", "Vous vous trompez."),
        ("Ha", "Hahaha ________", "Hahaha ________"),
        ("Million", "1000000", "1000000"),
    ],
)
def test_loops(source, written, expected):
    assert without_loops(written, source) == expected


def test_vowel_signs_and_syllables_count_towards_a_translations_length():
    assert [checks.length(text) for text in ("kitaab", "किताबें", "ᏣᎳᎩ")] == [6, 7, 6]
