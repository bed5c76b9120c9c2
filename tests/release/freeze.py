"""Makes the archive that the tests in this folder open. It is run once for each release.

    RELEASE/.venv/bin/python tests/release/freeze.py tests/release/COMMIT.tar.xz

Run it with the Python of a checkout of that release, and with a test cluster on PATH. It uses only
the release's commands. The archive holds:

    trained/        a project with a finished training, and one that stopped at a time limit
    unbroken.json   the progress of that second training, had it run to its end
    chained/        a project with a fine-tuned, a back-translated and a filtered model
    automatic/      the same with `defaults: 2`, and with a training that stopped at a time limit
    queued/         a project whose jobs were all queued on Slurm, with its ledger
    state/          the history that those runs left

The archive of 18310cd lacks `chained/` and `automatic/`, whose keys that release did not have.
This machine's paths are replaced by placeholders, which `conftest.py` fills in again.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

BIN = Path(sys.executable).parent
PAIRS = 700
OPTIONS = {
    **{"enc_layers": 1, "hidden_size": 16, "transformer_ff": 32, "heads": 2, "batch_size": 512},
    **{"warmup_steps": 60, "learning_rate": 1, "valid_steps": 100, "tensorboard": False},
}
CONFIG = {
    **{"source": "et", "target": "en", "corpora": ["demo/corpus"], "dev": 20, "test": 20},
    **{"check": False, "bpe": {"merges": 120}},
    "train": {"preset": "tiny", "steps": 500, "options": OPTIONS},
}
CHAIN = {
    "baseline": {},
    "backwards": {"source": "en", "target": "et", "train": {"steps": 200}},
    "tuned": {"train": {"from": "baseline"}, "corpora": ["domain"]},
    "mixed": {
        "corpora": ["demo/corpus", {"back_translate": "news.en", "with": "backwards"}],
        "train": {"steps": 20},
    },
    "filtered": {
        "clean": {"command": "sed s/.*/1/", "drop_copies": False},
        "tokenizer": "sentencepiece",
        "train": {"steps": 20},
    },
}
SHAPE = {"hidden_size": 16, "transformer_ff": 32, "heads": 2, "tensorboard": False}
AUTOMATIC = {"defaults": 2, "bpe": None, "train": {"gpus": 0, "options": SHAPE}}


def new_project(folder, **changes):
    subprocess.run([BIN / "nmtflow", "init", "--demo", folder], check=True)
    for side in folder.glob("demo/corpus.*"):
        lines = side.read_bytes().splitlines(keepends=True)
        side.write_bytes(b"".join(lines[:PAIRS]))
        if "tuned" in changes.get("experiments", ()):
            (folder / f"domain{side.suffix}").write_bytes(b"".join(lines[PAIRS : PAIRS + 100]))
            (folder / f"news{side.suffix}").write_bytes(b"".join(lines[-100:]))
    configure(folder, **changes)
    return folder


def configure(folder, **changes):
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG | changes))


def snakemake(folder, *arguments, **variables):
    command = [BIN / "snakemake", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | variables).returncode


def pause_a_training(project, **changes):
    """Gives the training ever later deadlines, until it has taken some steps before one."""
    experiments = changes.pop("experiments", {"baseline": {}}) | {"paused": {"train": {"seed": 2}}}
    configure(project, experiments=experiments, **changes)
    for seconds in range(22, 90):
        deadline = json.dumps({"deadline": time.time() + seconds})
        assert snakemake(project, "--cores=1", NMTFLOW_SEAT=deadline) != 0
        if any(project.glob("results/training/paused/checkpoints/*.pt")):
            return


def replace_paths(root):
    [trainer] = Path.home().glob(".cache/nmtflow/trainer-current-*/bin/python")
    paths = {
        "@ROOT@": root,
        "@PYTHON@": sys.executable,
        "@TRAINER@": trainer,
        "@ENVIRONMENT@": trainer.parents[1],
        "@NMTFLOW@": BIN.parents[1],
    }
    for file in (path for path in root.rglob("*") if path.is_file()):
        before, status = file.read_bytes(), file.stat()
        after = before
        for placeholder, path in paths.items():
            after = after.replace(bytes(Path(path)), placeholder.encode())
        if after != before:
            file.write_bytes(after)
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def without_owner(info):
    info.uname = info.gname = ""
    return info


def freeze(root, archive):
    os.environ["XDG_STATE_HOME"] = str(root / "state")
    trained = new_project(root / "trained")
    assert snakemake(trained, "--cores=1") == 0
    pause_a_training(trained)
    with TemporaryDirectory() as scratch:
        unbroken = new_project(Path(scratch, "p"), train=CONFIG["train"] | {"seed": 2})
        assert snakemake(unbroken, "--cores=1", XDG_STATE_HOME=scratch) == 0
        shutil.copy(unbroken / "results/training/baseline/progress.json", root / "unbroken.json")
    configure(trained)

    chained = new_project(root / "chained", experiments=CHAIN)
    automatic = new_project(root / "automatic", experiments=CHAIN, **AUTOMATIC)
    for project in (chained, automatic):
        assert snakemake(project, "--cores=1") == 0
    pause_a_training(automatic, experiments=CHAIN, **AUTOMATIC)

    queued = new_project(
        root / "queued",
        train=CONFIG["train"] | {"steps": 5},
        experiments={"baseline": {}, "greedy": {"translate": {"beam": 1}}},
        cluster={"sbatch": ["--begin=now+1hour"]},
    )
    assert snakemake(queued, "--profile=slurm") == 0
    ids = subprocess.check_output(["squeue", "--noheader", "--format=%A"], text=True).split()
    subprocess.run(["scancel", *ids], check=True)

    for project in (trained, chained, automatic, queued):
        for name in (".snakemake/log", "results/logs"):
            shutil.rmtree(project / name)
    replace_paths(root)
    with tarfile.open(archive, "w:xz", preset=9) as file:
        for path in sorted(root.iterdir()):
            file.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        freeze(Path(folder), Path(sys.argv[1]))
