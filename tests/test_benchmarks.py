import subprocess
import sys

import pytest

from nmtflow.runtime import files
from nmtflow.runtime.locations import bundled


def run(script, *words):
    command = [sys.executable, bundled("benchmarks") / script, *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_generated_vocabulary_keeps_growing(tmp_path):
    run("generate.py", tmp_path, 40_000)
    for lang in ("et", "en"):
        lines = list(files.read_lines(tmp_path / f"generated.{lang}"))
        words = " ".join(lines).split(" ")
        assert len(lines) == 40_000
        assert 16 < len(words) / len(lines) < 24
        assert 0.01 < 1 - len(set(lines)) / len(lines) < 0.06
        assert 4**0.55 < len(set(words)) / len(set(words[: len(words) // 4])) < 4**0.8


@pytest.mark.slow
def test_the_comparison_runs_and_finds_the_same_bytes(tmp_path):
    for lang in ("et", "en"):
        lines = list(files.read_lines(bundled("demo") / f"corpus.{lang}"))[:300]
        files.write_text(tmp_path / f"small.{lang}", "".join(f"{line}\n" for line in lines))
    options = ["--merges", 100, "--held-out", 20, "--scratch", tmp_path]
    table = run("compare.py", tmp_path / "small", "et", "en", *options, "--parts", "libraries")
    assert "26 of 26 files equal the libraries'." in table
    assert "| `learn_bpe-100` |" in table


def test_translating_is_compared_with_onmt_translate(finished_demo):
    table = run("translate_speed.py", finished_demo.folder, "--runs", 1)
    theirs, ours = (float(row.split("|")[4]) for row in table.splitlines()[4:6])
    assert ours == pytest.approx(theirs, abs=3) and ours > 80


def test_the_gpu_checks_run_on_a_cpu(tmp_path, trainer):
    run("gpu_check.py", tmp_path, "--presets", "tiny", "published", "--device", "cpu", "--steps", 4)
    tiny, published = files.read_json(tmp_path / "gpu-check.json")["models"].values()
    assert list(tiny) == [
        "prepare",
        "train",
        "resume",
        "step",
        "adam",
        "stock",
        "export",
        "translate",
    ]
    assert tiny["train"]["devices"].startswith("1 x CPU")
    assert tiny["stock"]["nmtflow_is_times_as_fast"] > 0 and tiny["translate"]["lines"] > 0
    assert "envs/huggingface.txt" in published["prepare"]["skipped"]


def test_every_benchmark_can_be_imported():
    scripts = [path.stem for path in bundled("benchmarks").glob("*.py")]
    scripts = set(scripts) - {"gpu_check_step", "stock_onmt"}  # The GPU check's test runs these.
    command = [sys.executable, "-c", f"import {', '.join(scripts)}"]
    subprocess.run(command, cwd=bundled("benchmarks"), check=True)
