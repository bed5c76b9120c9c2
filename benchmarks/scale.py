"""Runs `snakemake data` on generated pairs, and shows each job's use beside its request."""

import argparse
import sys
from pathlib import Path

from measure import machine, new_project, print_table, run, snakemake

from nmtflow.plan.project import Project
from nmtflow.plan.steps import STEPS


def measure(folder: Path, pairs: int, cores: int, seed: int) -> float:
    corpus = folder / f"corpus-{pairs}-seed{seed}"
    if not all((corpus / f"generated.{lang}").exists() for lang in ("et", "en")):
        print(f"generating {pairs:,} pairs in {corpus}", file=sys.stderr)
        script = Path(__file__).with_name("generate.py").absolute()
        run([sys.executable, script, corpus, str(pairs), "--seed", str(seed)], folder)
    config = {"source": "et", "target": "en", "corpora": [str(corpus)]}
    project = Project(config, "the benchmark's config")
    work = new_project(folder / f"run-{pairs}", config)
    print(f"running in {work}", file=sys.stderr)
    total = snakemake(work, cores, ["data"], watch_jobs=True)

    rows = []
    for name, job in total.jobs.items():
        asked = project.requests.estimate(project.top, STEPS[name.split("-")[0]]).request
        used = [f"{job.clock:.0f}", f"{job.cpu:.0f}", f"{job.megabytes:,.0f}"]
        rows.append(
            [f"`{name}`", *used, f"{asked.mem_mb:,}", f"{asked.minutes}", f"{asked.threads}"]
        )
    used = [f"{total.clock:.0f}", f"{total.cpu:.0f}", f"{total.megabytes:,.0f}"]
    rows.append(["**all**", *used, "", "", ""])
    gigabytes = project.top.corpora.text_bytes() / 1e9
    print(f"{pairs:,} generated pairs, {gigabytes:.2f} GB, --cores {cores}; {machine()}")
    header = ["clock, s", "CPU, s", "peak MB", "asked MB", "asked minutes", "asked threads"]
    print_table(["job", *header], rows)
    for lang in ("et", "en"):
        with (work / f"results/data/truecased/model.{lang}").open("rb") as model:
            print(f"The truecase model for {lang} has {sum(1 for _ in model):,} words.")
    print()
    return total.clock


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the corpora and results: 1.6 KB a pair")
    parser.add_argument("pairs", type=int, nargs="+", help="several sizes show how time grows")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sizes = sorted(options.pairs)
    times = [measure(options.folder.absolute(), n, options.cores, options.seed) for n in sizes]
    if len(sizes) > 1:
        print(
            f"{sizes[-1] / sizes[0]:.1f} times the pairs took {times[-1] / times[0]:.1f} times "
            "as long."
        )
