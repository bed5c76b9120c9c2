import random
import re
from pathlib import Path

import pytest

from nmtflow.data.block import DropReason
from nmtflow.data.clean.filters import numbers_kept
from nmtflow.data.corpora import content_digest
from nmtflow.evaluate.report import corpora, curves, resources
from nmtflow.evaluate.report.escaping import Language
from nmtflow.evaluate.report.recipe import Portable
from nmtflow.evaluate.report.run import CorpusFile, ReportedModel
from nmtflow.evaluate.report.scores import directions, verdict
from nmtflow.model.layout import ScoredSet
from nmtflow.plan import reporting
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.runtime.files import write_json
from nmtflow.runtime.locations import bundled


@pytest.mark.parametrize(
    ("bleu", "chrf", "words"),
    [
        ((1, 0.01), (1, 0.01), "Better"),
        ((-1, 0.01), (1, 0.2), "Worse by BLEU only"),
        ((0, 0.001), (1, 0.01), "Better by chrF only"),
        ((1, 0.01), (-1, 0.01), "BLEU and chrF disagree"),
        ((1, 0.05), (1, 0.3), "Could be chance"),
        ((0, 0.001), (0, 0.001), "The same scores"),
    ],
)
def test_a_verdict(bleu, chrf, words):
    keys = ["bleu_difference", "bleu_p", "chrf_difference", "chrf_p"]
    assert verdict(dict(zip(keys, bleu + chrf, strict=True)), ["bleu", "chrf"]).words == words


def test_a_lower_ter_is_better():
    test = {"bleu_difference": 1, "bleu_p": 0.3, "ter_difference": -1, "ter_p": 0.01}
    assert verdict(test, ["bleu", "ter"]).words == "Better by TER only"


def test_the_best_system_and_its_best_seed_are_chosen_on_dev():
    sets = [ScoredSet(name, "et", "en", "") for name in ("dev", "test")]

    def run(name, system, dev, test):
        model = ReportedModel.model_construct(
            name=name, system=system, source="et", target="en", sets=sets
        )
        vars(model)["stored"] = {"dev": {"ter": dev}, "test": {"ter": test}}
        return model

    runs = [run("a", "", 50, 10), run("b1", "b", 45, 20), run("b2", "b", 44, 90)]
    [direction] = directions(runs, {}, ["ter"])
    assert [each.chosen.name for each in direction.ranked] == ["b2", "a"]


def test_numbers_count_as_kept_however_they_are_written():
    assert numbers_kept("1 200,5 eurot 3. mail 2019", "EUR 1,200.50 on 4 May 2019") == (2, 3)


def test_a_portable_config_names_no_folder_outside_the_project(tmp_path, monkeypatch):
    (home := tmp_path / "home/a lice").joinpath("project").mkdir(parents=True)
    monkeypatch.chdir(home / "project")
    monkeypatch.setenv("HOME", str(home))
    paths = Portable()
    config = {
        "corpora": [
            f"{home}/project/raw",
            "~/news",
            "/corpora/news",
            "../c/*/x.tsv",
            "https://a.ee/b",
        ],
        "clean": {"command": f"{home}/keep.py"},
        "train": {"from": "hf:a/b", "prefix": "/x/y"},
    }
    assert paths.config(config, {"from hf:a/b": "hf:a/b@1", "with hf:a/b": "x"}) == {
        "corpora": ["raw", "news", "other-2/news", "*/x.tsv", "https://a.ee/b"],
        "clean": {"command": "keep.py"},
        "train": {"from": "hf:a/b@1", "prefix": "/x/y"},
    }
    monkeypatch.setenv("LOGNAME", "bob")
    assert paths.path(f"{tmp_path}/bob") == "home"
    files = [home / "news.et", Path("/corpora/news/a.et"), Path("../c/d/x.tsv")]
    assert list(map(paths.file, files)) == ["news.et", "other-2/news/a.et", "d/x.tsv"]


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("est", "Tere", ("et", "Estonian", "ltr")),
        ("he", "OK שלום", ("he", "Hebrew", "rtl")),
        ("pt_BR", "Olá", ("pt-BR", "Portuguese (pt_BR)", "ltr")),
        ("zh", "你好", ("zh", "Chinese", "ltr")),
        ("mine", "سلام", ("mine", "mine", "rtl")),
    ],
)
def test_a_language(code, text, expected):
    assert Language.of(code, [text]) == Language(*expected)


