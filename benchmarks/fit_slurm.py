"""Submits a corpus twice, first with no history, and shows what each job asked for and used.

It uses whichever Slurm is on PATH, and exits 1 if a job died or a request is out of bounds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from fit_bounds import Row, show
from measure import NMTFLOW, SUBMIT, new_project, run

from nmtflow.config.cluster import Cluster

_FLOORS = Cluster().min_memory, Cluster().min_minutes
_MB = {"K": 1 / 1024, "M": 1, "G": 1024}


def slurm(*words):
    done = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True)
    return [line.split("|") for line in done.stdout.splitlines()]


def megabytes(size):
    return float(size[:-1]) * _MB[size[-1]] if size[-1:] in _MB else float(size or 0) / 2**20


def accounts(work, since):
    """Return each job's id, state and row. A job's memory is recorded with its steps."""
    fields = "JobID,WorkDir,JobName,State,ReqMem,TimelimitRaw,MaxRSS,ElapsedRaw"
    records = slurm("sacct", "-nP", "-S", since, "-o", fields)
    found = []
    for job, folder, name, state, asked, minutes, _, seconds in records:
        if folder == str(work):
            peak = max(megabytes(r[6]) for r in records if r[0].partition(".")[0] == job)
            row = Row(name, megabytes(asked), int(minutes), peak, int(seconds), *_FLOORS)
            found.append((job, state, row))
    return found


def submit(work, options):
    since = time.strftime("%Y-%m-%dT%H:%M:%S")
    run([*SUBMIT, *options], work)
    while [str(work)] in slurm("squeue", "--me", "-ho", "%Z"):
        time.sleep(2)
    while any(state in ("PENDING", "RUNNING") for _, state, _ in accounts(work, since)):
        time.sleep(2)
    # A job that watches over the others may be cancelled before it starts.
    return [job for job in accounts(work, since) if job[2].seconds or "CANCELLED" not in job[1]]


def judge(title, work, jobs, least_share):
    """Slurm polls for memory, and so may miss the peak of a short job. Our meter does not."""
    status = json.loads(subprocess.check_output([NMTFLOW, "status", "--json"], cwd=work))
    own = {job["id"]: job for job in status["jobs"] if job["used"]}
    rows = [replace(row, job=own[id]["name"]) if id in own else row for id, _, row in jobs]
    metered = [
        replace(row, job=own[id]["name"], peak_mb=own[id]["used"]["peak_mb"])
        for id, _, row in jobs
        if id in own
    ]
    died = [f"{row.job} ended as {state}." for _, state, row in jobs if state != "COMPLETED"]
    by_sacct = show(f"{title}, by sacct", rows, least_share)
    by_meter = show(f"{title}, by nmtflow's meter", metered, least_share)
    print(*died, sep="\n")
    return by_sacct and by_meter and not died


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to Snakemake.")
    parser.add_argument("scratch", type=Path, help="on a disk that the nodes share")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--steps", type=int, default=30, help="of the preset `tiny`")
    parser.add_argument("--held-out", type=int, default=300, help="pairs in dev, and in test")
    parser.add_argument("--tokenizers", nargs="+", help="sweep over these")
    given, others = parser.parse_known_args()
    scratch = given.scratch.resolve()
    shutil.rmtree(scratch / "state", ignore_errors=True)
    os.environ["XDG_STATE_HOME"] = str(scratch / "state")
    config = {"source": given.source, "target": given.target, "check": False}
    config |= {"corpora": [str(given.corpus.absolute())]}
    config |= {"dev": given.held_out, "test": given.held_out}
    config |= {"train": {"preset": "tiny", "steps": given.steps}}
    if given.tokenizers:
        config["experiments"] = {"with": {"sweep": {"tokenizer": given.tokenizers}}}
    good = True
    for name, share in {"first": 0.6, "second": 0.75}.items():
        work = new_project(scratch / name, config)
        good &= judge(f"The {name} run", work, submit(work, others), share)
    sys.exit(not good)
