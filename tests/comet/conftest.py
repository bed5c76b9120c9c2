import json
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from nmtflow.runtime.environment import COMET
from nmtflow.runtime.files import read_json
from nmtflow.runtime.locations import bundled

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def comet_environment(trainer):
    environment = trainer.for_backend(COMET)
    environment.ensure()
    return environment


@pytest.fixture(scope="session")
def in_comet(comet_environment, tmp_path_factory):
    """Runs a script in COMET's environment, from a folder. Gives its exit status and its output."""
    words, pipe = [comet_environment.python, HERE / "fork_server.py"], subprocess.PIPE
    output = tmp_path_factory.mktemp("comet") / "output"
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as server:

        def run(folder, *script):
            output.write_text("")
            print(json.dumps([folder, output, *script], default=str), file=server.stdin, flush=True)
            return int(server.stdout.readline()), output.read_text()

        yield run


@pytest.fixture(scope="session")
def comet_models(shared, in_comet):
    """A folder with minute models: `regression`, like the default, and `estimation`, like Kiwi."""
    folder, texts = shared / "comet-models", [bundled("demo") / f"corpus.{x}" for x in ("et", "en")]
    with FileLock(shared / "comet-models.lock"):
        if not (folder / "made").exists():
            status, said = in_comet(shared, HERE / "make_models.py", folder, *texts)
            assert status == 0, said
    return folder


@pytest.fixture(scope="session")
def comet_score(comet_environment, in_comet, tmp_path_factory):
    """Gives the score of each line, as the library's command `comet-score` finds it."""
    if sys.version_info >= (3, 13):
        pytest.skip("the parser of arguments that COMET pins fails on this Python")
    command, folder = (
        comet_environment.python.with_name("comet-score"),
        tmp_path_factory.mktemp("c"),
    )

    def run(model, source, hypothesis, reference=None):
        words = ["--model", model / "checkpoints/model.ckpt", "-s", source, "-t", hypothesis]
        words += ["-r", reference] if reference else []
        status, said = in_comet(folder, command, *words, "--gpus=0", "--to_json=scores.json")
        assert status == 0, said
        return [line["COMET"] for line in read_json(folder / "scores.json")[str(hypothesis)]]

    return run
