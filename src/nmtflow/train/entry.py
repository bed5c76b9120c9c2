"""Runs a step in the trainer's Python, in which nmtflow is not installed.

With no arguments, or just the name of a backend, it only tests that this Python can import all that
training needs. With just `comet`, it tests the same for scoring with COMET.

It loads this one package by its path. Putting the folder above on sys.path would also bring in
the workflow's other libraries, ahead of the trainer's. Training processes and loader workers are
spawned, so they run the top of this file too.
"""

import importlib.util
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (the user may name any Python)
    sys.exit("it is older than Python 3.11")

_PACKAGE = Path(__file__).resolve().parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _PACKAGE / "train"]
_spec = importlib.util.spec_from_file_location("nmtflow", _PACKAGE / "__init__.py")
assert _spec and _spec.loader
sys.modules["nmtflow"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["nmtflow"])

from nmtflow.runtime import runner  # noqa: E402
from nmtflow.runtime.runner import load  # noqa: E402
from nmtflow.train import backend  # noqa: E402

if __name__ == "__main__":
    if sys.argv[2:]:
        sys.exit(runner.main(sys.argv[1:]))
    if sys.argv[1:] == ["comet"]:
        load("evaluate.comet.predictor:Predictor")
    else:
        backend.load_backend([*sys.argv[1:], backend.DEFAULT][0])
    import tqdm  # noqa: F401 (only a terminal would show that it is missing)
