"""Takes each preset through training, resuming, export and translating on this machine's GPUs.

It uses the demo's corpus, shows memory and speed, and exits 1 if anything fails.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from measure import print_table

from nmtflow.cli.init import init
from nmtflow.config.presets import PRESETS
from nmtflow.runtime.files import read_json
from nmtflow.sizing import usage

BIN = Path(sys.executable).parent
HELD_OUT = 20
HEADER = ["preset", "trained on", "GPU MB", "host MB", "asked MB", "tokens a second", "computing"]


class Failed(Exception):
    pass


def run(folder, program, *words, text=""):
    command = [BIN / program, *words]
    done = subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"`{program} {' '.join(words)}` failed:\n{done.stderr[-2000:]}")
    return done.stdout


def check(preset, folder, given, failures):
    shutil.rmtree(folder, ignore_errors=True)
    init(folder, demo=True)
    results, config = folder / "results", yaml.safe_load((folder / "config.yaml").read_bytes())
    config |= {"dev": HELD_OUT, "test": HELD_OUT}
    device = "cpu" if given.device == "cpu" else "auto"
    for steps, target in ((1, "results/training/baseline/trained.json"), (2, "all")):
        train = {"preset": preset, "steps": steps * given.steps, "gpus": given.gpus}
        config["train"] = train | {"device": device}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        run(folder, "snakemake", target, "--cores", "all")
    log = results / "logs/train-baseline.log"
    if f"Going on from step {given.steps:,}" not in log.read_text(encoding="utf-8"):
        raise Failed(f"it did not resume; see {log}")
    source = (results / f"data/split/test.{config['source']}").read_text(encoding="utf-8")
    words = ["translate", "results/models/baseline", "--device", given.device]
    try:
        lines = run(folder, "nmtflow", *words, text=source).count("\n")
        if lines != HELD_OUT:
            raise Failed(f"{HELD_OUT} lines were translated into {lines}")
    except Failed as failure:  # It needs a library that training does not.
        failures.append(f"error: {preset}: {failure}")

    trained, progress = (
        read_json(results / f"training/baseline/{name}.json") for name in ("trained", "progress")
    )
    used = usage.read(results / "usage/train-baseline.json")
    sizes = trained["gpu_peak_mb"], used.peak_mb, used.asked.mem_mb, progress["tokens_per_second"]
    figures = ["" if size is None else f"{size:,.0f}" for size in sizes]
    return [preset, trained["devices"], *figures, f"{progress['computing_share']:.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="gets a project for each preset: 15 GB")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--steps", type=int, default=50, help="before the resume, and after it")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    given = parser.parse_args()
    rows, failures = [], []
    for preset in given.presets:
        print(f"Checking {preset}", flush=True)
        try:
            rows.append(check(preset, given.scratch / f"gpu-check-{preset}", given, failures))
        except Failed as failure:
            failures.append(f"error: {preset}: {failure}")
    print_table(HEADER, rows)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
