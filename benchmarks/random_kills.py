"""Kills jobs at random moments, submits again, and compares `data/` with an undisturbed run's.

It uses whichever Slurm is on PATH, and exits 1 if any byte differs.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import SUBMIT, new_project, run

from nmtflow.runtime.files import sha256

SUBMIT_DATA = [*SUBMIT, "data"]
STATUS = [Path(sys.executable).with_name("nmtflow"), "status", "--wait", "--json"]


def running(work):
    """The id of each of its jobs that runs, by name. None once it has no job in the queue."""
    listed = subprocess.check_output(["squeue", "--me", "-ho", "%i|%T|%j|%Z"], text=True)
    rows = [row for line in listed.splitlines() if (row := line.split("|", 3))[3] == str(work)]
    return {name: id for id, state, name, _ in rows if state == "RUNNING"} if rows else None


def kill(work, victim, delay):
    """Whether the job still ran."""
    while (jobs := running(work)) is not None and victim not in jobs:
        time.sleep(0.1)
    if jobs is None:
        return False
    time.sleep(delay)
    subprocess.run(["scancel", "--quiet", "--full", "--signal=KILL", jobs[victim]], check=False)
    return finish(work)["state"] != "done"


def finish(work):
    return json.loads(subprocess.run(STATUS, cwd=work, capture_output=True).stdout)


def contents(work):
    data = work / "results/data"
    return {str(file.relative_to(data)): sha256(file) for file in data.rglob("*") if file.is_file()}


def trial(work, config, seconds, seed):
    """`seconds` are each job's. After a kill that comes too late, the trial starts over."""
    draw = random.Random(seed)
    while True:
        [victim] = draw.choices(list(seconds), seconds.values())
        delay = draw.uniform(0, seconds[victim])
        run(SUBMIT_DATA, new_project(work, config))
        if kill(work, victim, delay):
            break
    run(SUBMIT_DATA, work)
    finish(work)
    found = contents(work)
    shutil.rmtree(work)
    return f"{victim} killed after {delay:.1f} s", found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="on a disk that the nodes share")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=2)
    given = parser.parse_args()
    scratch = given.scratch.resolve()
    config = {"source": given.source, "target": given.target, "check": False}
    config["corpora"] = [str(given.corpus.absolute())]
    run(SUBMIT_DATA, work := new_project(scratch / "undisturbed", config))
    seconds = {job["name"]: job["used"]["seconds"] for job in finish(work)["jobs"]}
    expected, same = contents(work), 0
    with ThreadPoolExecutor(given.at_once) as pool:
        numbers = range(given.trials)
        for what, found in pool.map(lambda n: trial(scratch / str(n), config, seconds, n), numbers):
            differing = sorted({name for name, _ in found.items() ^ expected.items()})
            same += not differing
            print(f"{what}: {', '.join(differing) or 'nothing'} differs", flush=True)
    print(f"{same} of {given.trials} trials gave the same {len(expected)} files.")
    sys.exit(same != given.trials)


if __name__ == "__main__":
    main()
