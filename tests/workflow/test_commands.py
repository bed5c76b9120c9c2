"""`nmtflow plan`, `status` and `cancel` on a machine that cannot reach Slurm."""

import pytest


def test_plan_needs_no_cluster(project):
    jobs = project.jobs("plan", "--set-resources", "split:mem_mb=2000", "--config", "seed=2")
    assert (jobs["split"]["partition"], jobs["split"]["mem_mb"]) == (None, 2000)
    assert all(job["needed"] for job in jobs.values())


def test_status_shows_what_a_local_run_used(finished):
    jobs = finished.jobs("status")
    assert {job["state"] for job in jobs.values()} == {"done"}
    assert jobs["train-baseline"]["training"]["step"] == 300
    assert jobs["train-baseline"]["used"]["peak_mb"] > 100
    assert "has no jobs on Slurm" in finished.run("nmtflow", "cancel")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--config", "seed"), "needs KEY=VALUE, not 'seed'"),
        (("--config", "train.steps=3"), "needs KEY=VALUE"),
        (("--set-resources", "mem_mb=9"), "needs RULE:RESOURCE=VALUE"),
        (("--set-threads", "split=many"), "`threads` of the rule split is `many`"),
        (("--set-resources", "train:runtime=8-0"), "Give minutes"),
        (("--set-resources", "train:runtime=1:00:00"), "Give minutes"),
        (("--set-resources", "split:mem_mb=2G"), "Give a number of MB"),
        (("--set-resources", "train:gpu=tesla:2"), "Give a number"),
        (("--configfile", "other.yaml"), "other.yaml"),
    ],
)
def test_a_mistyped_flag_gets_no_traceback(project, flags, words):
    assert words in project.fails("nmtflow", "plan", *flags)


@pytest.mark.parametrize("command", ["check", "plan", "status", "cancel"])
def test_the_wrong_folder_is_named_as_such(project, command):
    top, project.folder = project.folder, project.folder / "demo"
    assert f"Go to {top}." in project.fails("nmtflow", command)
