"""The tables of `nmtflow scores`, in which a system's name holds what each format misreads."""

import csv
import io
import json
import math

import pytest
from markdown_it import MarkdownIt
from markupsafe import escape

from nmtflow.evaluate.report import escaping, scores


@pytest.fixture
def printed(marked_up):
    return lambda style: scores.written(marked_up.directions, marked_up.config["metrics"], style)


def test_the_csv_has_the_mean_and_deviation_of_the_seeds_and_no_formula(printed, marked_up):
    rows = {
        (r["name"], r["set"], r["metric"]): r for r in csv.DictReader(io.StringIO(printed("csv")))
    }
    folders = marked_up.results.glob("models/grid-merges8000-*")
    runs = [json.loads((each / "scores.json").read_text())["test"]["chrf"] for each in folders]
    mean = sum(runs) / 3
    row = rows["grid-merges8000", "test", "chrf"]
    assert (float(row["score"]), float(row["sd"]), row["runs"], row["against"]) == (
        round(mean, 4),
        round(math.sqrt(sum((each - mean) ** 2 for each in runs) / 2), 4),
        "3",
        "baseline",
    )
    assert float(row["p"]) > 0.05 > float(rows["good", "test", "chrf"]["p"])
    assert [rows["baseline", "dev", "bleu"][key] for key in ("sd", "runs", "p")] == ["", "1", ""]
    assert [key for key in rows if marked_up.outside in key[0]] == [
        (f"'{marked_up.outside}", "test", metric) for metric in marked_up.config["metrics"]
    ]


def test_a_name_stays_text_in_markdown(printed, marked_up):
    html = MarkdownIt("js-default", {"html": True}).render(printed("markdown"))
    assert f">{escape(marked_up.outside)}</td>" in html
    assert "<code>nrefs:1|bs:1000|" in html and "<em>" not in html


def test_the_text_says_which_system_is_best_and_which_is_the_same(printed):
    assert "same has the same output as baseline.\ngood is best on dev.\n" in printed("text")


def test_a_name_stays_text_in_latex(printed):
    assert (
        r"=R\&D\_1 100\% \textless{}img src=z.png\textgreater{} \textbar{} {[}a{]}{*} & 1 &"
        in printed("latex")
    )
    assert escaping.latex(r"a--b-c \x{$#~^}") == (
        r"a{-}-b-c \textbackslash{}x\{\$\#\textasciitilde{}\textasciicircum{}\}"
    )
