"""Nodes that the test cluster cannot have. Scripts print what Slurm prints of them."""

import platform
from types import SimpleNamespace

import pytest
from sites import job, options, placed, refused

from nmtflow.check import gpus
from nmtflow.cluster import slurm
from nmtflow.cluster.gpus import has_gpus, possible_gpus
from nmtflow.cluster.site import Site
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.paths import Output

GPU = job(gpus=1)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """Act a site with these nodes, each given as `partition gres [architecture [feature]]`."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")

    def install(program, text):
        (tmp_path / program).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / program).chmod(0o755)

    def act(*described, routes=False, settings=""):
        partitions, listed, details = {}, [], []
        for number, words in enumerate(map(str.split, described), 1):
            name, gres, arch, feature = [*words, *["x86_64", "(null)"][len(words) - 2 :]]
            partitions[name] = f"PartitionName={name} State=UP {settings}"
            listed.append(f"{name}|n{number}|64|200000|{gres}|{feature}")
            details.append(f"NodeName=n{number} Arch={arch} CoresPerSocket=32")
        answers = {"partition": partitions.values(), "node": details}
        cases = (f"*'show {what}') echo '{chr(10).join(said)}';;" for what, said in answers.items())
        install("scontrol", f'case "$*" in {" ".join(cases)} esac')
        install("sinfo", f"echo '{chr(10).join(listed)}'")
        install("sbatch", 'case "$*" in *--partition*) exit 1;; esac' * routes)

    yield act
    slurm.cluster_name.cache_clear()


def test_aarch64_gpu_nodes_are_refused_from_an_x86_login_node_and_used_from_their_own(
    nodes, monkeypatch
):
    nodes("cpu (null)", "grace gpu:gh200:4 aarch64")
    assert "Install nmtflow on an aarch64 node" in refused(GPU)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert [placed(each).partition for each in (GPU, job())] == ["grace", "grace"]


@pytest.mark.parametrize("foreign", ["gpu:gh200:4 aarch64", "gpu:mi250:8", "gpu:8 x86_64 MI300A"])
def test_nodes_that_a_training_cannot_use_are_left_out(nodes, foreign):
    nodes(f"odd {foreign}", "gpu gpu:a100:4 x86_64 amd")
    assert placed(GPU).partition == "gpu"
    nodes(f"gpu {foreign}", "gpu gpu:a100:4", "gpu gpu:a100:4")
    assert options(placed(GPU))["exclude"] == "n1"
    assert options(placed(GPU, sbatch=["--exclude=n3"]))["exclude"] == "n1,n3"


def test_amd_cards_need_the_users_own_torch(nodes):
    nodes("gpu gpu:mi250:8")
    assert "`cluster.trainer_python`" in refused(GPU)
    assert placed(GPU, trainer_python="/opt/rocm/python").partition == "gpu"
    assert placed(job()).partition == "gpu"


def test_a_whole_gpu_comes_before_a_slice_and_a_large_slice_before_a_small_one(nodes):
    slices = "gpu:a100_1g.10gb:4,gpu:a100_3g.40gb:1"
    nodes(f"gpu {slices}", "gpu gpu:a100:4")
    assert options(placed(GPU))["gres"] == "gpu:a100:1"
    assert options(placed(GPU, gpu_type="a100_1g.10gb"))["gres"] == "gpu:a100_1g.10gb:1"
    nodes(f"gpu {slices}")
    assert options(placed(GPU))["gres"] == "gpu:a100_3g.40gb:1"


def test_several_slices_or_a_tiny_one_are_refused_with_what_to_do(nodes):
    nodes("mig gpu:1g.5gb:7")
    assert "Set `train.gpus` and `train.nodes` to 1" in refused(job(gpus=2))
    assert "set `cluster.gpu_type: 1g.5gb`" in refused(GPU)
    assert placed(GPU, gpu_type="1g.5gb").partition == "mig"
    assert placed(GPU, gpu={"sbatch": ["--gpus=1g.5gb:1"]}).partition == "mig"


@pytest.mark.parametrize(
    "words", [["--gpus-per-node=h100:1"], ["-G", "h100:1"], ["--gres=nvme:9,gpu:h100:1"]]
)
def test_a_type_in_the_users_own_argument_decides_the_partition(nodes, words):
    nodes("older gpu:a100:4", "newer gpu:h100:4")
    spec = placed(GPU, gpu={"sbatch": words})
    assert spec.partition == "newer"
    assert "--gres=gpu:1" not in spec.arguments


def test_a_gres_of_the_users_for_something_else_does_not_cost_the_gpu(nodes):
    nodes("gpu gpu:v100:4,nvme:3600")
    assert options(placed(GPU, sbatch=["--gres=nvme:100"]))["gres"] == "gpu:1,nvme:100"
    assert options(placed(job(), sbatch=["--gres=nvme:100"]))["gres"] == "nvme:100"


def test_a_site_that_routes_jobs_is_trusted_to_give_them_a_qos_that_is_allowed(nodes):
    nodes("cpu (null)", settings="AllowQos=short,long")
    assert "AllowQos" in refused(job(), qos="normal")
    nodes("cpu (null)", settings="AllowQos=short,long", routes=True)
    assert placed(job(), qos="normal").partition == ""


def warnings_of(warn, capsys, **keys):
    train = SimpleNamespace(config=SimpleNamespace(train=SimpleNamespace(on_gpu=True)))
    jobs = [job(), GPU.model_copy(update={"owners": frozenset({"baseline"})})]
    project = SimpleNamespace(
        experiments={"baseline": train},
        requests=SimpleNamespace(build="current"),
        output=Output("none"),
    )
    graph = SimpleNamespace(needed=jobs, project=project)
    warn(graph, Site(Cluster(**keys), check=True))
    return capsys.readouterr().err


def test_an_old_gpu_is_warned_of_where_the_site_chooses_the_partition(nodes, capsys):
    nodes("cpu (null)", "gpu gpu:v100:4", routes=True)
    assert placed(GPU).partition == ""
    assert "(v100)" in warnings_of(gpus.warn_of_unusable_ones, capsys)


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, {"v100", "A100-80GB"}),
        ({"gpu_type": "v100"}, {"v100"}),
        ({"gpu": {"sbatch": ["--gres=gpu:v100:1"]}}, {"v100"}),
        ({"gpu": {"constraint": "A100-80GB"}}, {"A100-80GB"}),
        ({"gpu": {"nodelist": "n1"}}, {"v100"}),
        ({"sbatch": ["--exclude=n1"]}, {"A100-80GB"}),
        ({"gpu": {"partition": "old"}}, {"p100"}),
    ],
)
def test_only_the_gpus_that_a_training_may_get_count(nodes, keys, names):
    nodes("gpu gpu:v100:4", "gpu gpu:4 x86_64 ib,A100-80GB", "old gpu:p100:1 x86_64 ext4")
    site = Site(Cluster(**keys), check=True)
    assert {gpu.name for gpu in possible_gpus(site.resolve(GPU), site, [])} == names


def test_gpus_that_the_user_asks_for_in_every_job_are_warned_of(nodes, capsys):
    nodes("cpu (null)", "gpu gpu:a100:4")
    own = {"sbatch": ["--gpus-per-node=1"]}
    assert "`cluster.gpu.sbatch`" in warnings_of(gpus.warn_of_idle_ones, capsys, **own)
    assert not warnings_of(gpus.warn_of_idle_ones, capsys, gpu=own)
    assert placed(job(), **own).partition == "gpu"


def test_a_site_has_no_gpus_if_none_is_for_this_user(nodes):
    nodes("cpu (null)")
    assert not has_gpus(Cluster(gpu_type=["a100"]))
    nodes("cpu (null)", "gpu gpu:a100:4")
    assert has_gpus(Cluster())
    nodes("cpu (null)", "gpu gpu:a100:4", settings="AllowAccounts=physics")
    assert not has_gpus(Cluster(account="nlp"))
