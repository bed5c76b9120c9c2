import subprocess
import sys

import pytest

from nmtflow.runtime.files import publish


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), publish(path) as draft:
        draft.write_text(f"new {1 / 0}")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out", "old")]


def test_a_full_disk_is_named_and_leaves_no_output(tmp_path):
    (tmp_path / ".out.partial").symlink_to("/dev/full")
    step = ["runtime.files:write_text", "--log", "log", "--path", "out", "--text", "words"]
    done = subprocess.run(
        [sys.executable, "-m", "nmtflow.step", *step], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: the disk is full")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("log", done.stderr)]
