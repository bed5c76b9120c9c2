"""Text that breaks such pipelines, from the raw files through training to the report."""

import json

import pytest
from projects import BRIEF_TRAINING, Project

from nmtflow.runtime.files import read_lines

pytestmark = pytest.mark.usefixtures("quick_trainer")

TRAINING = ["menu\uffe8home", "a <s> b <unk> c <blank> </s>", "no\u00a0break", "x" * 20_000]
TEST = [
    ("Tere.", "Hi."),
    ("", "An empty source."),
    ("   ", ""),
    ("Head aega.", ""),
    ("menu\uffe8home <s> <unk>", "menu\uffe8home"),
    ("Ta näeb 猫 ja ☃.", "<script>alert(1)</script>"),
    ("y" * 20_000, "A long word."),
    ("Tom's [A&B] <i> x|y", "Tom's [A&B] <i> x|y"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, trainer):
    project = Project.demo(tmp_path_factory.mktemp("hard"))
    project.shorten()
    for side, language in enumerate(("et", "en")):
        dirty = "".join(f"{line} {language} {n}\n" for line in TRAINING for n in range(20))
        (project.folder / f"my news; $(touch ran).{language}").write_text(dirty)
        (project.folder / f"own.{language}").write_text("".join(f"{p[side]}\n" for p in TEST))
    project.configure(
        corpora=["demo/corpus", {"path": "my news; $(touch ran)", "trust": True}],
        test="own",
        dev=20,
        extra_tests={"again": "own"},
        train=BRIEF_TRAINING,
        output="out put/$HOME",
    )
    project.variables = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    project.forked = False
    project.run("--cores", "1")
    project.results = project.folder / "out put/$HOME"
    project.model = project.results / "models/baseline"
    return project


def test_each_line_has_its_line_and_empty_ones_stay_empty(run):
    lines = list(read_lines(run.model / "test.hyp"))
    assert [bool(line) for line in lines] == [bool(source.strip()) for source, _ in TEST]


def test_no_special_token_reaches_a_translation(run):
    """One that the source has as text looks like markup, and is copied as that is."""
    for name in ("dev", "test"):
        sources = read_lines(run.results / f"data/split/{name}.et")
        for source, line in zip(sources, read_lines(run.model / f"{name}.hyp"), strict=True):
            for word in ("<unk>", "<s>", "<blank>", "@@", "unlikely"):
                assert line.count(word) <= source.count(word), line


def test_every_set_is_scored(run):
    lines = {name: scores["lines"] for name, scores in run.scores().items()}
    assert lines == {"dev": 20, "test": len(TEST), "again": len(TEST)}


def test_users_text_stays_text(run):
    page = (run.results / "report.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert "<script>" not in page
    assert not list(run.folder.rglob("ran"))


@pytest.mark.slow
def test_more_files_than_a_command_can_name_and_any_signs_in_their_names(project):
    names = ["<b>", "{x}", *(f"{number:0>100}" for number in range(1000))]
    (project.folder / "texts").mkdir()
    for number, name in enumerate(names):
        for language in ("et", "en"):
            (project.folder / f"texts/{name}.{language}").write_text(f"{language} {number} .\n")
    project.configure(corpora=["texts"])
    project.run("results/data/stats.json", "--cores", "1")
    stats = json.loads((project.results / "data/stats.json").read_text())
    assert sorted(stats["corpora"]) == sorted(names)


def test_an_output_that_snakemake_would_misread_is_refused(project):
    project.configure(output="<b>")
    assert "output: cannot start with" in project.fails("-n")
