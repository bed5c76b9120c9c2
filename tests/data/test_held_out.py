"""No held-out sentence is trained on, and dev and test are drawn from pairs beyond doubt."""

import random
import re
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from data import support
from data.support import in_every_format, own_sets, prepare, refusal, sentences, write, write_pairs

from nmtflow.data import lines, words
from nmtflow.data.ancestry import Ancestry, TrainingText
from nmtflow.data.clean import pairs
from nmtflow.data.clean.held_out import read_written, shared_lines
from nmtflow.data.names import Languages
from nmtflow.runtime.files import read_json, write_json

TEST = [
    ("Pood on täna suletud.", "The shop of Mr. Smith is shut today."),
    ("Ta tuli. Siis läksid nad kõik koos üle silla koju.", "He came. Then they left."),
    ("我今天没有时间去商店。", "ฉันไม่มีเวลาไปร้านค้าวันนี้"),
    ("Tööriistaribade kohandamisdialoog", "Toolbars"),
]


def is_dropped(text):
    """Whether a pair with this side is kept from training, by the split and by the added sets."""
    corpora = [write_pairs("a", sentences(5)), write_pairs("b", [(text, "X y z."), ("Ü ö.", text)])]
    _, stats = prepare(corpora, **own_sets() | {"test": write_pairs("t", TEST)})
    dropped = stats["corpora"]["b"]["dropped"]
    assert dropped in ({}, {"in_dev_or_test": 2})
    languages = Languages("et", "en")
    test = read_written([Path("t.et"), Path("t.en")], languages)
    shared = shared_lines({"t": test.references}, [Path("b.et"), Path("b.en")], languages)
    assert shared == {"t": int(bool(dropped))}
    return bool(dropped)


@pytest.mark.parametrize(
    "text",
    [
        "Pood on täna suletud",
        "„pood on TÄNA suletud!“",
        "&quot; The shop of Mr . Smith is shut today . &quot;",
        "~Pood on _täna suletud.",
        "Tere. Pood on täna suletud. Head aega!",
        "We are away. The shop of Mr Smith is shut today",
        'It says: "The shop of Mr. Smith is shut today." Go home.',
        "<p>Pood on täna suletud</p><p>Tule homme</p>",
        "他说：我今天没有时间去商店。明天再去。",
        "สวัสดีครับ ฉันไม่มีเวลาไปร้านค้าวันนี้ ขอบคุณ",
        "Siis läksid nad kõik koos üle silla koju.",
        "Tööriistaribade kohandamisdialoog…",
    ],
)
def test_a_held_out_sentence_is_dropped_however_it_is_written_or_embedded(text):
    assert is_dropped(text)


@pytest.mark.parametrize(
    "text",
    [
        "Pood on täna suletud ja homme ka.",
        "Tere. Pood on tana suletud.",
        "Hi. The shop of Mr. Smyth is shut today.",
        "Ta tuli.",
        "Toolbars",
    ],
)
def test_another_sentence_and_a_short_one_stay(text):
    assert not is_dropped(text)


def test_drawn_sets_share_no_sentence_with_each_other_or_with_training():
    corpus = sentences(150)
    quoted = [(f"“{s[:-1]}”", f"B{t}") for s, t in corpus]
    longer = [(f"{s} Õ{s}", f"C{t} D{t}") for s, t in corpus]
    random.Random(0).shuffle(corpus := corpus + quoted + longer)
    sets, _ = prepare(write_pairs("c", corpus), dev=60, test=60)
    # The first sentence of a source tells which of the 150 it has.
    train, dev, test = (
        {re.sub(r"\W", "", source.split(".")[0]) for source, _ in sets[name]} for name in sets
    )
    assert not dev & test and not train & (dev | test) and len(train) > 20


def test_a_draw_that_could_only_repeat_test_in_dev_is_refused():
    corpus = [("See on alati sama lause.", target) for _, target in sentences(30)]
    assert "share no sentence" in refusal(write_pairs("c", corpus), prepare, dev=5, test=5)


@pytest.mark.parametrize("name", ["test", "more"])
def test_a_dev_that_shares_much_with_a_test_is_refused(name):
    test, corpus = sentences(40, seed=1), write_pairs("c", sentences(9))
    keys = {"test": "t"} if name == "test" else {"extra_tests": {name: "t"}}
    write_pairs("t", [*test, *[("", "")] * 9])
    dev = [(source.upper(), target[:-1]) for source, target in test[:10]] + sentences(10, seed=2)
    message = refusal(corpus, prepare, dev=write_pairs("d", dev), **keys)
    assert f"`dev` and `{name}` share 10 of 20 lines" in message
    assert not Path("out/split").exists()
    write_pairs("d", [*[("", "")] * 9, *dev[8:]])
    assert len(prepare(corpus, dev="d", **keys)[0]["dev"]) == 21


