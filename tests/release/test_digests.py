"""The migration gives each run of an earlier project the digests and the folders that it had."""

import json
import shutil
from pathlib import Path

import pytest
from release.digests import CONFIGS, described, write_files

from nmtflow.plan.project import Project
from nmtflow.runtime.errors import UserError

RELEASED = json.loads(Path(__file__).with_name("79ecb9a.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("texts"))
        write_files()
        yield


@pytest.mark.parametrize("name", CONFIGS)
def test_every_digest_is_the_one_that_the_release_had(folder, name):
    config, expected = CONFIGS[name], RELEASED[name]
    shutil.rmtree("results", ignore_errors=True)
    for run in expected:
        Path("results/models", run).mkdir(parents=True)
    Path("results/usage").mkdir()
    Path("results/usage/split.json").write_text("{}")

    project = Project(config, "")
    assert described(project) == expected

    project.choices.record(())
    without_the_key = {key: value for key, value in config.items() if key != "defaults"}
    assert described(Project(without_the_key, "", has_gpus=lambda _: True)) == expected


def test_the_second_defaults_are_accepted_and_the_first_refused(folder, tmp_path):
    config = CONFIGS["unspaced"] | {"output": str(tmp_path)}
    with_key, without = (Project(config | {"defaults": each}, "") for each in (2, None))
    assert described(with_key) == described(without)
    with pytest.raises(UserError, match=r"(?s)`defaults: 1`.*CHANGELOG"):
        Project(config | {"defaults": 1}, "")
