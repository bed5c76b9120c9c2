"""A changed setting re-runs exactly what depends on it, and loses no model."""

import os
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("quick_trainer")

SCORING = {"translate", "score", "report"}
TRAINING = {"train", "export"} | SCORING
SUBWORDS = {"learn_bpe", "apply_bpe", "preprocess"} | TRAINING
FILTERING = {"filter"} | SUBWORDS
SPLITTING = {"split", "tokenize", "train_truecaser", "truecase", "learn_spacing"} | FILTERING


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({"translate": {"beam": 2}}, SCORING),
        ({"train": {"seed": 2}}, TRAINING),
        ({"train": {"options": {"dropout": 0.2}}}, TRAINING),
        ({"bpe": {"merges": 300}}, SUBWORDS),
        ({"tokenizer": "sentencepiece"}, {"learn_sentencepiece", "apply_sentencepiece"} | TRAINING),
        ({"filter": {"max_ratio": 3}}, FILTERING),
        ({"seed": 2}, SPLITTING),
        ({"test": 100}, SPLITTING),
        ({"extra_tests": {"more": "demo/corpus"}}, SPLITTING),
        ({"source": "en", "target": "et"}, {"concatenate"} | SPLITTING),
    ],
)
def test_a_setting(finished, changes, rules):
    finished.configure(**changes)
    assert finished.would_run() == rules


def test_requests_cluster_keys_and_spelt_out_defaults_rerun_nothing(finished):
    finished.configure(
        seed=1,
        check=False,
        filter={"max_ratio": 9},
        train={"gpus": 1, "device": "cpu"},
        cluster={"account": "a", "partition": "b", "trainer_env": "older-gpus", "env_dir": "c"},
    )
    requests = ("--set-resources", "learn_bpe:mem_mb=900", "--set-threads", "train=7")
    assert finished.would_run(*requests) == set()
    assert finished.would_run("--profile", "slurm") == set()


def test_a_corpus_is_known_by_its_content_not_its_date(finished):
    corpus = finished.folder / "demo/corpus.en"
    corpus.touch()
    assert finished.would_run() == set()
    corpus.write_bytes(corpus.read_bytes().replace(b"a", b"e"))
    os.utime(corpus, (0, 0))
    assert finished.would_run() == {"concatenate"} | SPLITTING


def test_results_that_snakemake_has_no_record_of_are_made_again_without_training(finished):
    before = finished.scores()
    shutil.rmtree(finished.folder / ".snakemake")
    assert finished.would_run("results/report.html") == {"concatenate"} | SPLITTING
    assert "this very data and these settings" in finished.run("--cores", "1")
    assert finished.scores() == before
    assert finished.would_run() == set()


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_no_model_or_checkpoint_is_ever_deleted(finished):
    model = contents(finished.model)
    checkpoints = contents(finished.results / "training/baseline/checkpoints")
    assert checkpoints

    finished.configure(train={"options": {"drop_out": 0.1}})
    refusal = "error: train.options: OpenNMT-py has no option `drop_out`; try `dropout`"
    assert refusal in finished.fails("--cores", "1")
    assert contents(finished.model) == model

    finished.configure(train={"steps": 5, "options": None})
    assert "Moved the earlier model and checkpoints" in finished.run("--cores", "1")
    [first] = finished.results.glob("replaced/*")
    assert contents(first / "model") == model
    assert contents(first / "checkpoints") == checkpoints

    model = contents(finished.model)
    finished.run("results/models/baseline/model.pt", "--cores", "1", "--forcerun", "export")
    [second] = set(finished.results.glob("replaced/*")) - {first}
    assert contents(second / "model") == model
    assert not (finished.model / "scores.json").exists()


def test_a_model_outlives_the_deletion_of_its_checkpoints(finished):
    model = contents(finished.model)
    shutil.rmtree(finished.results / "training")
    assert finished.would_run() == set()
    finished.configure(train={"steps": 1})
    finished.run("results/models/baseline/model.pt", "--cores", "1")
    [replaced] = finished.results.glob("replaced/*")
    assert contents(replaced / "model") == model


def test_a_model_that_has_lost_a_file_of_its_tokenizer_is_exported_again(finished):
    (finished.model / "codes").unlink()
    assert finished.would_run("results/models/baseline/codes") == {"export"}


def test_a_glob_does_not_find_the_results(finished):
    finished.configure(corpora=["**/*.et"])
    assert finished.would_run() == {"report"}  # Which shows the config.
