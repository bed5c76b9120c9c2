"""`status` and `cancel` say what is really there, whatever was killed or is away."""

import re
import shutil

import pytest
from clusters import SLURM, TWO_JOBS, WATCHER, only_in
from projects import BRIEF_TRAINING, MINUTE_MODEL

from nmtflow.cli import status
from nmtflow.cli.status import CANNOT_KNOW, run
from nmtflow.cli.target import Target
from nmtflow.cluster import slurm

SUBMIT = ("data", *SLURM)


@pytest.fixture
def project(project):
    project.shorten()
    return project


def test_a_submission_that_was_killed_while_its_jobs_were_held(cluster, project, site_wrapper):
    site_wrapper("sbatch", '[[ "$*" == *name=tokenize* ]] && kill -9 $PPID || $real "$@"')
    project.fails(*SUBMIT)
    left = cluster.queue()
    said = project.fails("nmtflow", "status", "--wait")
    assert "The last submission was interrupted" in said and "snakemake --unlock" in said
    jobs = project.jobs("status")
    assert {name: job["id"] for name, job in jobs.items() if "held" in job["why"]} == left
    assert "Cancelled 2 jobs" in project.run("nmtflow", "cancel")
    assert cluster.idle()
    assert "interrupted" not in project.run("nmtflow", "status")


def test_a_submission_with_nothing_to_do_still_clears_a_killed_one(cluster, project, site_wrapper):
    project.run(TWO_JOBS[0], "--cores", "1")
    site_wrapper("sbatch", '[[ "$*" == *name=filter* ]] && kill -9 $PPID || $real "$@"')
    project.fails(*SUBMIT)
    assert cluster.queue()
    project.run("--unlock")
    assert "Nothing to be done" in project.run(*TWO_JOBS)
    assert cluster.idle()
    assert "Every step has finished" in project.run("nmtflow", "status", "--wait")


def test_a_submission_that_was_killed_after_its_jobs_were_released(cluster, project, site_wrapper):
    wrapper = site_wrapper("scontrol", '$real "$@" && { [[ $1 != release ]] || kill -9 $PPID; }')
    project.fails(*TWO_JOBS)
    wrapper.unlink()
    jobs = project.jobs("status")
    waiting = {name: job["id"] for name, job in jobs.items() if job["state"] == "waiting"}
    assert waiting == cluster.queue()
    project.run("--unlock")
    assert "has jobs on Slurm" in project.fails("data", "--cores", "1")
    cluster.resume()
    project.fails("nmtflow", "status", "--wait")  # The rest of the project has not run.
    assert project.jobs("status")["split"]["state"] == "done"


