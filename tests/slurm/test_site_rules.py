"""The rules of real sites that can be set up on the shared test cluster, and undone again."""

import platform

import pytest
from clusters import FOUR_JOBS, SLURM, TWO_JOBS, WATCHER
from sites import SPLIT_FAILS_ONCE, assert_finished, job, options, placed, refused

QOS = {
    "large": "MinTRESPerJob=cpu=4,mem=2G",
    "accelerated": "MinTRESPerJob=gres/gpu=1",
}
NMT = {"account": "nmt"}


@pytest.fixture(scope="module", autouse=True)
def _more_accounting(running_cluster):
    for name, rule in QOS.items():
        running_cluster("sacctmgr", "-i", "add", "qos", name, rule)
    running_cluster("sacctmgr", "-i", "add", "account", "team", "parent=nmt", "qos+=accelerated")
    running_cluster("sacctmgr", "-i", "add", "user", "root", "account=team")
    yield
    running_cluster("sacctmgr", "-i", "delete", "user", "root", "account=team")
    running_cluster("sacctmgr", "-i", "delete", "account", "team")
    running_cluster("sacctmgr", "-i", "delete", "qos", ",".join(QOS))


@pytest.fixture
def odd(cluster):
    """Set up a default partition `odd`, which would be chosen but for the settings given."""

    def create(*settings, nodes="c1"):
        cluster(
            "scontrol", "create", "PartitionName=odd", f"Nodes={nodes}", "Default=YES", *settings
        )

    yield create
    cluster.clear()
    cluster("scontrol", "update", "PartitionName=cpu", "Default=YES")
    cluster("scontrol", "delete", "PartitionName=odd")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("AllowAccounts=team", "AllowAccounts admits team, and not your nmt"),
        ("DenyAccounts=nmt", "DenyAccounts bars your nmt"),
        ("AllowQos=long", "AllowQos admits long, and not your normal"),
        ("DenyQos=normal", "DenyQos bars your normal"),
        ("MinNodes=2", "MinNodes takes only jobs with at least 2 nodes"),
        ("QOS=accelerated", "the QOS accelerated takes only jobs with at least 1 GPU"),
    ],
)
def test_a_partition_that_bars_the_job_is_never_chosen_and_is_refused_if_named(odd, setting, cause):
    odd(setting)
    assert placed(job(), **NMT).partition == "cpu"
    assert placed(job(), **NMT, partition=["odd", "cpu"]).partition == "cpu"
    assert cause in refused(job(), **NMT, partition="odd")


def test_a_job_that_fits_only_where_it_is_barred_is_refused(odd):
    odd("AllowQos=long", nodes="c1,g1,g2")
    assert "odd: AllowQos admits long" in refused(job(nodes=3), **NMT)
    assert placed(job(nodes=3), **NMT, qos="long").partition == "odd"


def test_the_account_and_the_qos_count_however_the_user_gives_them(odd, monkeypatch):
    odd("AllowAccounts=team", "AllowQos=long")
    assert placed(job()).partition == "cpu"
    assert placed(job(), **NMT, sbatch=["-A", "team", "--qos=long"]).partition == "odd"
    monkeypatch.setenv("SBATCH_ACCOUNT", "team")
    monkeypatch.setenv("SBATCH_QOS", "long")
    assert placed(job()).partition == "odd"


@pytest.mark.parametrize("kind", ["Allow", "Deny"])
def test_a_list_stands_for_sub_accounts_just_where_slurm_says_so(cluster, odd, kind):
    odd(f"{kind}Accounts=nmt")
    cluster.resume()
    cluster("sbatch", "--account=team", "--job-name=probe", "--output=/dev/null", "--wrap=true")

    def waits_for_ever():
        reason = cluster.queue("%r").get("probe", "")
        return any(word in reason for word in ("not permitted", "NotAllowed", "PartitionConfig"))

    cluster.until(lambda: cluster.idle() or waits_for_ever(), seconds=60)
    assert placed(job(), account="team").partition == ("odd" if cluster.idle() else "cpu")
    assert placed(job(), account="root").partition == ("cpu" if kind == "Allow" else "odd")
    assert placed(job(), account="nmt").partition == ("odd" if kind == "Allow" else "cpu")


def test_the_recovery_job_keeps_out_too_though_nodes_cannot_ask_accounting(
    cluster, odd, project, site_wrapper
):
    odd("DenyQos=normal")
    project.shorten()
    project.configure(cluster={"setup": [SPLIT_FAILS_ONCE]})
    project.run(*TWO_JOBS)
    assert set(cluster.everything("%P").values()) == {"cpu"}
    site_wrapper("sacctmgr", "exit 1")
    cluster.resume()
    cluster.until(lambda: cluster.idle() or "odd" in cluster("squeue", "-ho", "%P"))
    assert_finished(project, retried=["split"])


def test_a_job_is_raised_to_the_minimum_of_a_qos_unless_the_figure_is_the_users(odd):
    odd("QOS=large")
    assert placed(job()).partition == "cpu"
    spec = placed(job(), partition="odd")
    assert (options(spec)["cpus-per-task"], options(spec)["mem"]) == ("4", "2048M")
    assert spec.set_by == dict.fromkeys(["threads", "mem_mb"], "the QOS large")
    assert "at least 2,048 MB" in refused(job({"mem_mb"}), partition="odd")


