"""The pairs that a training really draws, when its corpora have weights."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trainings import PAIRS, TOY, minute_options

from nmtflow.config.mixing import Weight, parts
from nmtflow.runtime.files import read_lines, write_json
from nmtflow.train.corpus import IndexedText, ParallelCorpus
from nmtflow.train.datasets import Dataset
from nmtflow.train.mixture import LABEL, Mixture, labels_of

RECORD = """
from nmtflow.train.backends.opennmt import batches
real_call, real_update, lines = batches.Collator.__call__, updater.Updater.update, {}
def collate(self, pairs):
    found = real_call(self, pairs)
    lines[id(found)] = [source.decode() for source, _ in pairs]
    return found
def update(self, number, batch):
    seen = [number, batch.epochs_after, [s for each in batch.passes for s in lines[id(each)]]]
    print(json.dumps(seen), file=open(f"rank-{self._group.rank}", "a"), flush=True)
    return real_update(self, number, batch)
batches.Collator.__call__, updater.Updater.update = collate, update
"""


def write_mixture(path, labels, weights):
    labels_of(path).write_bytes(np.array(labels, LABEL).tobytes())
    sizes = np.bincount(labels, minlength=len(weights) + 1)[1:].tolist()
    listed = [part._asdict() for part in parts(weights, sizes)]
    write_json(path, {"format": 1, "asked": weights, "corpora": listed, "sha256": str(labels)})


def test_two_ranks_draw_the_shares_that_were_asked_for_across_a_resume(training, other):
    labels = [[1, 2, 2, 3, 3, 3, 3, 3, 3, 0][n % 10] for n in range(PAIRS)]
    weights = [Weight(repeat=3), Weight(), Weight(share=0.4, tagged=True)]
    asked = {
        "gpus": 2,
        "threads": 2,
        "datasets": [TOY._replace(mixture="mixture.json")],
        "steps": 40,
    }
    for each in (training, other):
        write_mixture(each.folder / "mixture.json", labels, weights)
    training.train(first=RECORD, **asked | {"steps": 10})
    assert "Going on from step 10" in training.train(first=RECORD, **asked)

    label_of = dict(zip(read_lines(training.folder / "train.src"), labels, strict=True))
    steps = [json.loads(x) for n in (0, 1) for x in read_lines(training.folder / f"rank-{n}")]
    assert sorted(number for number, _, _ in steps) == sorted([*range(1, 41)] * 2)
    drawn = Counter(line for _, epochs, lines in steps if epochs <= 2 for line in lines)
    by_label = {n: [] for n in range(4)}
    for line, times in drawn.items():
        label = label_of[line.removeprefix("<BT> ")]
        assert line.startswith("<BT> ") == (label == 3)
        by_label[label].append(times)
    assert by_label[0] == [] and by_label[1] == [6] * 60 and by_label[2] == [2] * 120
    assert sum(by_label[3]) / drawn.total() == pytest.approx(0.4, abs=0.01)
    assert len(by_label[3]) == 360 and max(by_label[3]) == 2

    other.train(**asked)
    assert training.outcome() == other.outcome()
    assert "<BT>" in json.loads((other.model / "ctranslate2/shared_vocabulary.json").read_text())


def test_other_weights_start_afresh(training):
    for repeat in (2, 3):
        write_mixture(training.folder / "m.json", [1, 2] * (PAIRS // 2), [Weight(repeat), Weight()])
        said = training.train(datasets=[TOY._replace(mixture="m.json")], steps=repeat)
    assert "Moved the earlier model and checkpoints" in said


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 7), min_size=1, max_size=3), st.integers(1, 900), st.integers(1, 4))
def test_an_epoch_has_each_pair_as_often_as_it_is_repeated(tmp_path_factory, repeats, size, rounds):
    path = tmp_path_factory.mktemp("text") / "train"
    path.write_text("".join(f"{n}\n" for n in range(size)))
    labels = np.random.default_rng(size).integers(len(repeats) + 1, size=size)
    write_mixture(Path(f"{path}.json"), labels.tolist(), list(map(Weight, repeats)))
    corpus = ParallelCorpus(*[IndexedText.of(str(path), [])] * 2)
    mixture, drawn = Mixture.read_from(Path(f"{path}.json"), size), Counter()
    for number in range(rounds, 2 * rounds):
        sources, targets, _ = mixture.draw(corpus, list(range(corpus.blocks)), number, rounds)
        assert sources == targets
        drawn.update(map(int, sources))
    assert drawn == {n: repeats[label - 1] for n, label in enumerate(labels) if label}


@pytest.mark.parametrize(
    ("weights", "sizes", "repeats"),
    [
        ([Weight(), Weight(share=0.5)], [100, 1000], [1, 0.1]),
        ([Weight(share=0.6), Weight(share=0.4)], [100, 900], [6, 4 / 9]),
        ([Weight(max_pairs=50), Weight(share=0.5, max_pairs=10)], [100, 100], [1, 5]),
        ([Weight(), Weight(share=0.3)], [0, 100], [0, 1]),
    ],
)
def test_a_share_becomes_a_number_of_repeats(weights, sizes, repeats):
    assert [part.repeat for part in parts(weights, sizes)] == pytest.approx(repeats)


def test_two_ranks_draw_the_shares_that_the_temperature_gives_across_a_resume(training, other):
    small = Dataset("a", "c", "<2c>", ["few.src", "few.tgt"], TOY.dev)
    datasets = [TOY._replace(tag="<2b>"), small]
    settings = minute_options({"bucket_size": 128}, steps=40) | {"sampling_temperature": 2}
    asked = {"gpus": 2, "threads": 2, "datasets": datasets}
    for each in (training, other):
        for side in ("src", "tgt"):
            text = (each.folder / f"train.{side}").read_text().splitlines(keepends=True)
            (each.folder / f"few.{side}").write_text("".join(text[: PAIRS // 9]))
    training.train(first=RECORD, settings=settings | {"train_steps": 10}, **asked)
    assert "Going on from step 10" in training.train(first=RECORD, settings=settings, **asked)

    steps = [json.loads(x) for n in (0, 1) for x in read_lines(training.folder / f"rank-{n}")]
    assert sorted(number for number, _, _ in steps) == sorted([*range(1, 41)] * 2)
    drawn = Counter(line.split()[0] for _, _, lines in steps for line in lines)
    assert drawn.keys() == {"<2b>", "<2c>"}
    assert drawn["<2c>"] / drawn.total() == pytest.approx(1 / (1 + 9**0.5), abs=0.01)

    other.train(settings=settings, **asked)
    assert (
        training.read("progress.json")["dev"][-1]["loss"]
        == other.read("progress.json")["dev"][-1]["loss"]
    )