def test_doubtful_pairs_are_drawn_only_when_there_are_no_others():
    good = [(f"Meie koer magab {n} tundi päevas.", f"Our dog sleeps {n} hours.") for n in range(30)]
    english = "Yesterday evening we went to the cinema with friends and then went home to eat"
    kinds = [
        lambda n: (f"Open the file number {n}", f"_Open the file number {n}."),
        lambda n: (f"Aastal {n} sadas palju lund.", f"It snowed much in {n + 1111}."),
        lambda n: (f"{english} {n}.", f"Last night we saw film {n}, and ate."),
        lambda n: (f"{n} " + "ja, " * 60, f"{n} " + "and, " * 60),
        lambda n: (f"{n} " + "ja " * 200, f"{n} " + "and " * 200),
        lambda n: (f"Ei{n}", f"No{n} " + "no " * 12),
        lambda n: ("." * (n - 99) + "!", "." * (n - 99) + "?"),
        lambda n: ("Sulge", f"Close it {'abcdefghij'[n % 10] * (n - 99)}"),
    ]
    bad = [kind(n) for kind in kinds for n in range(100, 200)]
    sets, _ = prepare(write_pairs("c", bad + good), dev=10, test=15)
    assert set(sets["dev"] + sets["test"]) < set(good)
    sets, _ = prepare("c", dev=10, test=30)
    assert set(sets["test"]) == set(good) and len(sets["dev"]) == 10


def test_what_an_ancestor_has_seen_is_drawn_only_when_there_is_nothing_else(monkeypatch):
    seen, new = sentences(2000), sentences(50, seed=1)
    write_pairs("old", [(target.upper(), source) for source, target in seen])
    ancestry = Ancestry(texts=[TrainingText(model="parent", files=("old.et", "old.en"), size=0)])
    monkeypatch.setattr(support, "split", partial(support.split, avoided=ancestry))
    sets, _ = prepare(write_pairs("c", seen + new), dev=20, test=20)
    assert set(sets["dev"] + sets["test"]) < set(new)
    sets, _ = prepare("c", dev=20, test=50)
    assert set(sets["test"]) == set(new) and len(sets["dev"]) == 20


def changed_after_concatenating(monkeypatch, change):
    def concatenate(*arguments):
        real(*arguments)
        change(*arguments[3:5])

    real = support.concatenate
    monkeypatch.setattr(support, "concatenate", concatenate)


def test_a_doubted_corpus_gives_only_the_pairs_that_the_others_lack(monkeypatch):
    def doubt_the_first(_, contents):
        known = read_json(contents)
        known["stats"]["corpora"]["a"]["doubted"] = True
        write_json(contents, known)

    changed_after_concatenating(monkeypatch, doubt_the_first)
    sure = sentences(50, seed=1)
    corpora = [write_pairs("a", sentences(2000) + sure[:25]), write_pairs("b", sure)]
    for wanted, held_out in ((20, [0, 40]), (30, [10, 50])):
        _, stats = prepare(corpora, dev=wanted, test=wanted)
        assert [each["held_out"] for each in stats["corpora"].values()] == held_out


def test_stored_pairs_without_the_hashes_of_their_letters_are_split_alike(monkeypatch):
    def with_other_hashes(path, _):
        stored = pa.concat_batches(list(pairs.read(path)))
        stored = stored.select([*range(6), 4, 5]).rename_columns(
            [name.replace("letters", "caseless") for name in stored.schema.names]
        )
        with pa.ipc.new_stream(str(path), stored.schema) as stream:
            stream.write_batch(stored)

    corpus = [(f"A{n}", f"B{n}") for n in range(50)] + [(f"a{n}.", f"b{n}.") for n in range(50)]
    expected = prepare(write_pairs("c", corpus), dev=5, test=5)
    assert expected[1]["corpora"]["c"]["dropped"]["in_dev_or_test"]
    changed_after_concatenating(monkeypatch, with_other_hashes)
    assert prepare("c", dev=5, test=5) == expected


@pytest.mark.parametrize("seed", range(2))
def test_every_format_gives_the_same_split_with_counts_that_add_up(seed):
    rng = random.Random(seed)
    corpus = sentences(60, seed)
    corpus += rng.sample(corpus, 10) + [(s, s) for s, _ in sentences(4, seed + 9)]
    corpus += [(f"{s[:-1]} & <{n}>!", f"{t.upper()}") for n, (s, t) in enumerate(corpus[:30])]
    rng.shuffle(corpus)
    outcomes = {}
    for number, (kind, files) in enumerate(in_every_format(corpus).items()):
        for ending in ("\n", "") if "<" in next(iter(files.values()))[0] else ("\n",):
            folder = f"{number}-{len(ending)}"
            for name, text in files.items():
                write(f"{folder}/{name}", text.replace("\n", ending))
            sets, stats = prepare(folder, dev=8, test=12, seed=seed)  # It checks the sums.
            [counts] = stats["corpora"].values()
            outcomes[kind, ending] = sets, counts["read"], counts["dropped"], counts["held_out"]
    expected = outcomes["pair", "\n"]
    assert expected[1] == len(corpus) and len(expected[2]) == 3 and ("tmx", "") in outcomes
    assert [kind for kind, outcome in outcomes.items() if outcome != expected] == []


def test_the_words_of_many_lines_are_counted_as_those_of_each():
    texts = ["", "a", "a b c", "我今天 没有时间", "ฉันไม่มีเวลา x", "🎉 ja", "Õun, jah."]
    side = lines.from_strings(["cut off", *texts])[1:]
    assert lines.count_words(side).tolist() == list(map(words.count_words, texts))
    assert lines.count_tokens(side)[-1] == 4
