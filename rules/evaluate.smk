# From a model folder to scores and the report.

FIRST = next(iter(project.experiments.values()))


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


rule report:
    """Write one page that says how the run went."""
    input:
        scores=f"{FIRST.model}/scores.json",
        stats=f"{FIRST.text}/stats.json",
        filtered=f"{FIRST.filtered}/filtered/stats.json",
        source=f"{SCORED_ON}/test.{FIRST.config.source}",
        reference=f"{SCORED_ON}/test.{FIRST.config.target}",
        hypothesis=f"{FIRST.model}/test.hyp",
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
        lineage=[e.lineage["translate"] for e in project.experiments.values()],
        settings=lambda _: project.settings_yaml,
    shell:
        "{params.step} report.page:report --log {log:q} --scores {input.scores:q} --stats {input.stats:q}"
        " --filtered {input.filtered:q} --source {input.source:q} --reference {input.reference:q}"
        " --hypothesis {input.hypothesis:q} --settings {params.settings:q} --page {output.page:q}"
