import re
from pathlib import Path

import pytest

from nmtflow.runtime.locations import bundled

IMPORTER = """
import nmtflow

SETTINGS = {"source": "et", "target": "en", "corpora": ["demo/corpus"], "dev": 20, "test": 20}

module one:
    snakefile: nmtflow.snakefile()
    config: SETTINGS | config
    prefix: "first"

module two:
    snakefile: nmtflow.snakefile()
    config: SETTINGS | {"dev": 30, "corpora": ["demo"], "cluster": {"trainer_python": "/none"}}
    prefix: "second"

use rule * from one as one_*
use rule * from two as two_*
use rule split from two as two_split with:
    threads: 1

onstart:
    print("the importer starts")

rule count:
    default_target: True
    input: expand("{folder}/results/data/split/dev.en", folder=["first", "second"])
    output: "counts"
    shell: "wc -l {input} >{output}"
"""


@pytest.fixture
def importer(project):
    project.shorten()
    (project.folder / "Snakefile").write_text(IMPORTER)
    (project.folder / "config.yaml").write_text("the importer's own: [")
    return project


@pytest.mark.slow
def test_two_modules_run_side_by_side_with_their_hooks(importer):
    (importer.folder / "demo/notes.md").write_text("Not a corpus.")
    output = importer.run("--cores", "1")
    assert (importer.folder / "counts").read_text().split()[:4:2] == ["20", "30"]
    assert output.count("passed over notes.md") == output.count("the importer starts") == 1
    assert (importer.folder / "first/results/usage/split.json").exists()
    assert not importer.results.exists()


@pytest.mark.slow
def test_an_importers_own_log_and_params_count(importer):
    overrides = 'threads: 1\n    log: "mine{variant}.log"\n    params: seed=7'
    (importer.folder / "Snakefile").write_text(IMPORTER.replace("threads: 1", overrides))
    target = "second/results/data/stats.json"
    importer.run(target, "--cores", "1")
    assert "dev: 30 pairs" in (importer.folder / "mine.log").read_text()
    assert importer.would_run(target) == set()
    (importer.folder / "Snakefile").write_text(IMPORTER)
    assert importer.would_run(target) == {"two_split"}


def test_a_renamed_training_still_gets_its_trainer_checked_first(importer):
    assert "/none cannot train" in importer.fails("--cores", "1", "two_all")
    assert not (importer.folder / "second/results/data").exists()


def test_a_mistake_names_the_module(importer):
    assert "`config:` of the module one is not valid" in importer.fails("-n", "--config", "sede=1")


def test_the_manuals_example_plans_every_step_under_its_prefix(project):
    [example] = re.findall(r"(?s)```python\n(.*?)```", Path(bundled("docs/results.md")).read_text())
    (project.folder / "Snakefile").write_text(example)
    (project.folder / "demo").rename(project.folder / "corpus")
    output = project.run("--profile", "slurm", "-n")
    assert {"mt_train", "mt_report"} <= set(re.findall(r"^rule (\w+):", output, re.M))
    assert "et-en/results/report.html" in output and " results/" not in output
