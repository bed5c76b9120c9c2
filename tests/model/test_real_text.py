"""What is done to a sentence before and after the model. test_defaults.py runs a real model."""

import pytest

from nmtflow.model import segments
from nmtflow.model.segments import Masked, Recased, without_loops
from nmtflow.tokenizers import PLACEHOLDERS

FIRST, SECOND = PLACEHOLDERS[:2]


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
    assert segments.split_sentences(" ".join(parts), language) == parts


@pytest.mark.parametrize(
    "span",
    [
        *("https://example.org/A_b?x=1&Y=2#top", "www.Example.org", "example.com/a", "t.co/Ab1"),
        *("https://en.wikipedia.org/wiki/Bee_(film)", "Ann.Lee+x@mail.example.org"),
        *("{0}", "{name}", "{{user}}", "${HOME}", "%s", "%1$d", "%(name)s", "%.2f", "%1", "<b>"),
        *("48213", "4821", "AB12345", "+372-555-1234", "1,234,567", "192.168.10.1", FIRST),
        *("jürgen@example.de", "https://ja.wikipedia.org/wiki/東京", "-12345", "$12345"),
        *("555 123 4567", "+372 5123 4567", "+1 (555) 123-4567", "1 000 000", '<img src="a.png"/>'),
    ],
)
@pytest.mark.parametrize("frame", ["See {} now.", "See {}.", "See it ({}), then.", "{} is new"])
def test_a_span_is_taken_out_and_comes_back(span, frame):
    masked = Masked(sentence := frame.replace("{}", span), slots=4)
    assert masked.text.replace(" ", "") == frame.replace("{}", FIRST).replace(" ", "")
    assert masked.restore(masked.text) == sentence


@pytest.mark.parametrize(
    "sentence",
    [
        "In 2018, 50% of 120 came at 12:45.",
        "In 2018 120 came at 12:45, or 50%.",
        "A B-52, e.g. this.",
    ],
)
def test_ordinary_numbers_and_dots_are_left_to_the_model(sentence):
    assert Masked(sentence, slots=4).text == sentence


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"{SECOND} vor {FIRST}.", "%d vor {0}."),
        (f"Ein {FIRST} {FIRST} und {PLACEHOLDERS[3]} so.", "Ein {0} und so %d."),
        ("Nichts davon da.", "Nichts {0} davon da %d."),
        ("", "{0} %d"),
        (f"{FIRST} {SECOND} so {PLACEHOLDERS[2]}.", "{0} %d so."),
        (f"他有 {FIRST} 只和 {SECOND}。", "他有{0}只和%d。"),
    ],
)
def test_each_span_stands_once_whatever_the_model_writes(written, expected):
    assert Masked("Take {0} and then take %d.", slots=4).restore(written) == expected


def test_tags_keep_to_the_words_that_they_enclose():
    masked = Masked(sentence := 'Click <a href="http://a.org/x">here</a> to save.', slots=4)
    assert masked.text == f"Click {FIRST} here {SECOND} to save."
    assert masked.restore(masked.text) == sentence


@pytest.mark.parametrize(
    ("written", "copied"),
    [
        ("5554321 oder 5551234.", True),
        ("5551234 oder 55543210.", False),
        ("5551234, 5551234 oder 5554321.", False),
        ("5551234.", False),
    ],
)
def test_whether_a_model_has_copied_the_spans_itself(written, copied):
    assert Masked("Call 5551234 or 5554321.", slots=0).is_copied_in(written) == copied


def test_without_placeholders_the_spans_go_where_they_stood():
    masked = Masked("Call 5551234 or 5554321 now.", slots=0)
    assert masked.text == "Call or now."
    assert masked.restore("Ruf jetzt an.").replace("5551234 ", "").replace("5554321 ", "") == (
        "Ruf jetzt an."
    )


@pytest.mark.parametrize("line", ["***", "12:45", "https://example.org/a", "{0}: %s", "— 3 —"])
def test_a_line_without_words(line):
    assert not Masked(line, slots=4).has_words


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
