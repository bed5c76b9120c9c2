"""Scores on lines that were seen in training, and scores that copying the source would get."""

import csv
import io
import random
from pathlib import Path

import pytest
from sacrebleu import BLEU, CHRF

from nmtflow.data import lines
from nmtflow.data.ancestry import Ancestry, TrainingText, about_index
from nmtflow.data.clean.seen import Index, write_index
from nmtflow.evaluate.report import scores
from nmtflow.evaluate.report.run import ReportedModel
from nmtflow.evaluate.scoring import score
from nmtflow.model.layout import ScoredSet
from nmtflow.model.overlap import ancestry_of
from nmtflow.runtime.files import read_json, write_text
from nmtflow.runtime.paths import Output
from nmtflow.workflow import final_scores

METRICS = ["bleu", "chrf"]


def made_up(count, seed):
    chance = random.Random(seed)

    def sentence(letters):
        return " ".join("".join(chance.choices(letters, k=4)) for _ in range(8)) + "."

    return [(sentence("aeikmstu"), sentence("aehnorsw")) for _ in range(count)]


def written(prefix, pairs):
    files = [Path(f"{prefix}.{code}") for code in ("et", "en")]
    for path, side in zip(files, zip(*pairs, strict=True), strict=True):
        write_text(path, "".join(f"{line}\n" for line in side))
    return files


def trained_on(prefix, pairs):
    return Ancestry(texts=[TrainingText(model="parent", files=written(prefix, pairs), size=0)])


def has_seen(index, pairs):
    return Index(index).has_seen(list(map(lines.from_strings, zip(*pairs, strict=True)))).tolist()


def test_an_index_has_every_training_pair_and_no_other_in_four_bytes_a_sentence(tmp_path):
    pairs = made_up(12_000, 1)
    write_index(trained_on(tmp_path / "train", pairs), index := tmp_path / "seen.zip", tmp_path)
    assert all(has_seen(index, pairs)) and not any(has_seen(index, made_up(3000, 2)))
    assert index.stat().st_size < 4 * 24_000 + 10_000
    assert not any(line[:9].encode() in index.read_bytes() for line in pairs[0])


@pytest.mark.parametrize(
    ("pair", "is_seen"),
    [
        (("„MA LÄHEN täna koju“", "Something else."), True),
        (("I am going home today", "Midagi muud."), True),
        (("Thanks!", "aitäh"), True),
        (("Muu.", "The door is open."), True),
        (("Muu.", "Hello. We left it so for the cat and the dog."), True),
        (("Muu.", "Thanks. The door is shut."), False),
        (("Aitäh.", "Thank you."), False),
        (("Ma lähen homme koju.", "I am going home tomorrow."), False),
    ],
)
def test_a_pair_is_seen_by_a_long_sentence_or_by_both_its_sides(tmp_path, pair, is_seen):
    pairs = [("Ma lähen täna koju.", "I am going home today."), ("Aitäh.", "Thanks.")]
    pairs.append(("Uks on lahti.", "The door is open. We left it so for the cat and the dog."))
    write_index(trained_on(tmp_path / "train", pairs), index := tmp_path / "seen.zip", tmp_path)
    assert has_seen(index, [pair]) == [is_seen]


def test_an_index_inherits_others_and_names_what_is_gone_or_damaged(tmp_path):
    old, new = made_up(50, 1), made_up(50, 2)
    first = Ancestry.of(trained_on(tmp_path / "old", old), Ancestry(unknown=["hf:a/b"]))
    write_index(first, whole := tmp_path / "whole.zip", tmp_path)
    (cut := tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-100])
    (tmp_path / "old.et").unlink()
    inherited = Ancestry(indexes=[("whole", whole), ("cut", cut), ("again", whole)])
    ancestry = Ancestry.of(first, inherited, trained_on(tmp_path / "new", new))
    write_index(ancestry, index := tmp_path / "seen.zip", tmp_path)
    assert all(has_seen(index, old + new))
    assert about_index(index)["unknown"] == ["hf:a/b", "parent", "cut"]


TEST = made_up(40, 3)
HALVED = [" ".join(target.split()[:4]) for _, target in TEST]
RECITED = [target for _, target in TEST[:10]] + HALVED[10:]


