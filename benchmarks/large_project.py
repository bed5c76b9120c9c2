"""Measures the commands on sweeps of 50 and 500 runs, and prepares a corpus of 15,000 files.

It exits 1 if a command needs over 30 CPU-seconds or 400 MB, or over 10 times as much for 500 runs
as for 50. With --submit, it also queues each sweep on the Slurm that is on PATH, with a start that
is a year away, and cancels it again.
"""

import argparse
import json
import sys
from pathlib import Path

from measure import NMTFLOW, SUBMIT, Usage, machine, new_project, print_table, run, snakemake

from nmtflow.runtime.locations import bundled

SIZES = (50, 500)
MOST_SECONDS, MOST_MB, MOST_GROWTH = 30, 400, 10
LANGUAGES = {"source": "et", "target": "en"}
# The runs of the first share their data. Each run of the second filters and segments its own.
SWEPT = ("train.seed", "filter.max_ratio")


def sweep(folder: Path, key: str, runs: int, submit: bool) -> dict[str, Usage]:
    config = {
        **LANGUAGES,
        "corpora": [str(bundled("demo/corpus"))],
        "experiments": {"grid": {"sweep": {key: list(range(2, runs + 2))}}},
        "cluster": {"sbatch": ["--begin=now+365days"]},
        "check": False,
    }
    new_project(folder, config)
    commands = {
        "nmtflow plan": [NMTFLOW, "plan"],
        "nmtflow status": [NMTFLOW, "status"],
        "snakemake -n": [*SUBMIT, "-n"],
    }
    used = {name: run(command, folder) for name, command in commands.items()}
    if submit:
        run(SUBMIT, folder)
        used |= {f"{name}, all queued": run(command, folder) for name, command in commands.items()}
        run([NMTFLOW, "cancel"], folder)
    return used


def many_files(folder: Path, files: int, listed: bool) -> Usage:
    """Prepare the data from pairs of files, which the config lists or names by their folder."""
    names = [f"texts/part{number}" for number in range(files // 2)]
    new_project(folder, {**LANGUAGES, "corpora": names if listed else ["texts"]})
    (folder / "texts").mkdir()
    for language in LANGUAGES.values():
        lines = bundled(f"demo/corpus.{language}").read_text().splitlines()
        for number, name in enumerate(names):
            Path(folder, f"{name}.{language}").write_text(
                f"{number} {lines[number % len(lines)]}\n"
            )
    used = snakemake(folder, 2, ["data"])
    if len(json.loads((folder / "results/data/stats.json").read_text())["corpora"]) != len(names):
        sys.exit("error: not every corpus was read.")
    return used


def cells(used: Usage) -> list[str]:
    return [f"{used.cpu:.1f}", f"{used.megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--submit", action="store_true")
    parser.add_argument("--files", type=int, default=15_000)
    given = parser.parse_args()
    print(machine())
    rows, missed = [], False
    for key in SWEPT:
        few, many = (sweep(given.scratch / f"{key}-{n}", key, n, given.submit) for n in SIZES)
        for name, used in many.items():
            growth = used.cpu / few[name].cpu
            missed |= used.cpu > MOST_SECONDS or used.megabytes > MOST_MB or growth > MOST_GROWTH
            rows.append([key, name, *cells(few[name]), *cells(used), f"{growth:.1f}"])
    sizes = [f"{n}: {unit}" for n in SIZES for unit in ("CPU-s", "MB")]
    print_table(["swept", "command", *sizes, "growth"], rows)
    ways = {"by their folder": False, "each listed": True}
    rows = [[w, *cells(many_files(given.scratch / "files", given.files, ways[w]))] for w in ways]
    print_table([f"{given.files:,} files", "CPU-s", "MB"], rows)
    sys.exit(missed)


if __name__ == "__main__":
    main()
