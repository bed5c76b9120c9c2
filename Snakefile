from nmtflow.workflow import hooks, importing
from nmtflow.project.project import open_project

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
    hooks.repeat_errors(workflow, project)


importing.keep_hooks(workflow, project)


rule all:
    default_target: True
    input:
        project.data_files,
        expand(rules.export.output, model=project.experiments),
        expand(rules.translate.output, model=project.experiments),
        expand(rules.score.output, model=project.experiments),
        rules.report.output,


rule data:
    input:
        project.data_files,
