"""Scores, intervals and p-values against the `sacrebleu` command."""

import json
import random
import re
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from projects import BIN
from sacrebleu import CHRF, TER
from sacrebleu.significance import _bootstrap_resample

from nmtflow.evaluate import compare as comparing
from nmtflow.evaluate import scoring
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.system import System
from nmtflow.model.layout import ScoredSet
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_text

WORDS = {
    "en": ["the", "a", "cat", "dog,", "saw", "ran", "it's", "3.5", "Home."],
    "zh": ["我", "们", "看", "见", "猫", "狗，", "跑", "了。"],
}
# Each model's language, and the share of its words that are wrong.
MODELS = {"first": ("en", 0.3), "back": ("zh", 0.3), "near": ("en", 0.29), "far": ("en", 0.1)}
MODELS["back-too"] = ("zh", 0.31)
SETS = {"dev": 31, "test": 451}

USUAL = ["bleu", "chrf"], "auto"


def scored(run, names, language):
    return [ScoredSet(name, "et", language, str(run)) for name in names]


def score(run, name, folder, language, *metrics):
    """Its translation stands as its source too."""
    shutil.copy(folder / f"{name}.hyp", run / f"{name}.et")
    scoring.score(scored(run, [name], language), folder / "scores.json", *metrics, run / "cache")


def compare(run, targets, sets, metrics=USUAL):
    systems = [
        System(name=name, sets=scored(run, sets, target), folders=[run / "models" / name])
        for name, target in targets.items()
    ]
    comparing.compare(run / "comparison.json", systems, systems, *metrics, run / "cache")


@pytest.fixture
def run(tmp_path):
    """References, some of them empty, and what each model made of them."""
    chance = random.Random(1)
    for name, count in SETS.items():
        for language, words in WORDS.items():
            lines = [chance.choices(words, k=chance.randrange(12)) for _ in range(count)]
            texts = {tmp_path / f"{name}.{language}": 0}
            for model, (target, wrong) in MODELS.items():
                if target == language:
                    texts[tmp_path / "models" / model / f"{name}.hyp"] = wrong
            for path, wrong in texts.items():
                made = (
                    [chance.choice(words) if chance.random() < wrong else word for word in line]
                    for line in lines
                )
                space = " " * (language == "en")
                write_text(path, "".join(space.join(line) + "\n" for line in made))
    return tmp_path


def sacrebleu(run, name, models, *flags):
    language = MODELS[models[0]][0]
    inputs = [run / "models" / model / f"{name}.hyp" for model in models]
    command = [BIN / "sacrebleu", run / f"{name}.{language}", "-i", *inputs, "-l", f"et-{language}"]
    command += ["-m", "bleu", "chrf", "-w", "4", "--quiet", *flags]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("model", ["first", "back"])
def test_scores_and_intervals_equal_the_commands(run, model):
    language, folder = MODELS[model][0], run / "models" / model
    score(run, "test", folder, language, *USUAL)
    expected = {"lines": SETS["test"]}
    fields = {"": "score", "_mean": "confidence_mean", "_ci": "confidence_var"}
    printed = json.loads(sacrebleu(run, "test", [model], "--confidence", "-f", "json"))
    for metric, theirs in zip(["bleu", "chrf"], printed, strict=True):
        expected |= {metric + ours: theirs[field] for ours, field in fields.items()}
        expected[f"{metric}_signature"] = theirs["signature"]
        expected[f"{metric}_copy"] = theirs["score"]  # Its translation stands as its source too.
    assert read_json(folder / "scores.json") == {"test": expected}


@pytest.mark.parametrize("model", ["first", "back"])
def test_every_metric_equals_the_commands_with_two_references(run, model):
    language, folder = MODELS[model][0], run / "models" / model
    other = run / "models" / ("far" if language == "en" else "back-too") / "dev.hyp"
    references = [run / f"dev.{language}", other.rename(run / f"dev.{language}.2")]
    command = [BIN / "sacrebleu", *references, "-i", folder / "dev.hyp", "-l", f"et-{language}"]
    command += ["-m", "bleu", "chrf", "ter", "--chrf-word-order=2", "-w4", "--confidence"]
    command += ["--ter-normalized", "--ter-asian-support"] * (language == "zh")
    printed = json.loads(subprocess.check_output([*command, "--quiet"], text=True))
    metrics = ["bleu", "chrf++", "ter"]
    for _ in ("found", "kept"):
        score(run, "dev", folder, language, metrics, "auto")
        ours = read_json(folder / "scores.json")["dev"]
        assert [(ours[m], ours[f"{m}_ci"], ours[f"{m}_signature"]) for m in metrics] == [
            (each["score"], each["confidence_var"], each["signature"]) for each in printed
        ]
        assert len(list((run / "cache").iterdir())) == 3
    assert ours["ter_signature"].startswith("nrefs:2|")


def test_equal_outputs_are_called_equal(run):
    shutil.copytree(run / "models/first", run / "models/copy")
    targets = dict.fromkeys(["first", "copy", "far"], "en")
    compare(run, targets, ["dev"])
    found = read_json(run / "comparison.json")
    assert found["systems"] == found["experiments"]
    copy, far = (found["systems"][name]["sets"]["dev"] for name in ("copy", "far"))
    assert (copy["equal"], copy["bleu_p"], copy["chrf_p"], far["equal"]) == (True, 1, 1, False)


