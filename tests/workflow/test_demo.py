"""The whole path, locally, in a folder with an awkward name."""

import re
import subprocess

import pytest
from projects import BIN

from nmtflow.runtime.files import read_lines


def test_the_demo_learns_and_the_sacrebleu_command_agrees(finished_demo):
    reference = finished_demo.results / "data/split/test.en"
    hypothesis = finished_demo.model / "test.hyp"
    scores = finished_demo.scores()["test"]
    for metric in ("bleu", "chrf"):
        printed = subprocess.check_output(
            [BIN / "sacrebleu", reference, "-i", hypothesis, "-m", metric, "-b", "-w", "4"]
        )
        assert float(printed) == scores[metric]
    assert scores["bleu"] > 20
    assert "case:mixed" in scores["bleu_signature"]


def test_translations_read_as_people_write(finished_demo):
    lines = list(read_lines(finished_demo.model / "test.hyp"))
    assert len(lines) == 200
    assert not [line for line in lines if re.search(r"@@|&\w+;|<unk>| [.,?!]|^[a-z]", line)]


def test_the_report_shows_the_scores(finished_demo):
    page = (finished_demo.results / "report.html").read_text()
    assert f">{finished_demo.scores()['test']['bleu']:.1f}<" in page


def test_the_project_holds_no_copy_of_the_workflow_and_no_draft(finished_demo):
    files = [path for path in finished_demo.folder.rglob("*") if ".snakemake" not in path.parts]
    assert not [path for path in files if path.suffix in (".smk", ".py", ".partial")]


def test_another_configfile_inherits_nothing(project):
    (project.folder / "other.yaml").write_text("{source: et, target: en, corpora: [demo/corpus]}")
    assert "bpe-500" in project.run("-n")
    assert "bpe-500" not in project.run("-n", "--configfile", "other.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{source: et, target: en, corpora: [demo], trian: {}}", "Did you mean `train`?"),
        ("{source: et, target: en, corpora: [dmeo]}", "dmeo"),
        ("source: et\ntarget: en\n corpora: [demo]", "line 3"),
        ("source: et\ntarget: en\ncorpora: [demo]\nsource: fi", "`source` stands twice"),
        ("- et", "keys and values"),
        ("", "keys and values"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(project, text, words):
    (project.folder / "config.yaml").write_text(text)
    assert words in project.fails("--cores", "1")
    assert not project.results.exists()


def test_odd_values_give_no_traceback(project):
    project.configure(output="~nobody9/x", train={"options": {"hidden_size": float("inf")}})
    assert "train" in project.would_run()


def test_what_a_folder_holds_besides_corpora_is_named(project):
    for name in ("README", "extra_et.txt"):
        (project.folder / "demo" / name).write_text("A line.\n")
    project.configure(corpora=["demo"])
    output = project.run("results/data/work/corpus/contents.json", "--cores", "1")
    assert "warning: demo: passed over extra_et.txt." in output


def test_snakemakes_conda_flag_is_refused(project):
    assert "Leave out --sdm conda" in project.fails("-n", "--sdm", "conda")


def test_without_slurm_the_profile_says_so(project):
    project.variables["PATH"] = f"{BIN}:{project.folder}"
    (project.folder / "bash").symlink_to("/bin/bash")
    assert "snakemake --cores all" in project.fails("data", "--profile", "slurm")
