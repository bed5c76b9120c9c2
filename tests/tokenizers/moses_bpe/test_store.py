import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from text_steps import Steps

from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import store


@pytest.fixture
def path(tmp_path):
    with store.create(tmp_path / "arrays") as writer:
        for block in np.split(np.arange(9), [0, 2, 2, 3, 7]):
            writer.append("numbers", block)
            writer.append("other", np.ones(3, bool))
    return tmp_path / "arrays"


def test_a_span_crosses_blocks(path):
    reader = store.Reader(path)
    for start, stop in combinations(range(10), 2):
        assert reader.span("numbers", start, stop).tolist() == list(range(start, stop))


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for size in range(len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="arrays is damaged"):
            store.Reader(path)


def test_another_version_is_refused(path):
    path.write_bytes(path.read_bytes().replace(b"arrays 1", b"arrays 2"))
    with pytest.raises(UserError, match="another version"):
        store.Reader(path)


def test_a_file_that_shrinks_is_noticed(path):
    reader = store.Reader(path)
    path.write_bytes(b"")
    with pytest.raises(UserError, match="changed while it was being read"):
        reader.span("numbers", 0, 9)


@pytest.mark.parametrize("step", ["tokenize", "train_truecaser", "as_text"])
def test_a_full_disk_gives_a_message_and_no_partial_file(tmp_path, step):
    steps = Steps(tmp_path).tokenize((["a b"], ["c d"]))
    (source, target), folder = steps.tokenized(), tmp_path / "full"
    folder.mkdir()
    (folder / ".out.partial").symlink_to("/dev/full")
    outputs = [folder / "out", tmp_path / "other"]
    split = [w for p in ("train", "dev", "test") for w in (f"--{p}", *steps.both(f"split/{p}"))]
    shard = ["--shard", "1", "--shards", "1"]
    sides = ["--source", *source, "--target", *target]
    dev = ["--keep", "--part", "dev", "--output", outputs[0]]
    module, *words = {
        "tokenize": ["tokenize", "--languages", "en", "et", *split, *shard, "--outputs", *outputs],
        "train_truecaser": ["truecase", *sides, "--models", *outputs],
        "as_text": ["store", "--shards", *source, *dev],
    }[step]
    function = f"tokenizers.moses_bpe.{module}:{step}"
    command = [sys.executable, "-m", "nmtflow.runtime.runner", function, "--threads", "2"]
    result = subprocess.run(
        [*command, "--log", tmp_path / "log", *words], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.startswith("error: the disk is full")
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert not list(folder.iterdir())
