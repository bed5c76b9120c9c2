"""Varying the training pairs, under both tokenizers."""

import os
import re
import time
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtflow.tokenizers import (
    MARKS,
    PLACEHOLDERS,
    TAG_MARKS,
    TERM_MARKS,
    mark_subwords,
    tokenizer_class,
)
from nmtflow.tokenizers.vocabulary import Segmenter
from nmtflow.train.augment import Augmenter, Lexicon
from nmtflow.train.corpus import index_corpora

DEMO = Path(__file__).parents[2] / "demo"


def in_threes(line):
    words = line.replace(".", " .").replace("?", " ?").replace("!", " !").replace(",", " ,").split()
    return " ".join("@@ ".join(w[n : n + 3] for n in range(0, len(w), 3)) for w in words)


class Prepared:
    def __init__(self, name, folder):
        self.tokenizer = tokenizer_class(name)
        raw = [(DEMO / f"corpus.{side}").read_text().splitlines()[:3000] for side in ("et", "en")]
        letters = {each for line in raw[0] + raw[1] for each in line + line.upper()} - {" "}
        if name == "sentencepiece":
            SentencePieceTrainer.train(
                sentence_iterator=iter(raw[0] + raw[1] + sorted(letters)),
                **{"model_prefix": folder / "m", "vocab_size": 400, "character_coverage": 1},
                minloglevel=2,
            )
            model = SentencePieceProcessor(str(folder / "m.model"))
            sides = [[" ".join(model.encode(x, out_type=str)) for x in side] for side in raw]
            self.vocabulary = set(map(model.id_to_piece, range(400)))
        else:
            sides = [list(map(in_threes, side)) for side in raw]
            self.vocabulary = {each + mark for each in letters for mark in ("", "@@")}
        self.vocabulary |= {subword for side in sides for line in side for subword in line.split()}
        paths = {"path_src": str(folder / "a"), "path_tgt": str(folder / "b")}
        for path, side in zip(paths.values(), sides, strict=True):
            Path(path).write_text("".join(f"{line}\n" for line in side))
        self.lines = [[line.encode() for line in side] for side in sides]
        self.segmenter = Segmenter(self.tokenizer, self.vocabulary)
        self.lexicon = Lexicon(self.segmenter, index_corpora({"c": paths}, folder / "none")["c"])

    def text(self, sides):
        join = self.tokenizer.join
        return [
            tuple(join(x.decode().split(" ")) for x in pair) for pair in zip(*sides, strict=True)
        ]


@pytest.fixture(scope="module", params=["moses-bpe", "sentencepiece"])
def data(request, tmp_path_factory):
    return Prepared(request.param, tmp_path_factory.mktemp("augment"))


def test_each_kind_of_change_is_made_to_few_pairs_with_known_subwords(data):
    varied = Augmenter(data.segmenter, data.lexicon, 0)(*data.lines, 1)
    subwords = {each for side in varied for line in side for each in line.decode().split(" ")}
    assert subwords - data.vocabulary == set(mark_subwords(data.tokenizer))
    both = zip(data.text(data.lines), data.text(varied), strict=True)
    changed = [(old, new) for old, new in both if old != new]
    assert 0.15 < len(changed) / len(data.lines[0]) < 0.3
    kinds = {
        "capitals": lambda old, new: new == (old[0].upper(), old[1].upper()),
        "case": lambda old, new: (new[0].lower(), new[1]) == (old[0].lower(), old[1]),
        "end": lambda old, new: new == tuple(side.rstrip(" .?!") for side in old),
        "typo": lambda old, new: new[1] == old[1] and new[0].lower() != old[0].lower(),
        "placeholder": lambda old, new: {*new[0]} & {*PLACEHOLDERS},
        "tags": lambda old, new: without_tags(new) == without_tags(old),
        "term": lambda old, new: TERM_MARKS[0] in new[0],
        "one word": lambda old, new: " " not in new[0] and new[0] in old[0] and new[1] in old[1],
    }
    found = {next((k for k, test in kinds.items() if test(*pair)), pair) for pair in changed}
    assert found == set(kinds)
    for _, (source, target) in changed:
        for mark in MARKS:
            assert target.count(mark) == (0 if mark in TERM_MARKS else source.count(mark))


def without_tags(pair):
    return [re.sub(f"[ {''.join(map(''.join, TAG_MARKS))}]", "", side) for side in pair]


