import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from workloads import resolved_train

from nmtflow.check import machine, training
from nmtflow.check.findings import findings
from nmtflow.check.rehearsal import shrunk


def small(text):
    return resolved_train(shrunk(resolved_train(yaml.safe_load(text)))).trainer_options()


@pytest.mark.parametrize(
    "text",
    [
        "{preset: student, steps: 7, seed: 3, gpus: 0}",
        "options: {hidden_size: 256, heads: 4, enc_layers: 12, transformer_ff: 8192}",
        "options: {learning_rate: 0.002, warmup_steps: 8000, dropout: [0.3], batch_size: '8192'}",
    ],
)
def test_numbers_that_cannot_hide_a_fault_share_a_rehearsal(text):
    assert small(text) == small("{}")


@pytest.mark.parametrize(
    "text",
    [
        "{hidden_size: 500, heads: 8}",
        "{dropout: [1.5]}",
        "{learning_rate: -1}",
        "{hidden_size: 256, word_vec_size: 300}",
        "{hidden_size: 512, heads: 8, num_kv: 3}",
        "{optim: sgd}",
    ],
)
def test_what_could_be_a_fault_stays(text):
    assert yaml.safe_load(text).items() <= small(f"options: {text}").items()


def test_an_odd_width_stays_odd():
    assert small("options: {hidden_size: 513, heads: 3}")["hidden_size"] % 2


def test_all_faults_are_found_at_once(opened, trainer):
    Path("unequal.et").write_text("Tere.\nHead aega.\n")
    Path("unequal.en").write_text("Hello.\n")
    project = opened("""
        corpora: [unequal]
        cluster: {setup: [no-such-command]}
        train: {preset: tiny}
        experiments:
          typo: {train: {options: {gpuid: 0}}, sweep: {train.seed: [1, 2]}}
          recurrent: {train: {options: {encoder_type: rnn}}}
          uneven: {train: {options: {hidden_size: 100, heads: 8}}}
    """)
    setup, unequal, typo, recurrent, uneven = map(str, findings(project, training=True))
    assert "no-such-command" in setup and "unequal.et has 2 lines" in unequal
    assert typo.startswith("experiments typo-seed1, typo-seed2: ") and "`gpuid`" in typo
    assert recurrent.startswith("experiment recurrent: ") and "not exported" in recurrent
    assert uneven.startswith("experiment uneven: ") and "divisible" in uneven
    assert not Path("results").exists()


_AGAIN = """
import subprocess, sys, yaml
from nmtflow.check import machine
from nmtflow.check.findings import findings
from nmtflow.plan.project import Project
project = Project(yaml.safe_load(sys.argv[1]), "config.yaml")
before, subprocess.Popen = set(sys.modules), None
machine.disk_faults = lambda *_: []
assert findings(project, training=True) == findings(project, training=False) == []
assert not {"numpy", "pyarrow", "sacremoses", "ctranslate2"} & (set(sys.modules) - before)
"""


def test_a_valid_project_passes_whatever_a_sample_lacks(opened, trainer, monkeypatch, capsys):
    """And leaves nothing behind, but a note that spares the next check all its work."""
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp").absolute()))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").absolute()))
    monkeypatch.setattr(machine, "disk_faults", lambda *_: [])  # This machine's may be small.
    Path("own.et").write_text("Tere.\n")
    Path("own.en").write_text("Hello.\n")
    settings = """
        source: et
        target: en
        corpora: [corpus]
        dev: 4000
        test: own
        extra_tests: {news: own}
        bpe: {merges: 50000}
        filter: {min_tokens: 12, max_tokens: 12, max_loss: 1}
        train: {preset: big, options: {model_dtype: fp16, src_words_min_frequency: 500}}
        experiments: {grid: {sweep: {train.seed: [1, 2], train.options.learning_rate: [1, 2]}}}
    """
    assert findings(opened(settings), training=True) == []
    assert "Rehearsing every step on a sample\n" in capsys.readouterr().err
    assert not any(Path("tmp").iterdir())
    assert {*os.listdir()} == {".snakemake", "tmp", "own.et", "own.en", "corpus.et", "corpus.en"}  # noqa: PTH208
    subprocess.run([sys.executable, "-c", _AGAIN, settings], check=True)


def test_the_users_own_trainer_is_tried_after_the_setup_lines(opened, trainer):
    Path("python").write_text(f'#!/bin/sh\ntest "$LOADED" && exec "{trainer.python}" "$@"\n')
    Path("python").chmod(0o755)
    project = opened("""
        train: {gpus: 1, options: {gpuid: 0}}
        cluster: {trainer_python: ./python, setup: [export LOADED=1], gpu: {setup: ['true']}}
    """)
    [fault] = map(str, training.option_faults(project, with_setup=True)[0])
    assert "cannot train" in fault and "after `cluster.gpu.setup`" in fault
