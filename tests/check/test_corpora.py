import lzma
import os
import shutil
from collections import namedtuple
from pathlib import Path

import pytest

from nmtflow.check import corpora, machine
from nmtflow.plan import added_sets
from nmtflow.runtime.errors import UserError


def faults(project):
    return [str(fault) for fault in corpora.corpus_faults(project)[0]]


def write(name, source, target):
    Path(f"{name}.et").write_bytes(source)
    Path(f"{name}.en").write_bytes(target)


def test_every_faulty_corpus_is_named_at_once(opened):
    source, target = (Path(f"corpus.{side}").read_bytes() for side in ("et", "en"))
    write("unequal", source, target + b"One more.\n")
    write("garbled", source.decode().encode("cp1257"), target)
    write("own", b"Tere.\nHead aega.\n", b"Hello.\n")
    Path("cut.et.xz").write_bytes(lzma.compress(source)[:-500])
    Path("cut.en").write_bytes(target)
    project = opened(
        "{corpora: [corpus, unequal, cut], extra_tests: {news: own},"
        " experiments: {a: {corpora: [unequal, garbled]}, b: {source: en, target: et}}}"
    )
    unequal, cut, own, garbled = faults(project)
    assert "5,800 lines" in unequal and "5,801" in unequal
    assert "cut.et.xz" in cut and "truncated" in cut
    assert "own.et" in own
    assert "garbled.et is not valid UTF-8" in garbled


def test_an_unchanged_corpus_is_read_once_and_still_warned_of(opened, capsys):
    Path("british.et").write_bytes(Path("corpus.et").read_bytes())
    Path("british.en-GB").write_bytes(Path("corpus.en").read_bytes())

    def said(text):
        assert faults(opened(text)) == []
        return capsys.readouterr().err

    assert "Reading british" in said("{target: en-US, corpora: [british]}")
    os.utime("british.et")
    again = said("{target: en-US, corpora: [british, corpus], dev: 100}")
    assert "Reading british" not in again and "Reading corpus" in again
    assert "warning: british: british.en-GB is taken for `en-US`" in again


def test_a_corpus_with_one_side_sorted_is_refused_unless_it_is_trusted(opened):
    lines = Path("corpus.en").read_bytes().splitlines(keepends=True)
    write("sorted", Path("corpus.et").read_bytes(), b"".join(sorted(lines)))
    [fault] = faults(opened("corpora: [sorted]"))
    assert fault.startswith("sorted: ") and "trust: true" in fault
    assert faults(opened("corpora: [{path: sorted, trust: true}]")) == []


def test_a_changed_corpus_is_read_again_and_a_failure_is_not_remembered(opened):
    assert faults(opened()) == []
    with Path("corpus.en").open("a") as file:
        file.write("One more.\n")
    assert len(faults(opened())) == len(faults(opened())) == 1


def test_a_damaged_note_costs_only_time(opened):
    first = corpora.corpus_faults(opened())
    for note in Path(".snakemake/nmtflow/checked").iterdir():
        note.write_text('{"for')
    assert corpora.corpus_faults(opened())[:2] == first[:2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{dev: 3000, test: 3000}", "distinct, usable ones"),
        ("{corpora: [corpus, again], dev: 3000, test: 3000}", "distinct, usable ones"),
        ("corpora: [{path: corpus, hold_out: false}, few]", "without `hold_out: false`"),
        ("{dev: few, test: again}", "no pair is left to train on"),
        ("experiments: {a: {}, b: {corpora: [copies]}}", "experiment b: no pair is left"),
    ],
)
def test_too_few_pairs_are_refused_as_the_split_would(opened, text, words):
    source, target = (Path(f"corpus.{side}").read_bytes() for side in ("et", "en"))
    write("again", source, target)
    write("copies", source, source)
    write("few", b"Tere.\n", b"Hello.\n")
    [fault] = faults(opened(text))
    assert words in fault


def test_just_enough_pairs_pass(opened):
    assert faults(opened("{dev: 2000, test: 2000}")) == []


