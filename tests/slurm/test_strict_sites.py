"""Sites that need a slurm.conf of their own: a submit filter, private nodes, or no memory."""

import os
import pwd
import re
import subprocess
import sys

import pytest
from clusters import TWO_JOBS, started
from sites import SPLIT_FAILS_ONCE, assert_finished, job, options, placed, refused

pytestmark = pytest.mark.slow

# Slurm notices a changed job_submit.lua only by the second, so the rules are in other files.
FILTER = """
function refuse(words) slurm.log_user(words) return slurm.ERROR end
function slurm_job_submit(job) return loadfile("{0}/submit.lua")(job) or slurm.SUCCESS end
function slurm_job_modify(job) return loadfile("{0}/modify.lua")(job) or slurm.SUCCESS end
"""
ROUTES = """
if job.partition then return refuse("Do not choose a queue. We choose it from your job's size.") end
job.partition = job.tres_per_node and "gpu" or "cpu"
"""
HALF_AN_HOUR = 'if job.time_limit < 30 then return refuse("Ask for 30 minutes or more.") end'
LARGE = """
if job.cpus_per_task < 2 or (job.min_mem_per_node or 0) < 2000 then return refuse("Too small.") end
"""
NO_CHANGES = "return slurm.ESLURM_ACCESS_DENIED"
AS_A_USER = 'exec setpriv --reuid=daemon --regid=daemon --clear-groups $real "$@"'


@pytest.fixture(scope="module")
def strict_cluster():
    """Its nodes and partitions are private, but root sees them all the same."""
    private = "PrivateData=nodes,partitions"
    with started(TESTCLUSTER_ACCOUNTING="no", TESTCLUSTER_CONFIG=private) as cluster:
        etc = cluster.bin.with_name("etc")
        (etc / "job_submit.lua").write_text(FILTER.format(etc))
        with (etc / "slurm.conf").open("a") as config:
            config.write("JobSubmitPlugins=lua\n")
        cluster("scontrol", "reconfigure")
        cluster.until(lambda: set(cluster("sinfo", "-ho", "%t").split()) == {"idle"}, seconds=60)
        yield cluster


@pytest.fixture(scope="module")
def cluster_without_memory():
    with started(TESTCLUSTER_ACCOUNTING="no", TESTCLUSTER_REAL_MEMORY="no") as cluster:
        yield cluster


@pytest.fixture
def plain_cluster(cluster_without_memory, monkeypatch):
    """Its nodes show 1 MB each. It has no filter, and keeps nothing private."""
    monkeypatch.setenv("PATH", f"{cluster_without_memory.bin}:{os.environ['PATH']}")
    yield cluster_without_memory
    cluster_without_memory.clear()


@pytest.fixture
def rules(strict_cluster):
    """Give the site's filter its rules for new jobs, and for changes to queued ones."""

    def write(*submit, modify=""):
        etc = strict_cluster.bin.with_name("etc")
        (etc / "submit.lua").write_text("\n".join(["local job = ...", *submit]))
        (etc / "modify.lua").write_text(modify)

    write()
    return write


@pytest.fixture
def cluster(strict_cluster, rules, monkeypatch):
    """This one is not paused."""
    monkeypatch.setenv("PATH", f"{strict_cluster.bin}:{os.environ['PATH']}")
    strict_cluster.resume()
    # Until a node has answered again, Slurm's test finds no place for a job.
    strict_cluster.until(lambda: "*" not in strict_cluster("sinfo", "-ho", "%t"), seconds=60)
    yield strict_cluster
    strict_cluster.clear()


@pytest.fixture
def project(project):
    project.shorten()
    return project


@pytest.fixture
def change_partition(cluster):
    """Change a setting of a partition, and change it to `back` after the test."""
    undo = []

    def change(name, setting, back):
        cluster("scontrol", "update", f"PartitionName={name}", setting)
        undo.append((f"PartitionName={name}", back))

    yield change
    for words in undo:
        cluster("scontrol", "update", *words)


@pytest.fixture
def private(site_wrapper):
    """Slurm answers every question as it does for an ordinary user."""
    for program in ("sinfo", "squeue"):
        site_wrapper(program, AS_A_USER)
    for program, question in (("scontrol", "show"), ("sbatch", "--test-only")):
        site_wrapper(program, f'[[ " $* " == *" {question} "* ]] && {AS_A_USER}; $real "$@"')


@pytest.mark.parametrize("nodes", ["up", "down"])
def test_a_site_that_routes_jobs_is_sent_no_partition(cluster, rules, nodes):
    rules(ROUTES)
    if nodes == "down":
        cluster.pause()
    for asked in (job(), job(gpus=1)):
        assert "partition" not in options(placed(asked))
    assert "Do not choose a queue" in refused(job(), partition="cpu")
    assert "9 CPUs" in refused(job({"threads"}, threads=9))


@pytest.mark.parametrize("hidden", [["gpu"], ["cpu", "short", "gpu"]])
def test_it_may_route_them_to_hidden_partitions(cluster, rules, change_partition, hidden):
    rules(ROUTES)
    for name in hidden:
        change_partition(name, "Hidden=YES", back="Hidden=NO")
    assert "partition" not in options(placed(job(gpus=1)))


