# From subwords to a model folder.


rule train:
    """Train with OpenNMT-py. Checkpoints are not outputs, since Snakemake deletes those."""
    input:
        data=f"{BPE}/onmt.yaml",
        vocab=f"{BPE}/vocab",
        text=expand(f"{BPE}/{{part}}.{{lang}}", part=["train", "dev"], lang=[SRC, TGT]),
    output:
        trained=f"{TRAINING}/trained.json",
    log:
        f"{LOGS}/train-{{model}}.log",
    conda:
        "../envs/trainer.conda.yaml"
    threads: NEEDS["train"].threads
    resources:
        **NEEDS["train"].resources,
    params:
        step=TRAINER_STEP,
        lineage=LINEAGE["train"],
        device=unrecorded(cfg.train.device),
        settings=unrecorded(project.training_json),
    shell:
        "{params.step} trainer.train:train --log {log:q} --data {input.data:q}"
        " --settings {params.settings:q} --gpus {resources.gpu} --device {params.device}"
        " --threads {threads} --trained {output.trained:q}"


rule learn_spacing:
    """Learn how the target language spaces and capitalises its words, for the way back."""
    input:
        text=f"{DATA}/split/train.{TGT}",
    output:
        restorer=f"{WORK}/restore.{TGT}.json",
    log:
        f"{LOGS}/learn_spacing.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["learn_spacing"].threads
    resources:
        **NEEDS["learn_spacing"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
        language=TGT,
    shell:
        "{params.step} text.restore:learn --log {log:q} --text {input.text:q}"
        " --language {params.language:q} --out {output.restorer:q}"


rule export:
    """Average the last checkpoints, convert them, and add what translating raw text needs."""
    input:
        trained=rules.train.output.trained,
        truecaser=f"{DATA}/truecased/model.{SRC}",
        codes=f"{BPE}/codes",
        restorer=rules.learn_spacing.output.restorer,
    output:
        [f"{MODEL}/{name}" for name in layout.FILES if name != layout.MANIFEST],
        manifest=f"{MODEL}/{layout.MANIFEST}",
    log:
        f"{LOGS}/export-{{model}}.log",
    conda:
        "../envs/trainer.conda.yaml"
    threads: NEEDS["export"].threads
    resources:
        **NEEDS["export"].resources,
    params:
        step=TRAINER_STEP,
        lineage=LINEAGE["train"],
        source=SRC,
        target=TGT,
    shell:
        "{params.step} trainer.export:export --log {log:q} --trained {input.trained:q}"
        " --truecaser {input.truecaser:q} --codes {input.codes:q} --restorer {input.restorer:q}"
        " --source {params.source:q} --target {params.target:q} --threads {threads}"
        " --manifest {output.manifest:q}"
