"""OpenNMT-py's own command in our environment, and what stands in for pyonmttok."""

import subprocess
import sys

import pytest

from nmtflow.runtime.files import read_lines

SAME_VOCABULARY = """
import pickle, random, sys
import nmtflow_opennmt as ours, pyonmttok as theirs

rng = random.Random(0)
words = ["<unk>", "<s>", *"abcdefghijklmnopqrstuvwxyzõä"]
for _ in range(500):
    tokens = rng.choices(words, k=rng.randrange(60))
    special = rng.choice([None, [], rng.sample(words[:5], 3)])
    limits = rng.choice([0, 2, 10, 100]), rng.choice([1, 1, 2])
    found = []
    for library in (ours, theirs):
        vocab = library.build_vocab_from_tokens(tokens, *limits, special)
        before = vocab.default_id
        vocab.default_id = vocab["<unk>"]
        vocab.add_token("a")
        vocab = pickle.loads(pickle.dumps(vocab))
        back = [vocab.lookup_index(n) for n in range(len(vocab) + 1)]
        known = vocab.ids_to_tokens, vocab.tokens_to_ids, "b" in vocab
        found.append([before, known, vocab(words), back])
    assert found[0] == found[1], (tokens, limits, special, found)
"""
# What an import finds on a Python that pyonmttok has no wheels for.
WITHOUT_PYONMTTOK = """
import sys, nmtflow_opennmt as ours
real = ours.find_spec
ours.find_spec = lambda name: None if name == "pyonmttok" else real(name)
from onmt.bin.translate import main
assert sys.modules["pyonmttok"].Vocab is ours.Vocab
main()
"""


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="pyonmttok has no wheels for this Python")
def test_our_vocabulary_is_pyonmttoks(trainer):
    subprocess.run([trainer.python, "-c", SAME_VOCABULARY], check=True)


def test_onmt_translate_runs_as_the_manual_says(finished_demo, trainer, tmp_path):
    data = finished_demo.results / "data/bpe-500"
    (tmp_path / "in").write_text(
        "".join(f"{line}\n" for line in list(read_lines(data / "test.et"))[:30])
    )
    found = []
    for command in (
        [trainer.python.with_name("onmt_translate")],
        [trainer.python, "-c", WITHOUT_PYONMTTOK],
    ):
        files = ["-model", finished_demo.model / "model.pt", "-src", "in", "-output", "out"]
        subprocess.run([*command, *files], cwd=tmp_path, check=True)
        found.append(list(read_lines(tmp_path / "out")))
    right = sum(a == b for a, b in zip(found[0], read_lines(data / "test.en"), strict=False))
    assert found[0] == found[1] and len(found[0]) == 30 and right > 15
