"""Project folders, driven as a user drives them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from nmtflow.cli.init import init

BIN = Path(sys.executable).parent
# What a shell, Slurm's file patterns or a format string could mistake for their own.
AWKWARD_NAME = "my run's $(date) 100%j"
BRIEF_TRAINING = {"preset": "tiny", "steps": 5}


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results"
        self.model = self.results / "models" / "baseline"
        self.variables = {}

    @classmethod
    def demo(cls, parent):
        init(parent / AWKWARD_NAME, demo=True)
        return cls(parent / AWKWARD_NAME)

    def copy_to(self, parent):
        return Project(shutil.copytree(self.folder, parent / self.folder.name))

    def configure(self, **changes):
        path = self.folder / "config.yaml"
        path.write_text(yaml.safe_dump(merged(yaml.safe_load(path.read_text()), changes)))

    def start(self, *arguments):
        """Arguments for `snakemake`, unless the first is `nmtflow`."""
        program, *rest = arguments if arguments[:1] == ("nmtflow",) else ("snakemake", *arguments)
        return subprocess.Popen(
            [BIN / program, *rest],
            cwd=self.folder,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _finish(self, arguments):
        process = self.start(*arguments)
        output = process.communicate()[0]
        assert "Traceback" not in output, output
        return process.returncode, output

    def run(self, *arguments):
        status, output = self._finish(arguments)
        assert status == 0, output
        return output

    def fails(self, *arguments):
        status, output = self._finish(arguments)
        assert status != 0, output
        return output

    def would_run(self, *arguments):
        """The names of the rules with work to do."""
        return set(re.findall(r"^rule (\w+):", self.run(*arguments, "-n"), re.M)) - {"all", "data"}

    def jobs(self, command, *arguments):
        """What `nmtflow plan` or `nmtflow status` says of each job, by name."""
        done = subprocess.run(
            [BIN / "nmtflow", command, "--json", *arguments],
            cwd=self.folder,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            check=True,
        )
        return {job["name"]: job for job in json.loads(done.stdout)["jobs"]}

    def scores(self):
        return json.loads((self.model / "scores.json").read_text())