@pytest.fixture
def scored(tmp_path):
    def scored(name, translations, ancestry=Ancestry()):  # noqa: B008
        write_text((folder := tmp_path / "models" / name) / "model.json", name)
        sets = [ScoredSet(part, "et", "en", str(tmp_path)) for part in ("dev", "test")]
        for each in sets:
            written(tmp_path / each.name, TEST)
            write_text(folder / f"{each.name}.hyp", "".join(f"{x}\n" for x in translations))
        score(sets, folder / "scores.json", METRICS, "auto", tmp_path / "cache", ancestry)
        return ReportedModel.model_construct(
            name=name, system="", source="et", target="en", sets=sets, folder=folder
        )

    return scored


def better(name):
    test = {"bleu_difference": 9, "bleu_p": 0.001, "chrf_difference": 9, "chrf_p": 0.001}
    return {"systems": {name: {"sets": {"test": test}}}}


def every_table(folder, runs, comparison):
    found = scores.directions(runs, comparison, METRICS)
    tables = {s: scores.written(found, METRICS, s) for s in ("text", "markdown", "latex", "csv")}
    final = final_scores.of_models(Output(str(folder)), [run.name for run in runs])
    return found[0], tables | {"final": final_scores.as_text(final)}


def test_every_table_marks_a_score_and_gives_it_for_the_unseen_lines(scored, tmp_path):
    runs = [
        scored("honest", [" ".join(target.split()[:5]) for _, target in TEST]),
        scored("child", RECITED, trained_on(tmp_path / "train", TEST[:10])),
        scored("tuned", HALVED, Ancestry(unknown=["hf:a/b"])),
    ]
    references = [target for _, target in TEST]
    whole, unseen = (BLEU().corpus_score(RECITED[n:], [references[n:]]).score for n in (0, 10))
    test = runs[1].scores["test"]
    assert (test["seen_lines"], test["bleu_unseen"]) == (10, round(unseen, 4))
    direction, tables = every_table(tmp_path, runs, better("child"))
    rows = list(csv.DictReader(io.StringIO(tables.pop("csv"))))
    for style, table in tables.items():
        plain = table.replace(r"\dag{}", "†").replace(r"\ddag{}", "‡")
        assert plain.count("†") and (style == "latex") == table.isascii()
        assert f"† ({unseen:.1f})" in plain and "10 of the 40 lines of test" in plain
        assert f"{runs[2].scores['test']['bleu']:.1f}‡" in plain and "hf:a/b" in plain
    marked = {(r["name"], r["set"]): r for r in rows if r["metric"] == "bleu"}
    assert marked["child", "test"]["signature"].endswith("|seen:10")
    assert float(marked["child", "test (unseen)"]["score"]) == round(unseen, 4)
    assert marked["tuned", "test"]["signature"].endswith("|training:unknown")
    assert marked["honest", "test"]["signature"] == test["bleu_signature"]
    assert whole > runs[0].scores["dev"]["bleu"] > unseen and direction.best.name == "honest"
    assert direction.tables["test"].rows[1].verdict.kind == "unclear"


def test_a_folder_keeps_its_index_when_the_text_has_gone_but_not_for_other_weights(
    scored, tmp_path
):
    ancestry = trained_on(tmp_path / "train", TEST)
    scored("child", RECITED, ancestry)
    (tmp_path / "train.et").unlink()
    model = scored("child", RECITED, ancestry)
    test = read_json(model.folder / "scores.json")["test"]
    assert (test["seen_lines"], test["unknown_training"], "bleu_unseen" in test) == (40, [], False)
    assert ancestry_of(model.folder) == Ancestry(indexes=[("child", model.folder / "seen.zip")])
    write_text(model.folder / "model.json", "Other weights.")
    assert ancestry_of(model.folder) == Ancestry(unknown=["child"])


def test_a_model_that_is_no_better_than_its_source_is_not_called_best(scored, tmp_path):
    runs = [scored("empty", [""] * 40), scored("babbler", ["a a a"] * 40)]
    sources, references = zip(*TEST, strict=True)
    copy = CHRF().corpus_score(sources, [references]).score
    assert runs[1].scores["test"]["chrf_copy"] == round(copy, 4)
    direction, tables = every_table(tmp_path, runs, better("babbler"))
    del tables["csv"]
    for table in tables.values():
        assert "empty and babbler are no better than" in table and f"{copy:.1f} chrF" in table
        assert "best" not in table
    assert direction.tables["test"].rows[1].verdict.kind == "unclear"
    _, tables = every_table(tmp_path, [runs[0], scored("fair", HALVED)], {})
    assert "fair is best" in tables["text"] and "empty is no better" in tables["text"]
