"""The GPU trial beside a real queue. The cluster's GPUs are fake, so no torch can use them."""

import json
import re
import shutil
import sys

import pytest
from clusters import SLURM, TWO_JOBS, only_in
from projects import MINUTE_MODEL, Project

from nmtflow.config.cluster import Cluster
from nmtflow.runtime.environment import _PACKAGES, Environment
from nmtflow.runtime.files import write_text

TRIAL, TRAINING = "gpu_trial-baseline", "train-baseline"
TRAINED = ("results/training/baseline/trained.json", *SLURM)
# In place of the trainer: a trial gives the verdict in the file `verdict`, and a training ends.
STAND_IN = f"""#!{sys.executable}
import json, pathlib, sys, time
if "train.train:train" in sys.argv:
    pathlib.Path(sys.argv[-1]).touch()
    sys.exit()
given = dict(word.split("=", 1) for word in sys.argv if "=" in word)
if given:
    found = json.loads(pathlib.Path("verdict").read_text())
    found |= {{"format": 1, "question": json.loads(given["--question"]), "ended": time.time()}}
    pathlib.Path(given["--verdict"]).write_text(json.dumps(found))
    sys.exit(found["result"] != "passed")
"""


@pytest.fixture
def project(project):
    project.configure(train={"gpus": 1, "options": MINUTE_MODEL})
    return project


def with_stand_in(project, result="passed", message=""):
    (trainer := project.folder / "trainer").write_text(STAND_IN)
    trainer.chmod(0o755)
    gpu = {"name": "Tesla P100-PCIE", "memory_mb": 16_000, "capability": 6.0, "driver": "535.1"}
    verdict = {"result": result, "message": message, "gpu": gpu}
    (project.folder / "verdict").write_text(json.dumps(verdict))
    project.configure(cluster={"trainer_python": str(trainer)})


def run_only_the_trial(cluster, name=TRIAL):
    cluster("scontrol", "update", "NodeName=g1,g2", "State=UNDRAIN")
    cluster.until(lambda: name not in cluster.queue())
    cluster.pause()


def test_a_gpu_that_torch_cannot_use_is_reported_while_the_data_jobs_wait(
    cluster, project, trainer
):
    project.configure(cluster={"setup": ["export CUDA_VISIBLE_DEVICES="]})  # A real one is hidden.
    assert f"stops {TRAINING} if that fails" in project.run(*SLURM)
    ids = cluster.queue()
    assert cluster.queue("%P %b %l %E")[TRIAL].replace("/", ":") == "gpu gres:gpu:1 10:00 (null)"
    assert ids[TRIAL] not in cluster.queue("%E")[TRAINING]
    run_only_the_trial(cluster)

    jobs = project.jobs("status")
    assert [jobs[name]["state"] for name in ("concatenate", TRIAL, TRAINING)] == [
        "waiting",
        "failed",
        "cancelled",
    ]
    said = project.run("nmtflow", "status")
    assert f"{TRIAL} failed: torch cannot use the GPU" in said and "set `train.gpus: 0`" in said
    assert f"{TRIAL} found that it would fail" in said
    ended = cluster.accounts([ids[TRAINING]], "NodeList")[TRAINING]
    assert ended["State"].startswith("CANCELLED") and ended["NodeList"] == "None assigned"

    assert f"{TRIAL} failed last time with these settings" in project.run(*SLURM)
    again = cluster.queue()
    assert again["concatenate"] == ids["concatenate"] and again[TRIAL] != ids[TRIAL]
    assert project.jobs("status")[TRAINING]["state"] == "waiting"
    assert TRIAL in project.run("nmtflow", "cancel")
    assert cluster.idle()


def test_a_pass_is_kept_for_the_site_and_so_is_the_gpu(cluster, project, tmp_path):
    with_stand_in(project)
    project.configure(cluster={"gpu": {"nodelist": "g1"}})  # Its feature is v100.
    before = project.jobs("plan")
    assert (before[TRIAL]["partition"], before[TRIAL]["gpus"]) == ("gpu", 1)
    project.run(*TRAINED)
    run_only_the_trial(cluster)
    jobs = project.jobs("status")
    assert (jobs[TRIAL]["why"], jobs[TRAINING]["state"]) == (
        "it passed on Tesla P100-PCIE",
        "waiting",
    )

    other = Project.demo(tmp_path / "other")
    shutil.copy(project.folder / "config.yaml", other.folder)
    other.configure(train={"seed": 2, "options": {"transformer_ff": 8}})
    assert TRIAL not in other.jobs("plan")
    other.configure(train={"options": {"transformer_ff": 32}})
    assert TRIAL in other.jobs("plan")
    # The name v100 alone would have given `most-gpus`.
    other.configure(cluster={"trainer_python": None, "trainer_env": "auto"})
    assert "/trainer-older-gpus-" in other.run(*SLURM, "-n", "--printshellcmds")


