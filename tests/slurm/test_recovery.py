"""Jobs that fail while nobody watches."""

import sys
from contextlib import suppress

import pytest
from clusters import FOUR_JOBS, SLURM, TWO_JOBS, WATCHER, first_time_in, only_in

HOLD_150_MB = f"{sys.executable} -c 'import time; held = b\"x\" * 150_000_000; time.sleep(3)'"
NEVER_ENOUGH = f"{sys.executable} -c 'raise MemoryError'"
MAIL = {"mail_user": "me@example.org"}


@pytest.fixture
def mails(cluster):
    """Those since the test began."""
    cluster.mail.write_text("")

    def sent():
        cluster.until(cluster.mail.read_text)
        return cluster.mail.read_text().splitlines()

    return sent


@pytest.fixture
def project(project):
    project.shorten()
    return project


def assert_recovered(project, first, cause):
    """`split` was tried twice. Returns what it asked for each time."""
    assert "Every step has finished" in project.run("nmtflow", "status", "--wait")
    jobs = project.jobs("status")
    assert jobs["concatenate"]["id"] == first["concatenate"]
    assert (project.results / "data/truecased/model.en").exists()
    [earlier] = jobs["split"]["tries"]
    assert (earlier["id"], earlier["cause"]) == (first["split"], cause)
    return earlier["asked"], jobs["split"]["asked"]


def test_a_memory_kill_raises_only_memory_and_one_mail_follows(cluster, project, mails):
    project.configure(cluster={"setup": [only_in("split", HOLD_150_MB)], **MAIL})
    project.run(*FOUR_JOBS, "--set-resources", "split:mem_mb=120")
    first = cluster.queue()
    cluster.finish()
    before, after = assert_recovered(project, first, "memory")
    assert before["mem_mb"] == 120
    assert after["mem_mb"] >= 240
    assert after | {"mem_mb": 120} == before
    [mail] = mails()
    assert "nmtflow-finished" in mail


def test_a_time_limit_raises_only_time(cluster, project):
    project.configure(cluster={"setup": [first_time_in("split", "sleep 300")]})
    project.run(*FOUR_JOBS, "--set-resources", "split:runtime=1")
    first = cluster.queue()
    cluster.finish()
    before, after = assert_recovered(project, first, "time")
    assert after["minutes"] >= 3
    assert after | {"minutes": 1} == before


@pytest.mark.parametrize("cause", ["node", "preempted"])
def test_a_job_that_lost_its_place_is_queued_as_it_was(cluster, project, cause):
    """With requeueing on, Slurm would do this itself."""
    setup = [first_time_in("split", "sleep 300")]
    project.configure(cluster={"setup": setup, "sbatch": ["--no-requeue"]})
    project.run(*FOUR_JOBS)
    first = cluster.queue()
    cluster.resume()
    cluster.until((project.folder / "began").exists)
    if cause == "node":
        cluster("scontrol", "update", "NodeName=c1", "State=DOWN", "Reason=test")
        with suppress(AssertionError):  # Slurm refuses this if the node is back and busy already.
            cluster("scontrol", "update", "NodeName=c1", "State=IDLE")
    else:
        cluster("sbatch", "-A", "nmt", "--qos=urgent", "-c8", "-o/dev/null", "--wrap=true")
    cluster.finish()
    before, after = assert_recovered(project, first, cause)
    assert before == after


def test_a_steps_own_error_is_not_retried_and_status_shows_its_log(cluster, project, mails):
    project.configure(cluster={"setup": [only_in("split", "echo no luck; exit 3")], **MAIL})
    project.run(*FOUR_JOBS)
    cluster.finish()
    said = project.fails("nmtflow", "status", "--wait")
    assert "split failed: it stopped with an error" in said
    assert "  | no luck" in said
    jobs = project.jobs("status")
    assert [job["state"] for job in jobs.values()] == ["done", "failed", "not run", "not run"]
    assert not jobs["split"]["tries"]
    [mail] = mails()
    assert "nmtflow-failed" in mail