def test_p_values_equal_the_commands_in_each_direction(run):
    targets = {model: language for model, (language, _) in MODELS.items()}
    compare(run, targets, list(SETS))
    found = read_json(run / "comparison.json")["experiments"]
    assert set(found) == {"near", "far", "back-too"}
    for name, models in [("test", "first near far"), ("dev", "back back-too")]:
        first, *others = models.split()
        # As text, since sacreBLEU fails to write this table as JSON under NumPy 2.
        table = sacrebleu(run, name, [first, *others], "--paired-bs", "-f", "text")
        bleu, chrf, *scores = map(float, re.findall(r"([\d.]+) \([\d.]+ ± ", table))
        tests = [found[model]["sets"][name] for model in others]
        assert {found[model]["against"] for model in others} == {first}
        p_values = [f"{test[key]:.4f}" for test in tests for key in ("bleu_p", "chrf_p")]
        assert p_values == re.findall(r"\(p = ([\d.]+)\)", table)
        sums = [(bleu + t["bleu_difference"], chrf + t["chrf_difference"]) for t in tests]
        assert np.ravel(sums) == pytest.approx(scores, abs=2e-4)
    assert found["far"]["sets"]["test"]["bleu_p"] < 0.05 < found["near"]["sets"]["test"]["bleu_p"]


def test_sums_too_large_for_single_precision_round_as_sacrebleus_do():
    counts = np.random.default_rng(1).integers(10**6, 10**7, (101, 18))
    ours = scoring._resampled(CHRF()._compute_score_from_stats, counts)
    theirs = _bootstrap_resample(counts.tolist(), CHRF())[1]
    assert list(ours) == [sample.score for sample in theirs]


def test_memory_does_not_grow_by_lines_times_samples():
    counts = np.ones((2000, 18), np.int64)
    tracemalloc.start()
    scoring._resampled(CHRF()._compute_score_from_stats, counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.size * scoring.SAMPLES * 4 / 50


def test_a_model_that_says_nothing_scores_zero(run):
    write_text(run / "empty.hyp", "\n" * SETS["dev"])
    found = scoring.measure(run / "empty.hyp", run / "dev.en", "en", *USUAL, run)
    assert [(each.score, scoring.interval(each.samples)[1]) for each in found.values()] == [
        (0, 0),
        (0, 0),
    ]


def test_a_set_of_which_some_samples_score_zero_has_an_interval(run):
    write_text(run / "few.hyp", "the cat saw a dog\n\n\n")
    write_text(run / "few.en", "the cat saw a dog\nit ran\nhome\n")
    for found in scoring.measure(run / "few.hyp", run / "few.en", "en", *USUAL, run).values():
        assert scoring.interval(found.samples)[1] == pytest.approx(50)


def test_unequal_files_are_refused(run):
    with pytest.raises(UserError, match=r"has 31 lines but .* has 451"):
        scoring.measure(run / "models/first/dev.hyp", run / "test.en", "en", *USUAL, run)


@pytest.mark.parametrize("language", ["th", "khm", "lo", "my"])
def test_bleu_is_by_characters_where_words_have_no_spaces(language):
    bleu = METRICS["bleu"].build(language, "auto")
    assert bleu.corpus_score(["แมวกินปลาในครัว"], [["แมวกินปลาในสวน"]]).score > 50
    assert "tok:char" in str(bleu.get_signature())


def test_the_chosen_tokenizer_scores_and_compares(run):
    write_text(run / "dev.hi", "वह आज घर जा रहा है।\n" * 3)
    write_text(run / "models/first/dev.hyp", "वह आज घर जा रहा है।\n" * 3)
    write_text(spaced := run / "models/near/dev.hyp", "वह आज घर जा रहा है ।\n" * 3)
    found = {}
    for tokenizer in ("auto", "intl"):
        score(run, "dev", spaced.parent, "hi", ["bleu"], tokenizer)
        compare(run, {"first": "hi", "near": "hi"}, ["dev"], (["bleu"], tokenizer))
        own = read_json(spaced.with_name("scores.json"))["dev"]
        tested = read_json(run / "comparison.json")["systems"]["near"]["sets"]["dev"]
        assert own["bleu"] - 100 == pytest.approx(tested["bleu_difference"])
        found[re.search("tok:(\\w+)", own["bleu_signature"])[1]] = own["bleu"]
    assert found["13a"] < 70 and found["intl"] == 100


def test_a_tokenizer_that_lacks_its_library_is_named():
    with pytest.raises(UserError, match=r"bleu_tokenizer: ja-mecab.*pip install"):
        METRICS["bleu"].build("ja", "ja-mecab")


@pytest.mark.parametrize(
    ("length", "other", "words"),
    [(55, 55, 40), (70, 52, 90), (52, 130, 200), (60, 4, 9), (51, 51, 4)],
)
def test_ter_of_a_long_line_is_sacrebleus(length, other, words):
    chance = random.Random(length)
    reference = chance.choices([f"w{n}" for n in range(words)], k=other)
    hypothesis = (reference * 20)[:length]
    for _ in range(4):
        start, moved = chance.randrange(length - 3), chance.randrange(length - 3)
        hypothesis[moved:moved] = [hypothesis.pop(start) for _ in range(3)]
        hypothesis[chance.randrange(length)] = "other"
    lines = " ".join(hypothesis), [" ".join(reference)]
    ours, theirs = (each.sentence_score(*lines) for each in (METRICS["ter"].build("en", ""), TER()))
    assert (ours.num_edits, ours.ref_length) == (theirs.num_edits, theirs.ref_length)


def test_ter_refuses_a_line_past_its_limit():
    with pytest.raises(UserError, match="1,500 words, and one has 1,501"):
        METRICS["ter"].build("en", "auto").sentence_score("a", ["b " * 1501])
