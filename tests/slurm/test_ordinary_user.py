"""Not root, on a cluster without accounting, and with a home that jobs cannot write to."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from clusters import FOUR_JOBS, only_in, started

CHECKOUT = Path(__file__).parents[2]
PYTHON = Path("/usr/bin/python{}.{}".format(*sys.version_info))
USER = "nobody"


@pytest.fixture
def home():
    """With an installation that the user may read, which ours need not be."""
    if not PYTHON.exists():
        pytest.skip(f"needs {PYTHON}")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        home = Path(name)
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", home / "venv"], check=True)
        [packages] = home.glob("venv/lib/*/site-packages")
        ours = Path(pytest.__file__).parents[1]
        entries = [entry for entry in ours.iterdir() if entry.suffix != ".pth"]
        # With the dates, which the compiled files must match.
        how = "--link" if ours.stat().st_dev == home.stat().st_dev else "--preserve=timestamps"
        subprocess.run(["cp", "-r", how, *entries, packages], check=True)
        shutil.copytree(CHECKOUT, home / "nmtflow", ignore=shutil.ignore_patterns(".*", "results"))
        (packages / "nmtflow.pth").write_text(str(home / "nmtflow/src"))
        shutil.chown(home, USER)
        yield home


@pytest.mark.slow
def test_a_run_recovers_from_a_memory_kill(home):
    with started(TESTCLUSTER_ACCOUNTING="no") as cluster:
        python, folder = home / "venv/bin/python", home / "project"

        def run(module, *arguments, cwd=folder):
            start = f"import sys; from {module}.cli import main; sys.exit(main())"
            done = subprocess.run(
                [python, "-c", start, *arguments],
                cwd=cwd,
                user=USER,
                group="nogroup",
                extra_groups=[],
                env={"HOME": str(home), "PATH": f"{cluster.bin}:/usr/bin:/bin"},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        run("nmtflow", "init", "--demo", folder, cwd=home)
        hold = f"{python} -c 'import time; held = b\"x\" * 150_000_000; time.sleep(3)'"
        setup = ["export HOME=/nonexistent", only_in("split", hold)]
        config = yaml.safe_load((folder / "config.yaml").read_text())
        (folder / "config.yaml").write_text(yaml.safe_dump(config | {"cluster": {"setup": setup}}))
        run("snakemake", *FOUR_JOBS, "--set-resources", "split:mem_mb=120")
        jobs = json.loads(run("nmtflow", "status", "--wait", "--json"))["jobs"]
        assert [[each["cause"] for each in job["tries"]] for job in jobs] == [
            [],
            ["memory"],
            [],
            [],
        ]
        assert (folder / "results/data/truecased/model.en").owner() == USER
