"""Project folders, driven as a user drives them.

Four fifths of a dry run is spent on imports. So most commands are forked from one process that has
done those already: this file, run as a program.
"""

import atexit
import gc
import json
import os
import pkgutil
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from importlib import import_module
from pathlib import Path

import yaml

from nmtflow.cli.init import init

BIN = Path(sys.executable).parent
# What a shell, Slurm's file patterns or a format string could mistake for their own.
AWKWARD_NAME = "my run's $(date) 100%j"
BRIEF_TRAINING = {"preset": "tiny", "steps": 5}
MINUTE_MODEL = {"hidden_size": 16, "transformer_ff": 16, "heads": 2}

PRELOADED_PACKAGES = ("check", "cli", "cluster", "config", "plan", "workflow")
PRELOADED_LIBRARIES = (
    *("snakemake.cli", "snakemake.executors.local", "snakemake.executors.dryrun"),
    *("snakemake.report.html_reporter", "smart_open", "requests", "sacremoses"),
)


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def _read_at_start(variables):
    """The variables that a Python which is running already can no longer obey."""
    return {k: v for k, v in variables.items() if k.startswith(("PYTHON", "LANG", "LC_"))}


class _Server:
    """Runs one command at a time, each in a new process."""

    def __init__(self):
        self._process, self._started_with, self._turn = None, None, threading.Lock()

    def run(self, command, folder, variables, stdout, stderr):
        """Returns the exit status. `stdout` and `stderr` are the names of files."""
        with self._turn:
            if self._started_with != _read_at_start(variables):
                self.stop()
                self._started_with = _read_at_start(variables)
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", __file__],
                cwd="/",
                env=variables | {"OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                process_group=0,
            )
            try:
                request = json.dumps([command, folder, variables, stdout, stderr], default=str)
                print(request, file=self._process.stdin, flush=True)
                return int(self._process.stdout.readline())
            except BaseException:  # After a timeout, the next test must not get this answer.
                self.stop()
                raise

    def stop(self):
        if self._process:
            with self._process as process:
                os.killpg(process.pid, signal.SIGKILL)
            self._process = None


_server = _Server()
atexit.register(_server.stop)


class Project:
    def __init__(self, folder, forked=True):
        """Unless `forked`, each command starts a Python of its own, as a user's does."""
        self.folder, self.forked = folder, forked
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

    def shorten(self):
        """Cuts the demo's corpus to 600 pairs and its held-out sets to 10, for quicker steps."""
        for side in (self.folder / "demo").glob("corpus.*"):
            side.write_bytes(b"".join(side.read_bytes().splitlines(keepends=True)[:600]))
        self.configure(dev=10, test=10)

    @staticmethod
    def _command(arguments):
        program, *rest = arguments if arguments[:1] == ("nmtflow",) else ("snakemake", *arguments)
        return [BIN / program, *rest]

    def start(self, *arguments):
        """Arguments for `snakemake`, unless the first is `nmtflow`. This is never forked."""
        return subprocess.Popen(
            self._command(arguments),
            cwd=self.folder,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _finish(self, arguments, apart=False):
        """The exit status and the output. If `apart`, a success leaves its stderr out of that."""
        command, variables = self._command(arguments), os.environ | self.variables
        with tempfile.NamedTemporaryFile("a") as out, tempfile.NamedTemporaryFile("a") as other:
            err = other if apart else out
            if self.forked:
                folder = self.folder.absolute()
                status = _server.run(command, folder, variables, out.name, err.name)
            else:
                status = subprocess.call(
                    command, cwd=self.folder, env=variables, stdout=out, stderr=err
                )
            output, errors = Path(out.name).read_text(), Path(other.name).read_text()
        # JSON may quote a job's log.
        assert "Traceback" not in (errors if apart else output), output + errors
        return status, output + errors if status else output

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
        status, output = self._finish(("nmtflow", command, "--json", *arguments), apart=True)
        assert status == 0, output
        return {job["name"]: job for job in json.loads(output)["jobs"]}

    def scores(self):
        return json.loads((self.model / "scores.json").read_text())


def _become(command, folder, variables, stdout, stderr):
    """Does what `exec` would, but keeps the imported modules. Returns the exit status."""
    for descriptor, name in enumerate([os.devnull, stdout, stderr]):
        os.dup2(opened := os.open(name, os.O_RDWR | os.O_APPEND), descriptor)
        os.close(opened)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv, tempfile.tempdir = command, None
    try:
        runpy.run_path(command[0], run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    return 0


def _serve():
    gc.disable()
    for library in PRELOADED_LIBRARIES:
        import_module(library)
    for package in (import_module(f"nmtflow.{name}") for name in PRELOADED_PACKAGES):
        for module in pkgutil.iter_modules(package.__path__):
            if module.name != "trial":  # It needs torch.
                import_module(f"{package.__name__}.{module.name}")
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                status = _become(*json.loads(line))
            except BaseException:
                traceback.print_exc()
                status = 1
            # All of Python's own exit but the freeing of every module, which takes long.
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
