"""Times each command and each step on a small and a large corpus, and lists the worst first.

A command needs to answer in a second, and `init` in three. A step needs to start Python and to
split the bytes of its files into words once. Training and translating also need the time in which
their model computes. All figures are CPU-seconds.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from measure import NMTFLOW, SNAKEMAKE, machine, new_project, print_table, run, snakemake

from nmtflow.cli.target import Target
from nmtflow.model import layout
from nmtflow.runtime import usage
from nmtflow.runtime.files import read_json
from nmtflow.runtime.locations import bundled

CONFIG = {"source": "et", "target": "en", "dev": 200, "test": 200}
CONFIG["train"] = {"preset": "tiny", "steps": 20}
ANSWER_SECONDS, INIT_SECONDS = 1, 3
MUST_FAIL = ["sh", "-c", '! "$@"', "sh"]
TYPO = ["--config", "trian={steps: 5}"]
COMMANDS = {
    "status": [NMTFLOW, "status"],
    "scores": [NMTFLOW, "scores"],
    "plan": [NMTFLOW, "plan"],
    "check": [NMTFLOW, "check"],
    "clean -n": [NMTFLOW, "clean", "-n"],
    "cancel": [NMTFLOW, "cancel"],
    "refresh": [NMTFLOW, "refresh"],
    "translate, no line": [NMTFLOW, "translate", "results/models/baseline", "--input", os.devnull],
    "a typo, in nmtflow": [*MUST_FAIL, NMTFLOW, "plan", *TYPO],
    "a typo, in snakemake": [*MUST_FAIL, *SNAKEMAKE, "--cores", "1", *TYPO],
    "snakemake, nothing to do": [*SNAKEMAKE, "--cores", "1"],
}

Wait = tuple[str, float, float]
"""What is waited for, how long it takes, and how long its job needs."""


def seconds_per_byte(text: Path) -> float:
    start = time.process_time()
    with text.open(encoding="utf-8") as lines:
        for line in lines:
            line.split()
    return (time.process_time() - start) / text.stat().st_size


def steps(folder: Path, corpus: Path) -> Iterator[Wait]:
    snakemake(folder, 1, [])
    start = run([sys.executable, "-c", "import numpy"], folder).cpu
    per_byte = seconds_per_byte(corpus.with_suffix(".en"))
    with chdir(folder):
        graph = Target([], []).graph()
        for job in graph.jobs:
            took = usage.read(job.usage).cpu_seconds
            read = job.reads or [each.path for each in graph.project.corpus_files]
            needs = start + per_byte * sum(map(os.path.getsize, [*read, *job.writes]))
            if job.progress:
                progress = read_json(job.progress)
                needs += progress["computing_share"] * progress["seconds"] * cpu_share(job.usage)
            elif job.rule == "translate":
                needs += read_json(Path("results/models/baseline", layout.SPEED))["cpu_seconds"]
            yield f"step {job.rule}", took, needs


def cpu_share(path: Path) -> float:
    used = usage.read(path)
    return used.cpu_seconds / used.seconds


def first_inits(scratch: Path) -> Iterator[Wait]:
    folder = new_project(scratch / "init", {})
    init = ["env", f"XDG_CACHE_HOME={folder}", NMTFLOW, "init", "--source", "et", "--target", "en"]
    for name in ("first", "later"):
        yield f"init, {name}", run([*init, name], folder).cpu, INIT_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--pairs", type=int, default=1_000_000, help="of the large corpus")
    parser.add_argument("--skip", nargs="+", default=[], choices=COMMANDS, metavar="COMMAND")
    given = parser.parse_args()
    scratch = given.scratch.absolute()
    scratch.mkdir(parents=True, exist_ok=True)
    print(machine())
    run([sys.executable, bundled("benchmarks/generate.py"), scratch, str(given.pairs)], scratch)
    found = {(name, ""): figures for name, *figures in first_inits(scratch)}
    for size, corpus in {"small": bundled("demo/corpus"), "large": scratch / "generated"}.items():
        folder = new_project(scratch / size, CONFIG | {"corpora": [str(corpus)]})
        found |= {(name, size): figures for name, *figures in steps(folder, corpus)}
        for name in (each for each in COMMANDS if each not in given.skip):
            found[name, size] = [run(COMMANDS[name], folder).cpu, ANSWER_SECONDS]
    worst = sorted(found.items(), key=lambda each: each[1][1] - each[1][0])
    rows = [
        [*what, f"{a:.2f}", f"{b:.2f}", f"{a - b:.2f}", f"{a / b:.1f}"] for what, (a, b) in worst
    ]
    print_table(["what", "corpus", "takes", "needs", "too long by", "ratio"], rows)


if __name__ == "__main__":
    main()
