from nmtflow.workflow import hooks
from nmtflow.workflow.project import open_project

# Reads and checks config.yaml, or the file given with --configfile.
project = open_project(workflow)


include: "rules/common.smk"
include: "rules/corpus.smk"
include: "rules/text.smk"
include: "rules/subword.smk"
include: "rules/model.smk"
include: "rules/evaluate.smk"


onstart:
    hooks.start(workflow, project)


onerror:
    hooks.repeat_errors(workflow)


rule all:
    default_target: True
    input:
        DATA_FILES,
        [f"{BASELINE}/{name}" for name in (*layout.FILES, "scores.json")],
        [f"{BASELINE}/{name}.hyp" for name in HELD_OUT],
        rules.report.output,


rule data:
    input:
        DATA_FILES,
