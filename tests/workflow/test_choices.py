"""What the user has not set is recorded, and holds through an upgrade until `nmtflow refresh`."""

import json
import re

from projects import Project

from nmtflow.config.search import Search

UPGRADE = """
import dataclasses
from nmtflow.config import schema
from nmtflow.plan import recipes

schema.Filter.model_fields["max_tokens"].default = 80
schema.Filter.model_rebuild(force=True)
schema.Config.model_fields["filter"].default = schema.Filter()
schema.Config.model_rebuild(force=True)
row = recipes._ON_CPU[15_000]
recipes._ON_CPU[15_000] = dataclasses.replace(row, options=row.options | {"r_drop": 3})
"""


def upgrade(project, lines=UPGRADE):
    snakefile = project.folder / "Snakefile"
    snakefile.write_text(lines + snakefile.read_text())


def recorded(project, run="baseline"):
    return json.loads((project.results / "choices.json").read_text())["runs"][run]["stages"]


def test_new_defaults_leave_a_finished_project_alone_and_a_new_one_follows(
    project, trainer, tmp_path
):
    project.shorten()
    project.configure(train={"preset": None, "steps": 3, "options": {"hidden_size": 16}})
    new = project.copy_to(tmp_path / "new")
    assert "nmtflow refresh" not in project.run("--cores", "1")
    for each in (project, new):
        upgrade(each)

    assert project.would_run() == set()
    [line] = (line for line in project.run("nmtflow", "plan").splitlines() if "refresh" in line)
    assert "`filter.max_tokens`" in line and "`train.options`" in line

    assert "nmtflow refresh" not in new.run(
        "results/training/baseline/trained.json", "--cores", "1"
    )
    for each, values in {project: (100, 2), new: (80, 3)}.items():
        stages = recorded(each)
        options = (each.results / "training/baseline/onmt.yaml").read_text()
        assert stages["filter"]["settings"]["filter.max_tokens"] == values[0]
        assert f"r_drop: {values[1]}" in options

    said = project.run("nmtflow", "refresh")
    assert "filter" in said and "train-baseline" in said and "concatenate" not in said
    assert project.would_run() >= {"filter", "train"}


def test_a_dry_run_records_nothing_and_a_run_only_what_it_starts(project):
    project.run("nmtflow", "plan")
    assert "Nothing has run" in project.run("nmtflow", "refresh")
    assert not project.results.exists()
    project.run("results/data/stats.json", "--cores", "1")
    assert list(recorded(project)) == ["concatenate", "split"]
    assert "no experiment `basline`" in project.fails("nmtflow", "refresh", "basline")


def test_three_lines_of_config_need_no_gpu_and_no_environment_for_one(tmp_path):
    project = Project.demo(tmp_path)
    (project.folder / "config.yaml").write_text("source: et\ntarget: en\ncorpora: [demo/corpus]\n")
    commands = project.run("-n", "--printshellcmds", "--config", "cluster={trainer_env: auto}")
    assert "--gpus 0" in commands
    assert "trainer-current" in commands and "-gpus-" not in commands
    stored = re.search(r"files:translate .*--stored (\S+)", commands)[1]
    words = json.loads((project.folder / stored).read_text())["words"]
    search = json.loads(words[words.index("--search") + 1])
    assert Search(*search).split_sentences
