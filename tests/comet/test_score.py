"""The step, with the real library and minute models that the library has trained."""

import os
import shlex
import shutil
import subprocess

import pytest

from nmtflow.evaluate.comet.model import find_model
from nmtflow.runtime.environment import ENTRY
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.runtime.locations import bundled
from nmtflow.runtime.paths import Output
from nmtflow.train import launch

LINES = 40
# Two neighbouring 16-bit numbers below 1 are at most this far apart.
LAST_BIT = 2**-11


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """A test set with an empty line, a padded one, and one too long for the encoder."""
    monkeypatch.chdir(tmp_path)
    et, en = (list(read_lines(bundled("demo") / f"corpus.{x}"))[:LINES] for x in ("et", "en"))
    cut = [" ".join(line.split()[: 1 + n % 7]) for n, line in enumerate(en)]
    write(tmp_path / "test.et", et)
    write(tmp_path / "test.en", en)
    write(tmp_path / "test.hyp", ["", f"  {en[1]} ", " ".join(en), *cut[3:]])
    return [tmp_path / f"test.{end}" for end in ("et", "hyp", "en")]


def step(folder, *sets):
    model = find_model(str(folder), Output("results"), fetch=False)
    words = [
        "evaluate.comet.score:score",
        "--log=log",
        "--threads=1",
        "--cache=cache",
        "--output=out.json",
    ]
    words += [f"--model={model.checkpoint}", f"--encoder={model.encoder}", f"--name={model.name}"]
    for name in sets or ["test"]:
        words += [f"--sources={name}.et", f"--hypotheses={name}.hyp", f"--references={name}.en"]
    return words


@pytest.fixture
def score(in_comet, texts, tmp_path):
    """Runs the step. Gives its log, and what it wrote if it succeeded."""

    def run(*what):
        (log := tmp_path / "log").unlink(missing_ok=True)
        status, _ = in_comet(tmp_path, ENTRY, *step(*what))
        assert "Traceback" not in log.read_text()
        return log.read_text(), None if status else read_json(tmp_path / "out.json")

    return run


def test_a_job_gives_the_scores_of_comet_score_quietly_and_offline(
    comet_environment, comet_models, comet_score, texts, tmp_path
):
    model = comet_models / "regression"
    words = [*shlex.split(launch.command(comet_environment)), *step(model)]
    # Lightning's trainer refuses to start in a job with these.
    variables = os.environ | {"SLURM_NTASKS": "2", "SLURM_JOB_NAME": "a", "HF_HUB_OFFLINE": "1"}
    subprocess.run(words, env=variables, check=True)
    found, expected = read_json(tmp_path / "out.json"), comet_score(model, *texts)
    assert found["sets"]["test"] == pytest.approx(expected, abs=LAST_BIT)
    assert sum(found["sets"]["test"]) / LINES == pytest.approx(sum(expected) / LINES, abs=5e-5)
    assert max(expected) - min(expected) > 100 * LAST_BIT
    digest = find_model(str(model), Output("results"), fetch=False).digest
    assert found["signature"] == f"comet:2.2.7|model:local@{digest}|precision:fp16|refs:mean"
    said = [line for line in read_lines(tmp_path / "log") if not line.startswith("COMET test")]
    assert said == ["Scored 40 lines of test.hyp against test.en"]
    written = {path.name for path in tmp_path.iterdir() if path.stem != "test"}
    assert written - {".snakemake"} == {"cache", "log", "out.json"}


def test_quality_estimation_reads_no_reference(comet_models, comet_score, score, texts):
    model, (source, hypothesis, reference) = comet_models / "estimation", texts
    reference.unlink()
    _, found = score(model)
    expected = comet_score(model, source, hypothesis)
    assert found["sets"]["test"] == pytest.approx(expected, abs=LAST_BIT)
    assert len(set(expected)) > 5 and found["signature"].endswith("|refs:none")


def test_references_are_averaged_and_only_new_text_is_scored(
    comet_models, comet_score, score, texts, tmp_path
):
    model, (source, hypothesis, reference) = comet_models / "regression", texts
    first = score(model)[1]["sets"]["test"]
    write(second := tmp_path / "test.en.2", ["", *list(read_lines(reference))[:-1]])
    for end in ("et", "hyp", "en"):
        write(tmp_path / f"other.{end}", [""])
    log, found = score(model, "test", "other")
    other = comet_score(model, source, hypothesis, second)
    means = [first[0], *((a + b) / 2 for a, b in zip(first[1:], other[1:], strict=True))]
    assert found["sets"]["test"] == pytest.approx(means, abs=LAST_BIT)
    assert means != pytest.approx(first, abs=LAST_BIT) and len(found["sets"]["other"]) == 1
    assert "Kept the scores of test.hyp against test.en," in log
    assert "Scored 40 lines of test.hyp against test.en.2" in log
    write(hypothesis, read_lines(reference))
    assert "Kept" not in score(model)[0]


def test_files_of_unequal_length_are_refused(comet_models, score, tmp_path):
    write(tmp_path / "test.en.2", ["one line"])
    log, found = score(comet_models / "regression")
    assert "error: test.en.2 has 1 lines, but test.et has 40" in log and not found


def test_code_in_a_checkpoint_is_not_run(comet_models, score, tmp_path):
    log, found = score(comet_models / "with-code")
    assert "loading those could run code" in log and not found
    assert not (tmp_path / "code-ran").exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("config.json", '_layers": 2', '_layers": 3', "is missing, or does not fit the encoder"),
        ("tokenizer.json", "Unigram", "Other", "cannot be built with the encoder in"),
    ],
)
def test_a_wrong_encoder_is_refused(comet_models, score, tmp_path, file, old, new, said):
    model = shutil.copytree(comet_models / "regression", tmp_path / "model")
    changed = shutil.copytree(comet_models / "encoder", model / "encoder") / file
    changed.write_text(changed.read_text().replace(old, new))
    hparams = model / "hparams.yaml"
    hparams.write_text(hparams.read_text().replace(str(comet_models / "encoder"), "encoder"))
    log, found = score(model)
    assert said in log and not found