def test_a_term_is_annotated_with_the_base_form_of_what_the_target_has(data):
    varied = data.text(Augmenter(data.segmenter, data.lexicon, 0)(*data.lines, 1))
    annotation = re.compile(rf"{TERM_MARKS[1]} (\w+) ?{TERM_MARKS[2]}")
    terms = [(term, target) for source, target in varied for term in annotation.findall(source)]
    assert len(terms) > 50 and all(term in target for term, target in terms)
    assert any(term not in re.findall(r"\w+", target) for term, target in terms)


@pytest.mark.parametrize(
    ("name", "source", "target", "expected"),
    [
        (
            "moses-bpe",
            "Ava &lt; b &gt; % s &lt; / b &gt; ja { 0 } .",
            "Op@@ en { 0 } and &lt; b &gt; % s &lt; / b &gt; .",
            ("Ava [ A ] ja B .", "Op@@ en B and [ A ] ."),
        ),
        (
            "sentencepiece",
            "▁Ava ▁< b 0 > % s </ b 0 >. ▁{ 0 }",
            "▁{ 0 } ▁Op en ▁< b 0 > % s </ b 0 >.",
            ("▁Ava ▁[ ▁A ▁] . ▁B", "▁B ▁Op en ▁[ ▁A ▁] ."),
        ),
        ("moses-bpe", "Ava % s", "Open % d", ("Ava % s", "Open % d")),
    ],
)
def test_the_codes_of_the_corpus_become_marks(data, name, source, target, expected):
    augment = Augmenter(Segmenter(tokenizer_class(name), ["."]), data.lexicon, 0)
    [found], [other] = augment([source.encode()], [target.encode()], 1)
    marks = dict.fromkeys(each for each in found.decode() if each in MARKS)
    plain = str.maketrans(dict(zip(marks, "[A]B", strict=False)))
    assert (found.decode().translate(plain), other.decode().translate(plain)) == expected


def test_a_model_with_only_placeholders_is_taught_no_other_marks(data):
    varied = Augmenter(data.segmenter, data.lexicon, 0, PLACEHOLDERS)(*data.lines, 1)
    assert {*b"".join(varied[0]).decode()} & {*MARKS} == {*PLACEHOLDERS}


def test_the_seed_alone_decides(data):
    first, again, other = (
        Augmenter(data.segmenter, data.lexicon, 0.1)(*data.lines, seed) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_subword_dropout_spells_the_same_text_with_more_subwords(data):
    varied = Augmenter(data.segmenter, None, 0.3)(*data.lines, 1)
    assert data.text(varied) == data.text(data.lines)
    for before, after in zip(data.lines, varied, strict=True):
        assert b" ".join(after).count(b" ") > 1.03 * b" ".join(before).count(b" ")


def test_the_lexicon_finds_translations(data):
    assert data.lexicon.aligned(["täna", "Mari", "öösel"], ["at", "night", "Mari"]) == [
        (1, 2),
        (2, 1),
    ]


def test_a_training_with_all_of_it_resumes_exactly_and_differs_from_a_plain_one(
    training, other, unbroken
):
    settings = {"augment": True, "options": {"subword_dropout": 0.2, "r_drop": 2}}
    other.train(**settings)
    for step in (7, 21):
        first = f"at({step}, lambda: time_passes(10**6))"
        done = training.attempt(first=first, deadline=time.time() + 10**6, **settings)
        assert done.status == os.EX_TEMPFAIL
    training.train(**settings)
    assert training.outcome() == other.outcome() != unbroken.expected


def test_a_sample_of_dev_is_translated_within_its_share_and_changes_no_weight(training, unbroken):
    always = "from nmtflow.train import progress; progress._MOST_SHARE = 1000\n"
    training.attempt(first=always + "at(25, kill)")
    training.train(first=always)
    sample = training.read("progress.json")["sample"]
    assert [point["step"] for point in sample["chrf"]] == [10, 20, 30]
    assert len(sample["lines"]) == 3 and sample["lines"][0]["source"] in training.log
    assert training.outcome() == unbroken.expected
    assert unbroken.read("progress.json")["sample"]["chrf"] == []  # It is too short to afford one.


def test_without_dropout_r_drop_is_the_plain_loss(training, other):
    plain = {"dropout": [0], "attention_dropout": [0]}
    other.train(steps=10, options=plain)
    training.train(steps=10, options=plain | {"r_drop": 5})
    ours, theirs = (each.read("progress.json") for each in (training, other))
    for curve in ("train", "dev"):
        assert ours[curve][-1]["loss"] == pytest.approx(theirs[curve][-1]["loss"], rel=1e-3)


@pytest.mark.parametrize("option", [{"r_drop": -1}, {"subword_dropout": [0.1]}])
def test_a_wrong_value_is_refused(training, option):
    assert f"`{min(option)}` must be a number" in training.fails(options=option)