def test_any_curve_stays_inside_its_chart():
    chance = random.Random(1)
    for _ in range(100):
        size, stride = 10 ** chance.uniform(-7, 4), 10 ** chance.randrange(5)
        spread = chance.choice([0, 1e-5, 0.1, 1])
        values = [size * (1 - spread * chance.random()) for _ in range(chance.choice([1, 2, 9]))]
        values = chance.choice([values, [0] * len(values)])
        svg = curves._svg("", [(0, [(stride * n, value) for n, value in enumerate(values, 1)])])
        path = re.search(r' d="([^"]+)"', svg)[1]
        numbers = [float(word) for word in path.split() if word not in "ML"]
        assert all(0 <= x <= curves._WIDTH for x in numbers[::2])
        assert all(0 <= y <= curves._HEIGHT for y in numbers[1::2])


def test_a_long_curve_is_thinned_but_keeps_its_end_and_skips_unknowns():
    records = [{"step": n, "loss": 1 / n} for n in range(1, 5000)]
    points = curves._points([*records, {"loss": None}, {"step": 1, "loss": float("nan")}], "loss")
    assert 100 < len(points) <= 150
    assert points == sorted(points) and points[-1][0] == 4999


def test_a_file_that_has_changed_gets_no_checksum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = []
    for path in map(Path, ["kept", "changed", "gone"]):
        path.write_text("Text.\n")
        files.append(CorpusFile(path=path, content=content_digest(path)))
    Path("changed").write_text("More.\n")
    Path("gone").unlink()
    assert list(corpora.checksums(files)) == [Path("kept")]


def test_every_reason_has_words():
    reasons = {reason.name.lower() for reason in DropReason} - {"none", "held_out"}
    assert reasons <= set(corpora.REASONS)


def test_jobs_of_an_earlier_config_are_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"source": "et", "target": "en", "corpora": str(bundled("demo/corpus"))}
    config |= {"bpe": {"merges": 500}, "experiments": {"a-1": {"clean": {"drop_copies": False}}}}
    variant = Project(config, "").experiments["a-1"].variants[SPLIT]
    current = ["split", f"split{variant}", "tokenize-1-of-1", "learn_bpe-500", "train-a-1"]
    earlier = ["split-ffffffff", "learn_bpe-600", "train-a", "compare", "report"]
    for name in current + earlier:
        record = dict.fromkeys(["peak_mb", "seconds", "cpu_seconds", "started", "format"], 1)
        record |= {"status": 0, "rehearsal": False, "basis": None, "rule": name.split("-")[0]}
        asked = {"threads": 1, "mem_mb": 4, "minutes": 1}
        write_json(tmp_path / f"{name}.json", record | {"asked": asked})
    jobs = resources.jobs(tmp_path, reporting.jobs(Project(config, "")))
    assert {job.name for job in jobs} == set(current)
    assert resources.memory_share(jobs) == 0.25


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python keep.py --api-key SECRET", "python ..."),
        ("/usr/bin/curl -H 'Authorization: Bearer SECRET' localhost | cut -f1", "curl ..."),
        ("./keep\tSECRET", "keep ..."),
        ("K=SECRET python keep.py", "..."),
        ("K=1;keep SECRET", "..."),
        ("keep<<<SECRET", "..."),
        ("./keep.sh", "./keep.sh"),
    ],
)
def test_the_report_is_told_no_argument_and_no_secret_of_a_url(
    command, shown, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    url = "https://me:SECRET@example.org/news.tsv?token=SECRET"
    config = {
        **{"source": "et", "target": "en", "corpora": [url, {"path": url, "repeat": 2}]},
        **{"test": url.replace("news", "test"), "systems": {"other": {"test": url}}},
        "clean": {"command": command},
        "train": {"options": {"note": f"see {url}"}},
        "experiments": {"a": {}, "b": {"clean": {"command": "other SECRET"}, "corpora": [url]}},
    }
    project = Project(config, "config.yaml")
    top, models = reporting.top_level(project), reporting.models(project)
    names = [each.mixture.names for each in project.experiments.values()]
    told = [top, models, reporting.corpus_files(project), reporting.jobs(project), names]
    assert "SECRET" not in repr(told)
    assert (top["clean"]["command"], top["corpora"][0]) == (shown, "https://example.org/news.tsv")
    assert models[1].changes["clean"] == {"command": "other ..."}
