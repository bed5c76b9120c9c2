"""Sentence encoders: minute ones of the real classes, and the default one with its real weights."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nmtflow.model.sentence_encoder import EncoderCard
from nmtflow.model.similarity import SentenceEncoder
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines

SENTENCES = ["one two three", "three two one", "four", "two four one three two two five"]


@pytest.fixture(scope="module")
def encoders(pretrained_trainer, tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("encoders"), Path(__file__).parent / "make_encoders.py"
    subprocess.run([pretrained_trainer.python, script, folder, *SENTENCES], check=True)
    return folder


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_the_vectors_are_those_of_transformers_whatever_their_neighbours(encoders, kind, tmp_path):
    encoder = SentenceEncoder(encoders / kind, tmp_path)
    vectors, expected = encoder.vectors(SENTENCES), read_json(encoders / kind / "expected.json")
    distances = np.linalg.norm(vectors[:, None] - np.array(expected), axis=2)
    assert distances.diagonal().max() < 0.05 < distances[~np.eye(4, dtype=bool)].min()
    assert (np.concatenate([encoder.vectors([each]) for each in SENTENCES]) == vectors).all()
    assert not list(tmp_path.iterdir())


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet"}))
    with pytest.raises(UserError, match="mine cannot score pairs: its type is `mpnet`"):
        EncoderCard.in_folder(tmp_path, "mine")


@pytest.mark.slow
def test_the_default_model_finds_mismatched_pairs_and_a_sweep_scores_once(project):
    wrong = "The central bank raised its interest rates again on Thursday."
    for language in ("et", "en"):
        lines = list(read_lines(project.folder / f"demo/corpus.{language}"))[:100]
        lines[::5] = [wrong] * 20 if language == "en" else lines[::5]
        (project.folder / f"noisy.{language}").write_text("\n".join([*lines, ""]))
    project.configure(corpora="noisy", dev=5, test=5, clean={"min_similarity": 0.5})
    project.run("--cores", "1", "results/data/stats.json")
    kept = list(read_lines(project.results / "data/split/train.en"))
    assert wrong not in kept and len(kept) >= 60
    project.configure(experiments={"grid": {"sweep": {"clean.min_similarity": [0.3, 0.7]}}})
    to_run = project.would_run()
    assert "split" in to_run and not to_run & {"score_pairs", "concatenate"}
