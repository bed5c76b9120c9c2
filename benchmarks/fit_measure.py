"""Measures jobs for `fit.py`, and keeps each run as a line of measurements.jsonl."""

import argparse
import json
import shutil
from dataclasses import asdict
from pathlib import Path

from fit import HELD_OUT, MEASUREMENTS
from fit_cases import CASES, corpus
from measure import new_project, snakemake

from nmtflow.plan.project import Project
from nmtflow.runtime.files import read_lines, write_text
from nmtflow.runtime.usage import read_all

THREADED = "concatenate split tokenize train_truecaser truecase learn_bpe apply_bpe tokenized_text"
THREADED += " apply_sentencepiece"
MODEL_RULES = ("train", "export", "translate", "score", "compare", "report")


def rounded(profile):
    return {key: float(f"{value:.4g}") for key, value in asdict(profile).items() if value}


def save(file, name, config, results, jobs):
    """The subwords are written out, so that the line stays true when `auto` chooses others."""
    top = Project(config | {"output": str(results)}, "the benchmark's config").top
    stage = top.tokenizer.stage
    section = config.get(stage.name, {}) | {stage.size_key: top.workload.size}
    subwords = {"tokenizer": top.tokenizer.name, stage.name: section}
    run = {"name": name, "config": config | {"corpora": [name]} | subwords}
    run |= {"profile": rounded(top.workload.train), "jobs": jobs}
    runs = {each["name"]: each for each in map(json.loads, read_lines(file))} | {name: run}
    write_text(file, "".join(json.dumps(each) + "\n" for each in runs.values()))


def _targets(config, only_reading):
    if "train" in config:
        return ["all"]
    if "tokenizer" in config:
        return ["data"]
    if only_reading:
        return ["results/data/work/corpus/pairs.arrow"]
    more = [f"tokenized/train.{config['source']}", f"work/restore.{config['target']}.json"]
    return ["data", *(f"results/data/{path}" for path in more)]


def _is_measured(rule, config):
    """Whether this is one of the steps that a case is there to measure."""
    if "train" in config:
        return rule in MODEL_RULES
    return "tokenizer" not in config or config["tokenizer"] in rule


def measure(name, config, threads, scratch, only_reading=False, held_out=False):
    """Each job is its rule, its threads, its peak MB, its CPU seconds and its seconds.

    A run that is held out of the fit gets the threads that its jobs ask for.
    """
    work = new_project(scratch / "run", config)
    options = ["--set-threads", *(f"{rule}={threads}" for rule in THREADED.split())]
    targets = (
        ["all" if "train" in config else "data"] if held_out else _targets(config, only_reading)
    )
    snakemake(work, threads, targets if held_out else [*targets, *options])
    jobs = [
        [
            each.rule,
            each.asked.threads,
            round(each.peak_mb),
            round(each.cpu_seconds, 1),
            round(each.seconds),
        ]
        for each in read_all(work / "results/usage")
        if held_out or _is_measured(each.rule, config)
    ]
    save(HELD_OUT if held_out else MEASUREMENTS, name, config, work / "results", jobs)
    shutil.rmtree(work)
    print(name, jobs, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="keeps the generated corpora: 6 GB")
    parser.add_argument("cases", nargs="*", help="of fit_cases.py; by default, all")
    words = ("NAME", "FOLDER", "SOURCE", "TARGET", "THREADS")
    parser.add_argument("--real", nargs=5, metavar=words, help="a corpus of your own instead")
    parser.add_argument("--steps", type=int, help="with --real: measure `tiny`, not the data")
    parser.add_argument("--tokenizer", help="with --real: measure this tokenizer's steps")
    parser.add_argument("--held-out", action="store_true", help="with --real: keep it from the fit")
    options = parser.parse_args()
    scratch = options.scratch.absolute()
    if options.real:
        name, folder, source, target, threads = options.real
        config = {"source": source, "target": target, "corpora": [str(Path(folder).absolute())]}
        if options.steps:
            config |= {"dev": 200, "test": 200, "train": {"preset": "tiny", "steps": options.steps}}
        config |= {"tokenizer": options.tokenizer} if options.tokenizer else {}
        measure(name, config, int(threads), scratch, held_out=options.held_out)
    else:
        for name in options.cases or CASES:
            case = CASES[name]
            config = {"source": "et", "target": "en", "corpora": [str(corpus(case, scratch))]}
            config |= {"bpe": {"merges": 20_000}}  # Unless the case has its own.
            measure(name, config | case.settings, case.threads, scratch, bool(case.form))