@pytest.mark.parametrize("nodes", ["up", "down"])
def test_a_refusal_by_one_partition_is_not_taken_for_routing(cluster, rules, nodes):
    rules('if job.partition == "gpu" then return refuse("That partition is booked.") end')
    if nodes == "down":
        cluster.pause()
    assert "That partition is booked." in refused(job(gpus=1))
    rules(ROUTES)
    assert placed(job(gpus=1)).partition == ""


def test_a_job_is_raised_in_just_what_the_filter_finds_too_small(cluster, rules):
    rules(HALF_AN_HOUR)
    assert placed(job()).request == job(minutes=30).request
    assert "30 minutes or more" in refused(job({"minutes"}))
    rules(HALF_AN_HOUR, LARGE)
    spec = placed(job(minutes=45))
    assert spec.request == job(minutes=45, threads=2, mem_mb=2048).request
    assert spec.set_by == dict.fromkeys(["threads", "mem_mb"], "the site's rules")


def test_a_minimum_is_met_by_going_up_to_a_partitions_limit_or_to_another_partition(cluster, rules):
    rules('if job.time_limit < 2 then return refuse("Too short.") end')
    assert placed(job(minutes=1), partition="short").request.minutes == 2
    rules(HALF_AN_HOUR)
    spec = placed(job(), partition=["short", "gpu"])
    assert (spec.partition, spec.request.minutes) == ("gpu", 30)


def test_the_recovery_job_and_its_retries_are_routed_and_raised_too(cluster, rules, project):
    rules(ROUTES, HALF_AN_HOUR, LARGE)
    project.configure(cluster={"setup": [SPLIT_FAILS_ONCE]})
    cluster.pause()
    project.run(*TWO_JOBS)
    assert set(cluster.everything("%l %C %m").values()) == {"30:00 2 2G"}
    cluster.finish()
    assert_finished(project, retried=["split"])


def test_where_release_is_forbidden_jobs_and_retries_are_not_held(cluster, rules, project):
    rules(modify=NO_CHANGES)
    project.configure(cluster={"setup": [SPLIT_FAILS_ONCE]})
    printed = project.run(*TWO_JOBS)
    assert "Queued 2 jobs" in printed
    assert "Held" not in cluster("squeue", "-ho", "%r")
    cluster.until(cluster.idle, seconds=120)
    assert_finished(project, retried=["split"])


def test_where_nodes_are_private_slurm_itself_is_the_check(cluster, private):
    assert placed(job()).partition == ""
    assert placed(job(gpus=1), gpu={"partition": "gpu"}).partition == "gpu"
    assert "`cluster.gpu.partition`" in refused(job(gpus=1))
    assert "--mem=100000M" in refused(job({"mem_mb"}, mem_mb=100_000))
    assert "invalid partition" in refused(job(), partition="nowhere").lower()
    cluster.pause()
    assert placed(job(gpus=1), gpu={"partition": "gpu"}).partition == "gpu"


def test_where_nodes_are_private_a_run_is_followed_and_recovers(cluster, private, project):
    project.configure(cluster={"setup": [SPLIT_FAILS_ONCE]})
    cluster.pause()
    project.run(*TWO_JOBS)
    assert {each["state"] for each in project.jobs("status").values()} == {"waiting"}
    cluster.finish()
    assert_finished(project, retried=["split"])


def test_where_nodes_are_private_two_nodes_find_an_address_to_meet_at(cluster, private, tmp_path):
    launcher = [sys.executable, "-m", "nmtflow.cluster.allocation"]
    show = "from nmtflow.runtime.request import LaunchContext as C; print(C.given())"
    training = [sys.executable, "-c", show, "--nodes=2", f"--log={tmp_path / 'log'}"]
    held = ["salloc", "--nodes=2", "--partition=gpu", "--mem=500", "--time=5"]
    done = subprocess.run([*held, *launcher, *training], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = re.findall(r"address='(.+):(\d+)'", done.stderr)
    assert first == second
    assert first[0] == os.uname().nodename


def test_nodes_with_one_megabyte_run_jobs(plain_cluster, project):
    for memory in ("per_node", "per_cpu", "none"):
        spec = placed(job({"mem_mb"}, gpus=1), memory=memory)
        assert not options(spec).keys() & {"mem", "mem-per-cpu"}
    project.run(*TWO_JOBS)
    plain_cluster.until(plain_cluster.idle, seconds=120)
    assert_finished(project)


@pytest.mark.parametrize("hidden", ["NO", "YES"])
def test_a_partition_for_another_group_is_never_chosen_and_is_refused_if_named(
    plain_cluster, tmp_path, monkeypatch, hidden
):
    for program in ("scontrol", "sinfo", "sbatch"):
        (tmp_path / program).write_text(
            f"#!/bin/sh\nreal={plain_cluster.bin / program}\n{AS_A_USER}"
        )
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    user = pwd.getpwnam("daemon")
    monkeypatch.setattr(os, "getuid", lambda: user.pw_uid)
    monkeypatch.setattr(os, "getgroups", lambda: [user.pw_gid])
    update = ("scontrol", "update", "PartitionName=cpu")
    try:
        plain_cluster(*update, "AllowGroups=games", f"Hidden={hidden}")
        assert placed(job()).partition == "short"
        assert placed(job(), partition=["cpu", "short"]).partition == "short"
        assert "AllowGroups admits games" in refused(job(), partition="cpu")
        plain_cluster(*update, "AllowGroups=games,daemon")
        assert placed(job(), partition="cpu").partition == "cpu"
    finally:
        plain_cluster(*update, "AllowGroups=ALL", "Hidden=NO")
