"""One line in the table of metrics reaches the scores, the comparison and the report."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sacrebleu import CHRF

from nmtflow.evaluate.metrics import METRICS, Metric
from nmtflow.report.scores import verdict
from nmtflow.runtime.files import read_json, read_lines


@pytest.fixture
def third_metric(marked_up, monkeypatch):
    """`marked_up` comes first, so that the project which other tests share has two metrics."""
    monkeypatch.setitem(METRICS, "chrfpp", Metric("chrF++", lambda language: CHRF(word_order=2)))


def test_a_third_metric_appears_everywhere(marked_up, third_metric, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(marked_up.folder, tmp_path / "copy", symlinks=True))
    Path("results/comparison.json").unlink()
    config = marked_up.config | {"experiments": {"baseline": {}, "good": {"train": {"seed": 2}}}}
    page = marked_up.evaluate(config).read_text()

    scores = read_json(Path("results/models/good/scores.json"))["test"]
    hypotheses, references = (
        list(read_lines(Path("results", name)))
        for name in ("models/good/test.hyp", "data/split/test.en")
    )
    expected = CHRF(word_order=2).corpus_score(hypotheses, [references]).score
    assert scores["chrfpp"] == pytest.approx(expected, abs=1e-4)
    assert f", chrF++ {expected:.1f} ± {scores['chrfpp_ci']:.1f}" in capsys.readouterr().err

    test = read_json(Path("results/comparison.json"))["experiments"]["good"]["sets"]["test"]
    assert test["chrfpp_difference"] > 0 and test["chrfpp_p"] < 0.05

    assert f"BLEU</b>, {scores['chrf']:.1f}&nbsp;chrF and {expected:.1f}&nbsp;chrF++\n" in page
    assert '<th class="number">chrF++</th>' in page
    assert f"chrF++ <code>{scores['chrfpp_signature']}</code>" in page


@pytest.mark.parametrize(
    ("p_values", "words"),
    [((0.01, 0.01, 0.01), "Better"), ((0.3, 0.01, 0.01), "Better by chrF and chrF++ only")],
)
def test_a_verdict_counts_the_third_metric(third_metric, p_values, words):
    test = {f"{name}_p": p for name, p in zip(METRICS, p_values, strict=True)}
    assert verdict(test | {f"{name}_difference": 1 for name in METRICS}).words == words


def test_reading_the_table_imports_no_heavy_library():
    code = "import sys, nmtflow.evaluate.metrics; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "sacrebleu"} & set(loaded)
