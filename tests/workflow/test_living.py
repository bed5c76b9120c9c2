"""`clean`, the scores in `status`, and `translate` before there is a model."""

import json
import os
import shutil
import socket
import time
from types import SimpleNamespace

import pytest

from nmtflow.cli.job_states import Row
from nmtflow.cli.models import why_no_model
from nmtflow.runtime.files import read_lines, write_json, write_text
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.workflow import final_scores

TRANSLATE = ("nmtflow", "translate", "baseline")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_clean_frees_only_what_no_result_needs(finished):
    results = finished.results
    spare = ["checkpoints/model_step_9.pt", "snapshots/model_step_9.pt", ".export-x/model.pt"]
    spare = [results / "training/baseline" / name for name in spare]
    mine = ["training/baseline/checkpoints/mine.pt", "data/work/tokenized/notes.txt"]
    for path in (*spare, *(results / name for name in [*mine, "replaced/old/model.pt"])):
        write_text(path, "x" * 10**6)
    work = ["corpus/pairs.arrow", "tokenized/1-of-1.*", "truecased/ids.*", "bpe-500/segments.*"]
    spare += [path for name in work for path in (results / "data/work").glob(name)]
    before, size = files(results), sum(path.stat().st_size for path in spare)

    said = finished.run("nmtflow", "clean", "--dry-run")
    assert f"Would free {size / 1e6:.1f} MB" in said and "replaced holds 1.0 MB" in said
    assert files(results) == before

    note = finished.folder / ".snakemake/nmtflow/running/test.json"
    write_json(note, {"process": ["Snakemake", socket.gethostname(), os.getpid(), time.time()]})
    assert "Freed 2.0 MB" in finished.run("nmtflow", "clean")
    note.unlink()

    finished.run("nmtflow", "clean")
    assert files(results) == {path: date for path, date in before.items() if path not in spare}
    assert finished.would_run() == set()
    finished.configure(train={"steps": 310})
    planned = {
        name: job["training"] for name, job in finished.jobs("plan").items() if job["needed"]
    }
    after = dict.fromkeys(["export-baseline", "translate-baseline", "score-baseline", "report"])
    assert planned == {"train-baseline": "resumed"} | after


def test_latest_takes_the_newest_weights_and_only_reads_the_training(finished):
    training = TrainingFolder(finished.results / "training/baseline")
    for folder in (finished.model, training.kept_model, training.snapshots):
        shutil.rmtree(folder)
    (finished.results / "data/work/restore.en.json").unlink()  # Its job may run after `train`.
    before = files(training.root)
    sources, references = (
        list(read_lines(finished.results / f"data/split/test.{code}"))[:20] for code in ("et", "en")
    )
    (finished.folder / "in").write_text("\n".join(sources))

    assert "weights of step 300, add --latest" in finished.fails(*TRANSLATE)
    said = finished.run(*TRANSLATE, "--latest", "--input=in", "--output=out")
    assert "Converting" in said and "with the weights of step 300 of baseline" in said
    translations = list(read_lines(finished.folder / "out"))
    assert sum(map(str.__eq__, translations, references)) >= 10
    assert "Converting" not in finished.run(*TRANSLATE, "--latest")
    assert files(training.root) == before
    finished.configure(bpe={"merges": 400})
    assert "trained on other data" in finished.fails(*TRANSLATE, "--latest")


def test_a_model_that_the_next_run_replaces_is_called_out_of_date(finished):
    assert "out of date" not in finished.run(*TRANSLATE)
    assert "final" in finished.run(*TRANSLATE, "--latest")
    corpus = finished.folder / "demo/corpus.en"
    corpus.write_text((text := corpus.read_text()).replace("dog", "hound"))
    assert "out of date" in finished.run(*TRANSLATE)
    corpus.write_text(text)
    finished.configure(translate={"beam": 2})
    assert "out of date" not in finished.run(*TRANSLATE)
    finished.configure(train={"steps": 310})
    assert "out of date" in finished.run(*TRANSLATE)
    said = finished.run(*TRANSLATE, "--latest")
    assert "out of date" in said and "final" not in said
    finished.configure(train={"stpes": 1})
    finished.run(*TRANSLATE)


def test_a_project_that_has_not_run_says_so(project):
    assert "it has never been run" in project.fails(*TRANSLATE)
    assert "Did you mean `baseline`" in project.fails("nmtflow", "translate", "basline")


@pytest.mark.parametrize(
    ("states", "words"),
    [
        (["running", "waiting", "waiting"], "its training is queued"),
        (["done", "running", "waiting"], "its training is running at step 1,200 of 5,000"),
        (["done", "retrying", "waiting"], "its training is queued to go on at step 1,200 of 5,000"),
        (["done", "failed", "not run"], "its training failed at step 1,200 of 5,000"),
        (["failed", "not run", "not run"], "split failed"),
        (["running", "not run", "not run"], "split is running"),
        (["done", "done", "waiting"], "export-m is queued"),
    ],
)
def test_the_reason_for_no_model_is_the_state_of_its_own_jobs(states, words):
    names = ["split", "train-m", "export-m", "train-other"]
    afters = [[], ["split"], ["train-m"], ["split"]]
    jobs = [SimpleNamespace(name=n, after=after) for n, after in zip(names, afters, strict=True)]
    rows = [Row(n, n, state, "", n) for n, state in zip(names, [*states, "failed"], strict=True)]
    rows[1].training = {"step": 1200, "steps": 5000} if states[0] == "done" else None
    experiment, graph = SimpleNamespace(name="m", trained_as="m"), SimpleNamespace(jobs=jobs)
    assert why_no_model(experiment, graph, rows, 1000, False)[0] == words


def test_the_last_status_has_the_scores_and_the_report(finished):
    test = finished.scores()["test"]
    *_, row, _, last = finished.run("nmtflow", "status").splitlines()
    assert row.split() == ["baseline", f"{test['bleu']:.1f}", f"{test['chrf']:.1f}"]
    assert last == "The results are in results/report.html"
    found = json.loads(finished.run("nmtflow", "status", "--json"))
    assert found["scores"]["baseline"]["test"] == {name: test[name] for name in ("bleu", "chrf")}
    assert found["report"] == "results/report.html"


def test_of_many_models_the_status_shows_the_best_on_dev():
    many = {f"1e{n}": {"dev": {"bleu": n}, "test": {"bleu": 40.0 - n}} for n in range(40)}
    _, _, *rows, last, _ = final_scores.as_text(many).splitlines()
    assert [row.split()[0] for row in rows] == [f"1e{n}" for n in range(39, 31, -1)]
    assert "8 of 40" in last
