from nmtflow.workflow import hooks, internals
from nmtflow.workflow.opening import open_project
from nmtflow.workflow.wiring import target_files

# Reads and checks config.yaml, or the file given with --configfile.
project = open_project(workflow)


include: "rules/common.smk"
include: "rules/synthesis.smk"
include: "rules/alignment.smk"
include: "rules/filtering.smk"
include: "rules/corpus.smk"
include: "rules/moses.smk"
include: "rules/bpe.smk"
include: "rules/sentencepiece.smk"
include: "rules/finetuning.smk"
include: "rules/model.smk"
include: "rules/evaluate.smk"
include: "rules/systems.smk"
include: "rules/comet.smk"
include: "rules/report.smk"


onstart:
    hooks.start(workflow, project)


onerror:
    hooks.repeat_errors(workflow, project)


internals.keep_hooks(workflow, project)
internals.before_deleting_output(workflow, lambda: hooks.before_deleting(workflow, project))


rule all:
    default_target: True
    input:
        target_files(project, rules, "data", "all"),


rule data:
    input:
        target_files(project, rules, "data"),
