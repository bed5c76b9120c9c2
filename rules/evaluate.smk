# From a model folder to scores and the report.

import json

from nmtflow.project import reporting

EXPERIMENTS = project.experiments.values()
COMPARED = reporting.compared(project)


rule translate:
    """Translate dev, test and the extra tests from their raw text, on CPUs."""
    input:
        model=rules.export.output,
        manifest=rules.export.output.manifest,
        sources=AT_TRANSLATE(
            lambda e: [f"{SCORED_ON}/{name}.{e.config.source}" for name in HELD_OUT]
        ),
    output:
        hypotheses=[f"{MODEL}/{name}.hyp" for name in HELD_OUT],
        search=f"{MODEL}/{layout.SEARCH}",
    log:
        f"{LOGS}/translate-{{model}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["translate"].threads
    resources:
        **NEEDS["translate"].resources,
    params:
        step=NEEDS["translate"].command(STEP),
        lineage=AT_TRANSLATE.lineage,
        beam=AT_TRANSLATE(lambda e: e.config.translate.beam),
    shell:
        "{params.step} evaluate.translate:translate --log {log:q} --manifest {input.manifest:q}"
        " --sources {input.sources:q} --beam {params.beam} --threads {threads}"
        " --hypotheses {output.hypotheses:q}"


rule score:
    """Score the translations against their raw references."""
    input:
        hypotheses=rules.translate.output.hypotheses,
        references=AT_TRANSLATE(
            lambda e: [f"{SCORED_ON}/{name}.{e.config.target}" for name in HELD_OUT]
        ),
    output:
        scores=f"{MODEL}/scores.json",
    log:
        f"{LOGS}/score-{{model}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["score"].threads
    resources:
        **NEEDS["score"].resources,
    params:
        step=NEEDS["score"].command(STEP),
        lineage=AT_TRANSLATE.lineage,
        language=AT_TRANSLATE(lambda e: e.config.target),
    shell:
        "{params.step} evaluate.score:score --log {log:q} --hypotheses {input.hypotheses:q}"
        " --references {input.references:q} --language {params.language:q}"
        " --scores {output.scores:q}"


rule compare:
    """Test each experiment against the first of its direction, by a paired bootstrap."""
    input:
        hypotheses=expand(rules.translate.output.hypotheses, model=COMPARED),
        references=[f"{SCORED_ON}/{name}{side}" for name in HELD_OUT for side in SIDES],
    output:
        comparison=f"{project.output}/comparison.json",
    log:
        f"{LOGS}/compare.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["compare"].threads
    resources:
        **NEEDS["compare"].resources,
    params:
        step=NEEDS["compare"].command(STEP),
        lineage=[project.experiments[name].lineage["translate"] for name in COMPARED],
        targets=lambda _: json.dumps(COMPARED),
        sets=HELD_OUT,
        models=unrecorded(f"{project.output}/models"),
        split=unrecorded(SCORED_ON),
    shell:
        "{params.step} evaluate.compare:compare --log {log:q} --models {params.models:q}"
        " --targets {params.targets:q} --split {params.split:q} --sets {params.sets:q}"
        " --comparison {output.comparison:q}"


rule report:
    """Write one page that says how the run went."""
    input:
        scores=expand(rules.score.output, model=project.experiments),
        hypotheses=[f"{e.model}/test.hyp" for e in EXPERIMENTS],
        comparison=rules.compare.output if COMPARED else [],
        stats=[f"{e.text}/stats.json" for e in EXPERIMENTS],
        filtered=[f"{e.filtered}/filtered/stats.json" for e in EXPERIMENTS],
        test=[f"{SCORED_ON}/test{side}" for side in SIDES],
    output:
        page=f"{project.output}/report.html",
    log:
        f"{LOGS}/report.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["report"].threads
    resources:
        **NEEDS["report"].resources,
    params:
        step=NEEDS["report"].command(STEP),
        lineage=[e.lineage["translate"] for e in EXPERIMENTS],
        settings=lambda _: reporting.settings(project),
        models=lambda _: reporting.models(project),
        files=unrecorded(lambda _: reporting.corpus_files(project)),
        data_jobs=unrecorded(lambda _: reporting.data_jobs(project)),
        split=unrecorded(SCORED_ON),
        usage=unrecorded(f"{project.output}/usage"),
    shell:
        "{params.step} report.page:report --log {log:q} --settings {params.settings:q}"
        " --models {params.models:q} --files {params.files:q} --split {params.split:q}"
        " --comparison {input.comparison:q} --usage {params.usage:q}"
        " --data-jobs {params.data_jobs:q} --page {output.page:q}"