def test_a_job_that_the_user_cancelled_is_not_retried(cluster, project):
    project.configure(cluster={"setup": [first_time_in("split", "sleep 300")]})
    project.run(*FOUR_JOBS)
    cluster.resume()
    cluster.until((project.folder / "began").exists)
    cluster("scancel", cluster.queue()["split"])
    cluster.finish()
    assert project.jobs("status")["split"]["state"] == "cancelled"
    assert not (project.results / "data/stats.json").exists()


@pytest.mark.parametrize(
    ("first_mb", "asked", "words"),
    [
        (3000, [3000, 6000, 8000], "It had 8,000 MB, and the partition cpu gives no more"),
        (400, [400, 800, 1600, 3200, 6400], "It was tried 5 times"),
    ],
)
def test_requests_and_tries_are_limited(cluster, project, first_mb, asked, words):
    setup = [only_in("concatenate", NEVER_ENOUGH)]
    project.configure(cluster={"setup": setup, "partition": "cpu"})
    project.run(*FOUR_JOBS, "--set-resources", f"concatenate:mem_mb={first_mb}")
    cluster.finish()
    job = project.jobs("status")["concatenate"]
    assert [each["asked"]["mem_mb"] for each in [*job["tries"], job]] == asked
    assert (job["state"], job["cause"]) == ("failed", "memory")
    assert words in job["advice"]


def test_where_jobs_may_not_submit_the_next_submission_asks_for_more(
    cluster, project, site_wrapper
):
    project.configure(cluster={"setup": [only_in("concatenate", HOLD_150_MB)]})
    request = ("--set-resources", "concatenate:mem_mb=120")
    project.run(*FOUR_JOBS, *request)
    site_wrapper("sbatch", 'echo "Access/permission denied" >&2; exit 1')
    cluster.finish()
    assert "could not be queued again" in project.jobs("status")["concatenate"]["advice"]
    site_wrapper("sbatch", '$real "$@"')
    assert "ran out of memory, and now asks for more" in project.run(*FOUR_JOBS, *request)
    assert int(cluster.queue("%m")["concatenate"].removesuffix("M")) >= 240


def test_recovery_outlasts_a_controller_that_is_away(cluster, project, site_wrapper):
    project.configure(cluster={"setup": [first_time_in("concatenate", NEVER_ENOUGH)]})
    project.run(*TWO_JOBS)
    away = 'echo >>"$0.asked"; (($(wc -l <"$0.asked") > 4)) || exit 1; $real "$@"'
    site_wrapper("squeue", away)
    cluster.finish()
    assert "Slurm does not answer" in (project.results / f"logs/{WATCHER}.log").read_text()
    assert (project.results / "data/stats.json").exists()


def test_a_qos_limits_the_next_try_where_nodes_cannot_reach_accounting(
    cluster, project, site_wrapper
):
    setup = [first_time_in("concatenate", "exit 75")]  # As a training that has paused.
    project.configure(cluster={"setup": setup, "account": "nmt", "qos": "brief"})
    project.run(*TWO_JOBS)
    site_wrapper("sacctmgr", "exit 1")
    cluster.finish()
    job = project.jobs("status")["concatenate"]
    assert (job["state"], job["asked"]["minutes"]) == ("done", 10)


def test_another_submission_leaves_a_recovery_that_is_due(cluster, project):
    target = "results/data/work/restore.en.json"
    drain = "scontrol update NodeName=c1 State=DRAIN Reason=test"
    setup = [first_time_in("learn_spacing-en", f"{drain}; {NEVER_ENOUGH}")]
    project.configure(cluster={"setup": setup})
    project.run(target, *SLURM)
    cluster.resume()
    cluster.until(lambda: not cluster.queue())
    assert project.jobs("status")["learn_spacing-en"]["state"] == "retrying"
    project.run(*FOUR_JOBS)
    cluster.finish()
    assert (project.folder / target).exists()