def test_a_batch_that_does_not_fit_stops_only_the_trainings_that_are_as_large(cluster, project):
    with_stand_in(project, "memory", "Halve `batch_size`.")
    wide = {"train": {"options": {"hidden_size": 32}}, "sweep": {"train.seed": [1, 2]}}
    project.configure(experiments={"narrow": {}, "wide": wide}, train={"gpus": 2})
    assert "2 GPUs (P100) would hardly be faster than 1" in project.run(*SLURM)
    [trial] = (name for name in cluster("squeue", "-ho", "%j").split() if "trial" in name)
    cluster("scontrol", "update", "NodeName=g1,g2", "State=UNDRAIN")
    cluster.until(lambda: not cluster("squeue", "-h", "--name", trial))
    jobs = project.jobs("status")
    states = [jobs[f"train-{name}"]["state"] for name in ("narrow", "wide-seed1", "wide-seed2")]
    assert states == ["waiting", "cancelled", "cancelled"]
    assert "Halve `batch_size`." in jobs[trial]["advice"]


@pytest.mark.parametrize(("first", "why"), [(TRAINING, "it was dropped"), (TRIAL, "goes on")])
def test_a_trial_that_is_dropped_or_killed_does_not_fail_the_run(cluster, finished, first, why):
    with_stand_in(finished)
    setup = [only_in(TRIAL, "kill -KILL $$")]
    finished.configure(train={"gpus": 1, "seed": 2}, cluster={"gpu": {"setup": setup}})
    finished.run(*TRAINED)
    ids = cluster.queue()
    # Without the recovery job, which would drop it too.
    held = ",".join(id for name, id in cluster.everything().items() if name != first)
    cluster("scontrol", "hold", held)
    run_only_the_trial(cluster)
    cluster("scontrol", "release", ",".join(cluster.everything().values()))
    cluster.finish()
    said = finished.run("nmtflow", "status", "--wait")
    assert re.search(rf"{TRIAL} +{ids[TRIAL]} +not run .*{why}", said), said
    assert "Every step has finished" in said


def test_a_waiting_training_keeps_its_torch_unless_its_gpus_need_another(
    cluster, project, site_wrapper, tmp_path
):
    for build in ("current", "most-gpus", "older-gpus"):
        built = Environment.chosen_by(Cluster(env_dir=str(tmp_path), trainer_env=build))
        built.python.parent.mkdir(parents=True)
        built.python.touch()
        (built.folder / "nmtflow-ready").touch()
        write_text(built.folder / _PACKAGES / "nmtflow_opennmt.pth", "")
    newer = site_wrapper("sinfo", '$real "$@" | sed "s/[pv]100/a100/"')
    project.configure(cluster={"env_dir": str(tmp_path), "trainer_env": "auto"})
    project.run(*TRAINED)
    before = cluster.queue()
    assert "Queued 0 jobs" in project.run(*TRAINED)
    assert cluster.queue() == before
    newer.unlink()
    project.run(*TRAINED)
    for name in (TRAINING, TRIAL):
        script = cluster("scontrol", "write", "batch_script", cluster.queue()[name], "-")
        assert "/trainer-older-gpus-" in script


def test_a_trial_that_slurm_refuses_is_left_out(cluster, project, site_wrapper):
    with_stand_in(project)
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    site_wrapper("sbatch", f'if [[ $* == *name=gpu_trial* ]]; then {refusal}; fi; exec $real "$@"')
    assert "gets no trial" in project.run(*TRAINED)
    assert TRAINING in cluster.queue() and TRIAL not in cluster.queue()


def test_a_trial_is_dropped_when_its_training_can_no_longer_start(cluster, project):
    with_stand_in(project)
    project.configure(cluster={"setup": ["false"]})
    project.run(*TRAINED)
    cluster("scontrol", "update", "NodeName=c1", "State=UNDRAIN")
    cluster.until(cluster.idle)
    assert project.jobs("status")[TRIAL]["why"].startswith("it was dropped")


def test_a_retry_never_asks_for_the_same_again(cluster, project):
    no_memory = f"{sys.executable} -c 'raise MemoryError'"
    project.configure(cluster={"sbatch": ["--mem=600"], "setup": [no_memory]})
    project.run(*TWO_JOBS)
    cluster.finish()
    job = project.jobs("status")["concatenate"]
    assert (job["state"], job["cause"], job["tries"]) == ("failed", "memory", [])
    assert "`cluster.sbatch`" in job["advice"]
