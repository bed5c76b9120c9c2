import json
import re

from clusters import SLURM
from projects import BRIEF_TRAINING, MINUTE_MODEL

STEPS = [3, 4, 5]
RUNS = [f"grid-steps{steps}" for steps in STEPS]


def test_a_sweep_is_one_array_and_a_failure_costs_one_run(cluster, project, trainer):
    project.shorten()
    project.configure(
        train=BRIEF_TRAINING | {"options": MINUTE_MODEL},
        experiments={"grid": {"sweep": {"train.steps": STEPS}}},
        cluster={"setup": ['echo "task $SLURM_ARRAY_TASK_ID"', 'test "$SLURM_ARRAY_TASK_ID" != 2']},
    )
    project.run(*SLURM, "--set-threads", "train=1")
    [array] = set(cluster("squeue", "-h", "--name=train-grid", "-o", "%F").split())
    jobs = project.jobs("status")
    assert [jobs[f"train-{run}"]["id"] for run in RUNS] == [f"{array}_{n}" for n in range(3)]
    cluster.finish()

    scores = sorted(project.results.glob("models/*/scores.json"))
    assert [path.parent.name for path in scores] == RUNS[:2]
    assert all(json.loads(path.read_text())["test"]["lines"] == 10 for path in scores)
    # Slurm writes what `setup` prints, and the step writes the rest. Both must reach the same log.
    logs = [(project.results / f"logs/train-{run}.log").read_text() for run in RUNS]
    assert [re.findall(r"^(?:task|Saved step) \d+$", log, re.M) for log in logs] == [
        ["task 0", "Saved step 3"],
        ["task 1", "Saved step 4"],
        ["task 2"],
    ]
    project.run(*SLURM)
    failed = {f"{rule}-{RUNS[2]}" for rule in ("train", "export", "translate", "score")}
    assert set(cluster.queue()) == failed | {"compare", "report"}
