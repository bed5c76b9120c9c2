import json

from clusters import SLURM
from projects import BRIEF_TRAINING

RUNS = [f"grid-seed{seed}" for seed in (1, 2, 3, 4)]


def test_a_sweep_is_one_array_and_a_failure_costs_one_run(cluster, project, trainer):
    project.configure(
        dev=10,
        test=10,
        train=BRIEF_TRAINING,
        experiments={"grid": {"sweep": {"train.seed": [1, 2, 3, 4]}}},
        cluster={"setup": ['test "$SLURM_ARRAY_TASK_ID" != 3']},
    )
    project.run(*SLURM, "--set-threads", "train=1")
    [array] = set(cluster("squeue", "-h", "--name=train-grid", "-o", "%F").split())
    jobs = project.jobs("status")
    assert [jobs[f"train-{run}"]["id"] for run in RUNS] == [f"{array}_{n}" for n in range(4)]
    cluster.finish()

    scores = sorted(project.results.glob("models/*/scores.json"))
    assert [path.parent.name for path in scores] == RUNS[:3]
    assert all(json.loads(path.read_text())["test"]["lines"] == 10 for path in scores)
    assert "step" in (project.results / f"logs/train-{RUNS[0]}.log").read_text().lower()
    project.run(*SLURM)
    fourth = {f"{rule}-{RUNS[3]}" for rule in ("train", "export", "translate", "score")}
    assert set(cluster.queue()) == fourth | {"compare", "report"}