def demo_lines(rows, per_line=1):
    """Both sides of some of the demo's pairs."""
    sides = (Path(f"corpus.{side}").read_bytes().splitlines()[rows] for side in ("et", "en"))
    return [
        b"".join(b" ".join(side[n : n + per_line]) + b"\n" for n in range(0, len(side), per_line))
        for side in sides
    ]


def test_a_corpus_that_the_length_filter_would_mostly_drop_is_refused(opened):
    write("paragraphs", *demo_lines(slice(3000), per_line=30))
    write("again", *demo_lines(slice(3000)))
    corpora = "corpora: [corpus, again, paragraphs]"
    [fault] = faults(opened(corpora))
    assert "100% of paragraphs" in fault and "max_loss" in fault
    runs = "a: {filter: {max_loss: 1}}, b: {tokenizer: sentencepiece}"
    project = opened(f"{corpora}\nexperiments: {{{runs}, c: {{filter: {{max_tokens: 900}}}}}}")
    [fault] = faults(project)
    assert fault.startswith("experiment b: ")
    assert project.experiments["a"].digests == opened(corpora).experiments["baseline"].digests


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{dev: part, test: whole}", "`dev` and `test` share 50 of 50"),
        ("{dev: whole, extra_tests: {x: part}}", "`dev` and `x` share 50 of 50"),
        ("{test: whole, train: {dev: part}}", "`train.dev` and `test` share 50 of 50"),
        ("{dev: whole, extra_tests: {x: {path: part, allow_overlap: true}}}", None),
        ("{dev: whole, train: {dev: part}}", None),
        ("{test: whole, extra_tests: {x: part}}", None),
    ],
)
def test_choosing_the_weights_on_a_test_is_refused(opened, text, words):
    write("whole", *demo_lines(slice(200)))
    write("part", *demo_lines(slice(50)))
    assert [words in fault for fault in faults(opened(text))] == [True] * bool(words)


def test_a_set_that_is_added_later_cannot_be_dev_either(opened):
    write("x", *demo_lines(slice(50)))
    Path("results/data/split").mkdir(parents=True)
    write("results/data/split/dev", *demo_lines(slice(200)))
    top = opened("extra_tests: {x: x}").top
    with pytest.raises(UserError, match="`dev` and `x` share 50 of 50"):
        added_sets.write(["x"], top.corpora, top.config, top.output.data())


def test_the_plan_counts_exactly_whether_dev_and_test_can_be_drawn(opened):
    for side in ("et", "en"):
        Path(f"few.{side}").write_text("".join(f"{side} {n % 100}\n" for n in range(300)))
    corpora.refuse_too_few_pairs(opened("{corpora: few, dev: 49, test: 50}").top)
    with pytest.raises(UserError, match="only 100 distinct"):
        corpora.refuse_too_few_pairs(opened("{corpora: few, dev: 51, test: 50}").top)


def with_free(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free))


def test_the_disk_must_hold_the_checkpoints_that_are_still_to_come(opened, monkeypatch):
    with_free(monkeypatch, 200e6)
    large = "train: {preset: base}"
    [fault] = machine.disk_faults(opened(large), training=True)
    assert "has 200.0 MB free" in str(fault)
    assert machine.disk_faults(opened(large), training=False) == []
    assert machine.disk_faults(opened("{train: {preset: tiny}, bpe: {merges: 500}}"), True) == []
    for folder in ("training", "models"):
        Path(f"results/{folder}/baseline").mkdir(parents=True)
        with Path(f"results/{folder}/baseline/sparse").open("wb") as file:
            file.truncate(20 * 10**9)
    assert machine.disk_faults(opened(large), training=True) == []


def test_the_disk_must_hold_the_data(opened, monkeypatch):
    with_free(monkeypatch, Path("corpus.et").stat().st_size)
    assert len(machine.disk_faults(opened(), training=False)) == 1


def test_an_output_that_cannot_be_written_is_refused(opened):
    [fault] = machine.disk_faults(opened("output: corpus.et/results"), training=False)
    assert "cannot write to" in str(fault)
