"""Kills runs at random moments, submits again, and compares `data/` with an undisturbed run's.

The victim is in turn a step's job, the submission and the recovery job. It uses whichever Slurm is
on PATH, and exits 1 if any byte differs or any job is left in the queue.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import NMTFLOW, SNAKEMAKE, SUBMIT, new_project, run

from nmtflow.cluster.ledger import RECOVERY_JOB
from nmtflow.runtime.files import sha256

SUBMIT_DATA = [*SUBMIT, "data"]
STATUS = [NMTFLOW, "status", "--wait", "--json"]
# This makes one step run out of memory once, so that the recovery job has jobs to queue.
FAIL_ONCE = (
    "if [[ $SLURM_JOB_NAME == {} ]] && mkdir failed 2>/dev/null; then echo MemoryError; exit 1; fi"
)


def queued(work):
    """Return the id, the state and the name of each of the project's jobs."""
    listed = subprocess.check_output(["squeue", "--me", "-ho", "%i|%T|%j|%Z"], text=True)
    return [row[:3] for line in listed.splitlines() if (row := line.split("|", 3))[3] == str(work)]


def running(work, name):
    """Wait until the job of this name runs, and return its id, or None if it never does."""
    while jobs := queued(work):
        if ids := [id for id, *rest in jobs if rest == ["RUNNING", name]]:
            return ids[0]
        time.sleep(0.1)
    return None


def is_submitting(work):
    return any(work.glob(".snakemake/nmtflow/*/*/submitting"))


def await_submitting(work, going):
    """Wait for the first change to the queue. Return False if `going` ends before it is seen."""
    while not is_submitting(work):
        if not going():
            return False
        time.sleep(0.005)
    return True


def scancel(id):
    subprocess.run(["scancel", "--quiet", "--full", "--signal=KILL", id], check=False)


def finish(work):
    return json.loads(subprocess.run(STATUS, cwd=work, capture_output=True).stdout)


def kill_a_step(work, config, seconds, draw):
    """Each of these three says what it killed, or returns None if the kill came too late."""
    [victim] = draw.choices(list(seconds), seconds.values())
    run(SUBMIT_DATA, new_project(work, config))
    if id := running(work, victim):
        time.sleep(delay := draw.uniform(0, seconds[victim]))
        scancel(id)
    return None if finish(work)["state"] == "done" else f"{victim}, after {delay:.1f} s"


def kill_the_submission(work, config, seconds, draw):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(SUBMIT_DATA, cwd=new_project(work, config), **quiet) as process:
        await_submitting(work, lambda: process.poll() is None)
        time.sleep(draw.uniform(0, 0.06 * len(seconds)))
        process.kill()
    if not is_submitting(work):
        finish(work)
        return None
    jobs = queued(work)
    run([*SNAKEMAKE, "--unlock"], work)
    return f"the submission, with {len(jobs)} jobs queued"


def kill_the_recovery(work, config, seconds, draw):
    failing = draw.choice(list(seconds))
    run(SUBMIT_DATA, new_project(work, config | {"cluster": {"setup": FAIL_ONCE.format(failing)}}))
    until = time.monotonic() + 10 * sum(seconds.values()) + 60
    id = running(work, RECOVERY_JOB)
    if id and await_submitting(work, lambda: time.monotonic() < until):
        time.sleep(draw.uniform(0, 0.03 * len(seconds)))
        scancel(id)
        while id in (job[0] for job in queued(work)):
            time.sleep(0.1)
    if not is_submitting(work):
        finish(work)
        return None
    return f"the recovery of {failing}, with {len(queued(work))} jobs queued"


KILLS = (kill_a_step, kill_the_submission, kill_the_recovery)


def contents(work):
    data = work / "results/data"
    return {str(file.relative_to(data)): sha256(file) for file in data.rglob("*") if file.is_file()}


def trial(work, config, seconds, seed):
    """`seconds` are each job's. After a kill that comes too late, the trial starts over."""
    draw = random.Random(seed)
    while not (what := KILLS[seed % len(KILLS)](work, config, seconds, draw)):
        pass
    run(SUBMIT_DATA, work)
    left = {job["name"]: job["state"] for job in finish(work)["jobs"] if job["name"] in seconds}
    left = {name: state for name, state in left.items() if state != "done"}
    until = time.monotonic() + 30  # The last job records the end of the run before it exits.
    while queued(work) and time.monotonic() < until:
        time.sleep(0.1)
    left |= {f"the queued {name}": state for _, state, name in queued(work)}
    found = contents(work) | left
    if not left:
        shutil.rmtree(work)
    return f"Killed {what}", found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="on a disk that the nodes share")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--at-once", type=int, default=2)
    given = parser.parse_args()
    scratch = given.scratch.resolve()
    os.environ["XDG_STATE_HOME"] = os.devnull  # No later run is to learn from the feigned kills.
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
