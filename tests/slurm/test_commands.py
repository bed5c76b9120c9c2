"""`nmtflow plan`, `status` and `cancel` beside a real queue. test_running.py has `check`."""

import subprocess
from contextlib import suppress

import pytest
from clusters import FOUR_JOBS, SLURM, first_time_in
from projects import Project


def test_plan_names_the_source_of_each_figure(cluster, project):
    project.configure(
        train={"gpus": 1, "steps": 1_000_000},
        cluster={"account": "nmt", "gpu": {"qos": "brief"}},
    )
    jobs = project.jobs("plan", "--set-resources", "split:mem_mb=901")
    assert jobs["split"]["mem_mb"] == 901
    assert jobs["split"]["sources"]["mem_mb"] == "your own figure"
    assert jobs["split"]["sources"]["minutes"] == "cluster.min_minutes"
    training = jobs["train-baseline"]
    assert (training["partition"], training["minutes"]) == ("gpu", 10)
    assert training["sources"]["minutes"].endswith("cut to fit the QOS brief")
    assert cluster.idle()


def test_plan_names_each_objection_once(cluster, project):
    project.configure(check=True, cluster={"partition": "main", "account": "nlp"})
    said = project.run("nmtflow", "plan")
    assert said.count("Choose from: cpu, short, gpu") == said.count("Choose from: nmt") == 1


def test_cancelling_a_finished_experiment_stops_nothing(cluster, finished):
    finished.configure(experiments={"baseline": {}, "greedy": {"translate": {"beam": 1}}})
    finished.run(*SLURM)
    before = cluster.queue()
    assert "baseline has no jobs" in finished.run("nmtflow", "cancel", "baseline")
    assert cluster.queue() == before


def test_status_says_why_jobs_wait_and_what_finished_ones_used(cluster, project):
    project.run(*FOUR_JOBS)
    cluster.until(lambda: cluster.queue("%r")["concatenate"] != "None")
    said = project.run("nmtflow", "status")
    assert "the nodes that it needs are down or reserved" in said
    assert "it waits for concatenate" in said
    written = (config := project.folder / "config.yaml").read_text()
    config.write_text("source: [not even YAML")
    cluster.resume()
    assert "Every step has finished" in project.run("nmtflow", "status", "--wait")
    for job in project.jobs("status").values():
        assert 10 < job["used"]["peak_mb"] < job["asked"]["mem_mb"]
    config.write_text(written.replace("dev: 200", "dev: 100"))
    assert "as it is now, 14 jobs must still run" in project.run("nmtflow", "status")


def test_status_gives_slurms_expected_start(cluster, project):
    project.configure(cluster={"sbatch": ["--begin=2035-01-02T03:04"]})
    project.run(*FOUR_JOBS)
    assert "expected to start 2035-01-02 03:04" in project.run("nmtflow", "status")


def test_cancel_stops_the_run_with_its_recovery_and_nothing_else(cluster, project):
    other = cluster("sbatch", "--parsable", "--hold", "--job-name=split", "--wrap=true")
    project.configure(cluster={"setup": [first_time_in("split", "sleep 300")]})
    project.run(*FOUR_JOBS)
    cluster.resume()
    cluster.until((project.folder / "began").exists)
    assert "Cancelled 3 jobs" in project.run("nmtflow", "cancel")
    assert cluster("squeue", "-h", "-o", "%i") == other
    assert "3 cancelled" in project.fails("nmtflow", "status", "--wait")


def test_cancelling_an_experiment_spares_what_another_needs(cluster, project, trainer):
    project.configure(experiments={"baseline": {}, "fewer": {"bpe": {"merges": 300}}})
    project.run(*SLURM)
    before = cluster.queue()
    assert "Name one of: baseline, fewer" in project.fails("nmtflow", "cancel", "few")
    project.run("nmtflow", "cancel", "fewer")
    gone = before.keys() - cluster.queue().keys()
    assert gone == {name for name in before if name.endswith(("fewer", "300"))}


def test_a_submission_reports_every_mistake_at_once(cluster, project, trainer):
    """The corpus gives no sample, and yet the rehearsal of every step adds no false fault."""
    with (project.folder / "demo/corpus.en").open("a") as corpus:
        corpus.write("One line more.\n")
    project.configure(check=True, cluster={"account": "mnt", "setup": ["no-such-command"]})
    said = project.fails(*SLURM, "--set-resources", "split:mem_mb=100000")
    for cause in ("5,801", "`mnt` is not offered", "no-such-command", "asks for 100,000 MB"):
        assert cause in said
    assert "Rehearsing every step" in said
    assert "found 4 problems" in said
    assert cluster.idle()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]):
        pytest.skip("this machine lets no test mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_status_and_clean_work_on_a_full_disk(cluster, small_disk):
    project = Project.demo(small_disk)
    project.shorten()
    project.configure(check=False)
    project.run("results/data/stats.json", "--cores", "1")
    project.run(*FOUR_JOBS)
    cluster.clear()
    project.configure(filter={"max_tokens": 77})  # Nothing is remembered of this config.
    own = ("XDG_CACHE_HOME", "XDG_STATE_HOME", "TMPDIR")
    project.variables = dict.fromkeys(own, str(small_disk))
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))

    assert "cancelled" in {job["state"] for job in project.jobs("status").values()}
    assert "Freed" in project.run("nmtflow", "clean")
    assert not list(project.folder.rglob("*.lease"))
    (small_disk / "more").write_text("There is room again.")
