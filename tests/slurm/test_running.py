"""Submissions whose jobs really run."""

import re

import psutil
from clusters import SLURM, WATCHER
from projects import BRIEF_TRAINING

TRAINING = "train-baseline"
FROM_TRAINING_ON = {
    TRAINING,
    "export-baseline",
    "translate-baseline",
    "score-baseline",
    "report",
}


def test_one_submission_goes_from_raw_text_to_scores(cluster, project, trainer):
    project.shorten()
    project.configure(
        check=True,
        train=BRIEF_TRAINING | {"gpus": 1, "device": "cpu"},
        cluster={
            "account": "nmt",
            "partition": "cpu",
            "setup": ["echo set up for $SLURM_JOB_NAME"],
        },
    )
    table = project.run(*SLURM)
    ids = cluster.queue()
    for name, id in ids.items():
        assert re.search(rf"^{name} +{id} +queued ", table, re.M), table
    dependencies = cluster.queue("%E")
    assert dependencies.pop("concatenate") == "(null)"
    assert all(each.startswith("afterok:") for each in dependencies.values())
    assert f"afterok:{ids[TRAINING]}(" in dependencies["export-baseline"]
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(project.folder)]

    config = project.folder / "config.yaml"
    submitted = config.read_text()
    # Here, where the submission's rehearsal spares `nmtflow check` one of its own.
    project.configure(cluster={"partition": "gpu", "gpu": {"constraint": "v100"}})
    said = project.run("nmtflow", "check")
    assert "name it in `cluster.gpu.partition`" in said
    assert "Rehearsing" in table and "Rehearsing" not in said
    project.configure(train={"device": "auto"})
    said = project.run("nmtflow", "check") if trainer.has_cuda else project.fails(*SLURM)
    assert "a GPU that training may get (v100)" in said
    assert trainer.has_cuda or ("built for CPUs alone" in said and "Nothing was queued" in said)

    config.write_text("source: [not even YAML")
    cluster.finish()
    config.write_text(submitted)

    jobs = cluster.accounts(ids.values(), "Account", "Partition", "AllocTRES")
    assert {(job["State"], job["Account"]) for job in jobs.values()} == {("COMPLETED", "nmt")}
    assert [name for name, job in jobs.items() if "gres/gpu=1" in job["AllocTRES"]] == [TRAINING]
    assert jobs.pop(TRAINING)["Partition"] == "gpu"
    assert {job["Partition"] for job in jobs.values()} == {"cpu"}
    assert project.scores()["test"]["lines"] == 10
    logs = {log.stem: log.read_text().splitlines()[0] for log in project.results.glob("logs/*.log")}
    assert "The run has finished" in logs.pop(WATCHER)
    assert logs == {name: f"set up for {name}" for name in ids}
    assert "Nothing to be done" in project.run(*SLURM)
    assert project.would_run() == set()


def test_a_sharded_run_goes_on_from_its_failed_job_and_changes_no_byte(
    cluster, project, finished_demo
):
    snakefile = project.folder / "Snakefile"
    smaller = "from nmtflow.plan import corpora\ncorpora.SHARD_BYTES = 150_000\n"
    snakefile.write_text(smaller + snakefile.read_text())
    project.configure(cluster={"setup": ['test "$SLURM_JOB_NAME" != learn_bpe-500 -o -e mended']})
    project.run("data", *SLURM)
    first = cluster.queue()
    assert len([name for name in first if name.startswith("tokenize-")]) == 3
    cluster.finish()
    states = {name: job["State"] for name, job in cluster.accounts(first.values()).items()}
    assert states["learn_bpe-500"] == "FAILED"
    unfinished = {name for name, state in states.items() if state != "COMPLETED"}
    assert {name.split("-")[0] for name in unfinished} == {"learn_bpe", "apply_bpe", "preprocess"}

    (project.folder / "mended").touch()
    project.run("data", *SLURM)
    assert set(cluster.queue()) == unfinished
    cluster.finish()
    assert project.would_run("data") == set()
    for name in ("data/truecased/model.en", "data/bpe-500/train.en"):
        assert (project.results / name).read_bytes() == (finished_demo.results / name).read_bytes()


def test_a_running_job_outlasts_a_changed_request_but_not_a_changed_setting(cluster, finished):
    finished.configure(train={"steps": 100_000})
    finished.run(*SLURM)
    cluster.resume()
    cluster.until(lambda: list(finished.results.glob("replaced/*/model/model.pt")))
    running = cluster.queue()[TRAINING]

    table = finished.run(*SLURM, "--set-resources", "train:mem_mb=3000")
    assert cluster.queue()[TRAINING] == running
    assert "already running" in table

    cluster.pause()
    finished.configure(train={"steps": 100_001})
    assert f"replaces {running}" in finished.run(*SLURM)
    assert set(cluster.queue()) == FROM_TRAINING_ON
    assert cluster.accounts([running])[TRAINING]["State"].startswith("CANCELLED")


def test_a_job_that_ends_while_snakemake_starts_is_not_queued_again(cluster, project, site_wrapper):
    target = "results/data/stats.json"
    project.run(target, *SLURM)
    # Snakemake has found the outputs missing by the time that the queue is first asked.
    site_wrapper(
        "squeue",
        "scontrol update NodeName=c1 State=UNDRAIN\n"
        'while [ -n "$($real -h -n concatenate,split)" ]; do sleep 0.3; done; exec $real "$@"',
    )
    assert "Every step has finished" in project.run(target, *SLURM)
    assert (project.folder / target).exists()


def test_nothing_old_passes_as_current_after_a_change_and_a_cancellation(cluster, finished):
    weights = (finished.model / "model.pt").read_bytes()
    finished.configure(train={"steps": 7})
    assert "results/training/baseline/model" in finished.run(*SLURM)
    cluster.clear()
    assert not (finished.model / "scores.json").exists()
    assert (finished.results / "training/baseline/model/model.pt").read_bytes() == weights
    finished.run(*SLURM)
    assert set(cluster.queue()) == FROM_TRAINING_ON


def test_nor_does_a_result_beyond_the_target_that_was_cancelled(cluster, finished):
    finished.configure(filter={"max_tokens": 12})
    finished.run("data", *SLURM)
    cluster.clear()
    assert (finished.results / "report.html").exists()
    assert {"filter", "train", "score"} <= finished.would_run("results/report.html")
