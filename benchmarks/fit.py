"""Fits the coefficients of nmtflow's requests to measurements.jsonl, and writes fitted.json."""

import argparse
import json
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from measure import print_table

from nmtflow.config.schema import Config, ResolvedConfig
from nmtflow.data.profile import Profile
from nmtflow.plan import recipes
from nmtflow.plan.sizing.formula import FITTED, Workload, corpus_size, total
from nmtflow.plan.steps import STEPS, TOKENIZERS
from nmtflow.plan.steps.synthesis import SYNTHESIZE
from nmtflow.runtime.files import read_lines, write_json

MEASUREMENTS = Path(__file__).with_name("measurements.jsonl")
HELD_OUT = MEASUREMENTS.with_name("measurements_held_out.jsonl")
# Too little memory kills a job, so an error on that side counts this many times.
SHORTFALL_WEIGHT = 6
# An excess counts less beyond this. Text without spaces has many words that `filter` then drops.
USUAL_EXCESS = 0.1
# A term must cut the squared error by this share to be used.
WORTH_A_TERM = 0.1


def _workload(config, profile, shards):
    """A measured run's config names its tokenizer and that one's size. It ran on CPUs."""
    chosen = recipes.from_scratch(config.train, corpus_size(config.drawn, profile), False)
    gpus = 0 if config.train.gpus == "auto" else config.train.gpus
    train = recipes.resolved(config.train, chosen, gpus)
    tokenizer = TOKENIZERS[config.tokenizer]
    size = getattr(getattr(config, tokenizer.stage.name), tokenizer.stage.size_key)
    resolved = ResolvedConfig.model_construct(**dict(config) | {"train": train})
    vocabulary = tokenizer.vocabulary(size, profile)
    return Workload(resolved, profile, {}, shards, size, vocabulary, systems=len(config.runs()))


def runs(path):
    """Yield the name, the workload and the jobs of each measured run."""
    for run in map(json.loads, read_lines(path)):
        shards = sum(rule == "tokenize" for rule, *_ in run["jobs"]) or 1
        work = _workload(Config(**run["config"]), Profile(**run["profile"]), shards)
        yield run["name"], work, run["jobs"]


def observations():
    """By rule and by `mb` or `cpu_seconds`: the run's name, the terms and the measurement."""
    found = defaultdict(lambda: defaultdict(list))
    costs = {step.sized_as: step.cost for step in STEPS.values() if step is not SYNTHESIZE}
    for name, work, jobs in runs(MEASUREMENTS):
        for rule, threads, mb, cpu_seconds, *_ in jobs:
            formula = costs[rule](work, threads)
            found[rule]["mb"].append((name, formula.mb, mb))
            found[rule]["cpu_seconds"].append((name, formula.cpu_seconds, cpu_seconds))
    return found


def _solve(terms, measured):
    """Least squares of the relative error. Returns the coefficients and that error."""
    scale = weights = 1 / (measured + 1)
    for _ in range(10):
        solved = np.linalg.lstsq(terms * weights[:, None], measured * weights, rcond=None)[0]
        errors = terms @ solved - measured
        excess = USUAL_EXCESS / np.maximum(errors * scale, USUAL_EXCESS)
        weights = scale * np.where(errors < 0, SHORTFALL_WEIGHT, excess) ** 0.5
    return solved, float(((errors * weights) ** 2).sum())


def fit(rows):
    """The best of the formulas with no negative coefficient, which could not be extrapolated."""
    names = [name for name in rows[0][1] if any(terms[name] for _, terms, _ in rows)]
    measured = np.array([value for *_, value in rows], float)
    candidates = []
    for count in range(min(len(names), len(rows) - 2) + 1):
        for chosen in combinations(names, count):
            terms = np.array([[1, *map(each.get, chosen)] for _, each, _ in rows], float)
            solved, error = _solve(terms, measured)
            if (solved >= 0).all():
                found = dict(zip(("base", *chosen), solved, strict=True))
                candidates.append((error / (1 - WORTH_A_TERM) ** count, found))
    best = min(candidates, key=lambda candidate: candidate[0])[1]
    return {name: float(f"{value:.3g}") for name, value in best.items()}


def _range(rows, coefficients):
    ratios = sorted((value / total(terms, coefficients), name) for name, terms, value in rows)
    return " to ".join(f"{ratio:.2f} ({name})" for ratio, name in (ratios[0], ratios[-1]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=FITTED)
    output, observed = parser.parse_args().output, observations()
    fitted = {rule: {what: fit(rows) for what, rows in of.items()} for rule, of in observed.items()}
    write_json(output, fitted)
    table = [
        [rule, str(len(of["mb"])), *(_range(of[what], fitted[rule][what]) for what in of)]
        for rule, of in observed.items()
    ]
    print_table(["rule", "jobs", "memory, measured / fitted", "CPU time, likewise"], table)
