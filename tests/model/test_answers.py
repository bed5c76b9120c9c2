"""What is taken from a language model's answer, and which pairs it is shown."""

import pytest

from nmtflow.evaluate.marks import Marks, legend
from nmtflow.model.checks import COPY
from nmtflow.model.generator import fault_of, translation_in
from nmtflow.model.prompt import Shots
from nmtflow.runtime.languages import full_name

SOURCE = "Ein Hund rennt."


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("A dog runs.\n", ""),
        ("English: A dog runs.", ""),
        ('"A dog runs."', ""),
        ("Sure! Here you are:\n\n**A dog runs.**\n\nAnything else?", "chatter"),
        ("Hier ist sie:\nA dog runs.", "chatter"),
        ('The translation is "A dog runs."', "chatter"),
        ("Translation: A dog runs.", "chatter"),
        ("A dog runs. (Note: rennen is to run.)", "chatter"),
        ("A dog runs.\nA dog is running.", "chatter"),
    ],
)
def test_the_translation_is_taken_from_the_answer(answer, fault):
    text, flags = translation_in(answer, SOURCE, ["German:", "English:"])
    assert (text, fault_of(flags)) == ("A dog runs.", fault)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("Die Übersetzung lautet: ja", "The translation is: yes"),
        ("Zutaten:", "Ingredients:"),
        ("„Nein.“", '"No."'),
        ("Ja (Hinweis 2)", "Yes (note 2)"),
        ("Tut mir leid, ich kann nicht kommen.", "I'm sorry, I can't come."),
        ("Leider kann ich dabei nicht helfen.", "Unfortunately, I cannot help with that."),
        ("Leider fehlt die Übersetzung.", "Unfortunately, the translation is missing."),
    ],
)
def test_a_translation_that_sounds_like_chatter_stays(source, answer):
    assert translation_in(answer, source) == (answer, [])


def test_the_worst_fault_counts_and_the_report_says_how_often():
    _, flags = translation_in("I’m sorry, but I can’t translate that.\nAsk another.", SOURCE)
    assert (fault_of([COPY, *flags]), fault_of([COPY, flags[0]])) == ("refusal", "wrong_language")
    counts = {"refusal": 1, "wrong_language": 20, "chatter": 300}
    [said] = legend([Marks("llama", "test", [{"lines": 1000, "faulty_answers": counts}])])
    assert "300 had chatter, 1 a refusal, and 20 the wrong language" in said


def test_shots_share_rare_words_and_are_never_the_pair_itself():
    sources = ["the cat", "the dog", "the man", "the elephants sleep", "the cat sleeps", "猫が寝る"]
    shots = Shots([(each, each.upper()) for each in sources])

    def like(text, count):
        return [source for source, _ in shots.like(text, count)]

    assert like("an elephant", 1) == ["the elephants sleep"]
    assert like("the cat", 1) == ["the cat sleeps"]
    assert like("the cat sleeps well", 2) == ["the cat", "the cat sleeps"]
    assert like("犬が寝る", 1) == ["猫が寝る"]
    assert len(like("the cat", 10)) == 10 and "the cat" not in like("the cat", 10)


def test_languages_are_named_with_their_variety():
    names = list(map(full_name, ["deu", "pt-BR", "zh_Hant", "chr", "src"]))
    assert names[:4] == ["German", "Portuguese (Brazil)", "Chinese (Traditional)", "Cherokee"]
