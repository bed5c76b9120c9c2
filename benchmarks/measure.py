"""Runs a command or the workflow, and measures it and each of its jobs. Needs Linux's /proc."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import yaml

from nmtflow.runtime import meter
from nmtflow.runtime.locations import bundled

SAMPLE_SECONDS = 0.025
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", str(bundled("Snakefile"))]
NMTFLOW = Path(sys.executable).with_name("nmtflow")
SUBMIT = [*SNAKEMAKE, "--profile", str(bundled("profiles/slurm"))]


@dataclass
class Usage:
    cpu: float = 0
    clock: float = 0
    megabytes: float = 0
    jobs: dict[str, "Usage"] = field(default_factory=dict)


def _sample(pid: int, started: dict[str, float], jobs: dict[str, Usage]) -> None:
    """Update the usage of each job below a process. A job's memory is the sum over its processes.

    The meter finds the children, since psutil's search of all processes would take a quarter of a
    core at this rate of sampling, from the run that is being timed.
    """
    words = psutil.Process(pid).cmdline()
    if "nmtflow.runtime.runner" not in words:
        for child in meter.children(pid):
            _sample(child, started, jobs)
        return
    name = Path(words[words.index("--log") + 1]).stem
    resident, cpu = meter.tree_usage(pid)
    job = jobs.setdefault(name, Usage())
    job.cpu = max(job.cpu, cpu)
    job.clock = time.monotonic() - started.setdefault(name, time.monotonic())
    job.megabytes = max(job.megabytes, resident, _highest_peak_mb(pid))


def _highest_peak_mb(pid: int) -> float:
    """Return the highest peak that the kernel has recorded for a process or any below it."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return max([int(found[1]) / 1024 if found else 0, *map(_highest_peak_mb, meter.children(pid))])


def run(command: Sequence[str | Path], folder: Path, watch_jobs: bool = False) -> Usage:
    """Run a command and return its usage. The CPU time includes all that it started."""
    jobs: dict[str, Usage] = {}
    started: dict[str, float] = {}
    log = folder / "benchmark.log"
    start = time.monotonic()
    with log.open("wb") as output:
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, env=environment
        )
    while not (ended := os.wait4(process.pid, os.WNOHANG if watch_jobs else 0))[0]:
        with suppress(FileNotFoundError, ProcessLookupError, psutil.Error):  # One has just ended.
            _sample(process.pid, started, jobs)
        time.sleep(SAMPLE_SECONDS)
    _, process.returncode, used = ended
    if process.returncode:
        sys.exit(f"{log.read_text(errors='replace')[-3000:]}\nerror: a run in {folder} failed.")
    megabytes = max([used.ru_maxrss / 1024, *(job.megabytes for job in jobs.values())])
    return Usage(used.ru_utime + used.ru_stime, time.monotonic() - start, megabytes, jobs)


def new_project(folder: Path, config: dict[str, object]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    return folder


def snakemake(folder: Path, cores: int, targets: Sequence[str], watch_jobs: bool = False) -> Usage:
    return run([*SNAKEMAKE, "--cores", str(cores), *targets], folder, watch_jobs)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")
    return f"{name}, {len(os.sched_getaffinity(0))} cores, Python {sys.version.split()[0]}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in [header, ["---", *["---:"] * (len(header) - 1)], *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def model_parser(doc: str) -> argparse.ArgumentParser:
    """Return the parser of a script that measures one model of a finished project."""
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("--output", default="results", help="the config's `output`")
    parser.add_argument("--model", default="baseline")
    return parser