def test_waiting_outlasts_the_controller_and_tells_unknown_from_failed(
    cluster, project, monkeypatch, capsys
):
    project.configure(cluster={"setup": ["until [[ -e go ]]; do sleep 0.2; done"]})
    project.run(*TWO_JOBS)
    cluster.resume()
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(slurm.retrying, "__defaults__", ((0,),))
    monkeypatch.setattr(slurm, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(slurm, "_PATIENT_PAUSE", 0)
    looks, look = [], status.of_submission

    def come_back_at_the_third_look(ledger):
        looks.append(ledger)
        if len(looks) == 3:
            cluster.controller("start")
            (project.folder / "go").touch()
        return look(ledger)

    cluster.controller("stop")
    try:
        assert run(Target([], []), wait=False, as_json=False) == CANNOT_KNOW
        with monkeypatch.context() as patch:
            patch.setattr(slurm, "PATIENCE_SECONDS", 0)
            assert run(Target([], []), wait=True, as_json=False) == CANNOT_KNOW
        assert "The jobs may well be running" in capsys.readouterr().err
        monkeypatch.setattr(status, "of_submission", come_back_at_the_third_look)
        assert run(Target([], []), wait=True, as_json=True) == 0
    finally:
        cluster.controller("start")
    assert slurm.PATIENCE_SECONDS > 600


def test_cancelling_an_experiment_leaves_a_report_of_the_others(cluster, project, trainer):
    project.configure(
        train=BRIEF_TRAINING | {"options": MINUTE_MODEL},
        experiments={"strict": {"filter": {"max_ratio": 2}}, "kept": {}},
    )
    project.run(*SLURM, "--set-threads", "train=1")
    assert "filter-strict" in cluster.queue()
    assert not re.search(
        "[0-9a-f]{8}", " ".join(cluster.queue()) + project.run("nmtflow", "status")
    )
    said = project.run("nmtflow", "cancel", "strict")
    assert "Queued for the other experiments: compare, report" in said
    cluster.resume()
    assert "The results are in" in project.fails("nmtflow", "status", "--wait")
    page = (project.results / "report.html").read_text()
    assert "Left out, because cancelled: strict" in page and "kept" in page
    assert {"train", "compare", "report"} <= project.would_run()


def test_a_report_of_the_others_is_withdrawn_when_the_experiment_is_back(cluster, project, trainer):
    project.configure(experiments={"kept": {}, "other": {"train": {"seed": 2}}})
    project.run(*SLURM)
    project.run("nmtflow", "cancel", "other")
    assert "report" in cluster.queue()
    project.run("results/models/other/scores.json", *SLURM)
    assert "report" not in cluster.queue()


def test_a_shared_training_goes_with_the_last_experiment_that_needs_it(cluster, project, trainer):
    project.configure(experiments={"a": {}, "b": {"translate": {"beam": 2}}})
    project.run(*SLURM)
    project.run("nmtflow", "cancel", "a")
    assert "train-a" in cluster.queue()
    project.run("nmtflow", "cancel", "b")
    assert cluster.idle()


def test_a_job_sees_that_its_corpus_is_not_the_submitted_one(cluster, project):
    corpus = project.folder / "demo/corpus.en"
    submitted = corpus.read_bytes()
    project.run(*TWO_JOBS)
    corpus.write_bytes(submitted.replace(b"a", b"e"))
    cluster.finish()
    corpus.write_bytes(submitted)
    assert "corpus.en has changed or gone since" in project.fails("nmtflow", "status", "--wait")
    assert project.would_run(TWO_JOBS[0]) == {"concatenate", "split"}


def test_a_training_that_was_to_be_reused_has_no_gpu_and_so_never_trains(cluster, finished):
    finished.configure(train={"gpus": 1})
    finished.run("results/models/baseline/model.pt", *SLURM, "--forcerun", "train")
    assert cluster.queue("%P %b")["train-baseline"] == "cpu N/A"
    shutil.rmtree(finished.results / "training/baseline")
    cluster.finish()
    assert "was only to reuse the training" in finished.fails("nmtflow", "status", "--wait")
    assert finished.jobs("plan")["train-baseline"]["gpus"] == 1


def test_a_request_that_was_killed_is_not_made_again(cluster, project, tmp_path):
    """The step itself needs little, and the meter sees only that."""
    hold = "python3 -c 'import time; held = b\"x\" * 260_000_000; time.sleep(3)'"
    project.configure(cluster={"min_memory": 0, "setup": [only_in("split", hold)]})
    other = project.copy_to(tmp_path / "other")
    project.run(*TWO_JOBS)
    cluster.finish()
    tries = project.jobs("status")["split"]["tries"]
    assert {each["cause"] for each in tries} == {"memory"}
    for each in (project, other):
        planned = each.jobs("plan")["split"]
        assert planned["mem_mb"] > tries[-1]["asked"]["mem_mb"]
        assert "after a kill" in planned["sources"]["mem_mb"]


def test_floors_hold_for_every_job_but_not_against_the_user_or_a_partition(cluster, project):
    project.run(*TWO_JOBS, "--set-resources", "split:mem_mb=200", "split:runtime=3")
    assert cluster.everything("%m %l") == {
        "concatenate": "512M 10:00",
        "split": "200M 3:00",
        WATCHER: "512M 10:00",
    }
    project.configure(cluster={"min_memory": 900, "partition": "short"})
    project.run(*TWO_JOBS)
    assert set(cluster.everything("%m %l").values()) == {"900M 2:00"}
    assert "cluster.min_minutes, cut to fit the partition short" in project.run("nmtflow", "plan")