def test_a_qos_that_is_only_for_gpu_jobs_is_refused_for_the_others(cluster):
    assert "`cluster.gpu.qos`" in refused(job(), account="team", qos="accelerated")
    assert placed(job(gpus=1), account="team", gpu={"qos": "accelerated"}).partition == "gpu"


def test_a_debug_partition_is_chosen_only_if_it_takes_every_job(cluster, odd):
    odd("QOS=few")  # It takes five, of which two may be recovery jobs.
    assert placed(job(), count=3).partition == "odd"
    assert placed(job(), count=4).partition == "cpu"
    cluster("sbatch", "--output=/dev/null", "--wrap=true")
    assert placed(job(), count=3).partition == "cpu"


def test_a_run_that_a_debug_partition_cannot_take_is_queued_elsewhere(cluster, odd, project):
    odd("QOS=few")
    project.run("data", *SLURM)
    assert set(cluster.everything("%P").values()) == {"cpu"}


def test_whole_nodes_are_taken_only_where_no_shared_partition_will_do(odd):
    odd("OverSubscribe=EXCLUSIVE", nodes="c1,g1,g2")
    assert placed(job()).partition == "cpu"
    assert placed(job(), partition=["odd", "cpu"]).partition == "cpu"
    assert placed(job(gpus=1)).partition == "gpu"
    spec = placed(job(nodes=3))
    assert (spec.partition, spec.whole_node) == ("odd", True)


def test_the_plan_and_the_submission_say_which_jobs_take_a_whole_node(cluster, odd, project):
    odd("OverSubscribe=EXCLUSIVE")
    more_than_a_day = ("--set-resources", "split:runtime=20000")
    note = "A whole node goes to each of split,"
    assert note in project.run("nmtflow", "plan", *more_than_a_day)
    assert note in project.run(*TWO_JOBS, *more_than_a_day)
    assert cluster.everything("%P") == {"concatenate": "cpu", "split": "odd", WATCHER: "cpu"}


@pytest.mark.parametrize(
    "argument", ["--gpus-per-node=2", "--gpus=2", "-G2", "--gpus-per-task=2", "--gres=gpu:tesla:2"]
)
def test_the_users_own_way_to_ask_for_gpus_wins(cluster, argument):
    spec = placed(job(gpus=1), gpu={"sbatch": [argument]})
    assert spec.partition == "gpu"
    assert [word for word in spec.arguments if word.startswith(("--gres", "--gpus", "-G"))] == [
        argument
    ]


def test_nodes_of_another_architecture_are_refused_with_what_to_do(cluster, monkeypatch):
    theirs = platform.machine()
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    assert f"Install nmtflow on an {theirs} node" in refused(job(gpus=1))


def test_a_job_that_can_never_start_is_shown_as_needing_the_user(cluster, project):
    project.run(*FOUR_JOBS)
    first = cluster.queue()["concatenate"]
    cluster("scontrol", "update", f"JobId={first}", "Account=team", "QOS=accelerated")
    cluster.resume()
    cluster.until(lambda: cluster.queue("%r")["concatenate"] == "QOSMinGRES", seconds=60)
    jobs = project.jobs("status")
    assert "(QOSMinGRES), and will wait for ever" in jobs["concatenate"]["why"]
    assert [name for name, each in jobs.items() if each["advice"]] == ["concatenate"]


@pytest.mark.parametrize("ending", ["COMPLETED", "CANCELLED"])
def test_a_job_that_slurm_forgets_during_a_submission_is_judged_from_its_outputs(
    cluster, project, site_wrapper, ending
):
    """The job ends and is forgotten just before the sbatch that depends on it."""
    project.shorten()
    project.run("results/data/work/corpus/contents.json", *SLURM)
    old = cluster.queue()["concatenate"]
    cluster("scancel", cluster.everything()[WATCHER])
    nodes = "scontrol update NodeName=c1,g1,g2 State="
    end = f"{nodes}UNDRAIN" if ending == "COMPLETED" else f"scancel {old}"
    squeue = site_wrapper("squeue", '$real "$@" | grep -v "^$(cat "$0.forgot")|"; true')
    (forgot := squeue.with_suffix(".forgot")).write_text("none")
    site_wrapper("sacct", "exit 1")
    site_wrapper(
        "sbatch",
        f"""if [[ "$* " == *"afterok:{old} "* ]]; then
            {end}
            while [[ $(squeue -h) ]]; do sleep 0.2; done
            {nodes}DRAIN Reason=test
            echo {old} >{forgot}
            echo "sbatch: error: Batch job submission failed: Job dependency problem" >&2
            exit 1
        fi
        $real "$@" """,
    )
    project.run(*TWO_JOBS)
    assert forgot.read_text().strip() == old
    queue = cluster.queue()
    assert set(queue) == ({"split"} if ending == "COMPLETED" else {"concatenate", "split"})
    assert old not in queue.values()
