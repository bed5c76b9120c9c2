"""Times `snakemake data` on a corpus beside its peers, and compares its bytes with theirs."""

import argparse
import filecmp
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measure import Usage, machine, new_project, print_table, run, snakemake

LIBRARY_STEPS = "tokenize train_truecaser truecase filter learn_bpe apply_bpe preprocess"
PEERS = {
    "libraries": LIBRARY_STEPS.split(),
    "sentencepiece": ["sentencepiece_learn", "sentencepiece_apply"],
}
SAME_JOB = {"sentencepiece_learn": "learn_bpe", "sentencepiece_apply": "apply_bpe"}
CLOCK_RUNS = 3
TITLES = {"libraries": "sacremoses, subword-nmt", "sentencepiece": "SentencePiece"}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of corpora, or a prefix")
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--merges", type=int, default=20_000)
    parser.add_argument("--held-out", type=int, default=2000, help="pairs in dev, and in test")
    parser.add_argument(
        "--scratch", type=Path, help="where to work (default: the temporary folder)"
    )
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=[*PEERS, "cores"],
        default=[*PEERS, "cores"],
        help="what to run besides nmtflow on one core (default: all)",
    )
    return parser.parse_args()


def run_peer(name: str, ours: Path, options: argparse.Namespace) -> Usage:
    """On our split, which the peers get for nothing."""
    script = Path(__file__).with_name("peers.py").absolute()
    rest = ["results/data/split", name, options.source, options.target, str(options.merges)]
    jobs = {}
    for step in PEERS[name]:
        print(f"{TITLES[name]}: {step}", file=sys.stderr)
        jobs[SAME_JOB.get(step, step)] = run([sys.executable, script, step, *rest], ours)
    usages = jobs.values()
    cpu, clock = sum(u.cpu for u in usages), sum(u.clock for u in usages)
    return Usage(cpu, clock, max(u.megabytes for u in usages), jobs)


def differing(names: list[str], left: Path, right: Path) -> list[str]:
    return [name for name in names if not filecmp.cmp(left / name, right / name, shallow=False)]


def files_under(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def print_times(columns: dict[str, Usage]) -> None:
    def cells(usages: list[Usage | None]) -> list[str]:
        return [f"{u.cpu:.1f} s, {u.megabytes:,.0f} MB" if u else "" for u in usages]

    ours, *peers = columns.values()
    rows = [
        [f"`{name}`", *cells([job, *(peer.jobs.get(name.split("-")[0]) for peer in peers)])]
        for name, job in ours.jobs.items()
    ]
    rest = ours.cpu - sum(job.cpu for job in ours.jobs.values())
    rows.append(["Snakemake itself", f"{rest:.1f} s", *[""] * len(peers)])
    rows.append(["**all**", *cells(list(columns.values()))])
    rows.append(["time against nmtflow's", *(f"{u.cpu / ours.cpu:.1f}" for u in columns.values())])
    print_table(["CPU time, peak memory", *columns], rows)


def main(options: argparse.Namespace, scratch: Path) -> int:
    config = {
        "source": options.source,
        "target": options.target,
        "corpora": [str(options.corpus.absolute())],
        "dev": options.held_out,
        "test": options.held_out,
        "clean": {"drop_duplicates": False, "drop_held_out": False, "drop_copies": False},
        "tokenizer": "moses-bpe",
        "bpe": {"merges": options.merges, "split_unknown": False},  # As subword-nmt applies it.
    }
    ours = new_project(scratch / "one-core", config)
    data = ours / "results/data"
    columns = {"nmtflow": snakemake(ours, 1, ["data"], watch_jobs=True)}
    notes, wrong = [], []
    if "cores" in options.parts:
        clocks: dict[int, list[float]] = {1: [], 2: []}
        for cores in [1, 2] * CLOCK_RUNS:  # Not watched: the watcher would take from one core.
            two = new_project(scratch / "again", config)
            clocks[cores].append(snakemake(two, cores, ["data"]).clock)
        one_clock, two_clock = median(clocks[1]), median(clocks[2])
        names = [name for name in files_under(data) if not name.startswith("work/")]
        wrong += [f"{n} (two cores)" for n in differing(names, data, two / "results/data")]
        notes.append(
            f"By the clock: {one_clock:.1f} s on one core and {two_clock:.1f} s on two, "
            f"{one_clock / two_clock:.2f} times faster."
        )
    for name in PEERS:
        if name in options.parts:
            columns[TITLES[name]] = run_peer(name, ours, options)
    if "libraries" in options.parts:
        names = files_under(ours / "libraries")
        snakemake(ours, 2, [f"results/data/{name}" for name in names])
        different = differing(names, data, ours / "libraries")
        notes.append(f"{len(names) - len(different)} of {len(names)} files equal the libraries'.")
        wrong += different
    print(f"{options.corpus.name}, {options.source}-{options.target}; {machine()}")
    print_times(columns)
    print(*notes, *(f"DIFFERS: {name}" for name in wrong), sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    given = arguments()
    with TemporaryDirectory(dir=given.scratch) as folder:
        sys.exit(main(given, Path(folder).absolute()))
