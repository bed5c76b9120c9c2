# From subwords to a model folder.


rule train:
    """Train with OpenNMT-py. Checkpoints are not outputs, since Snakemake deletes those."""
    input:
        data=AT_TRAIN(lambda e: f"{e.bpe}/onmt.yaml"),
        vocab=AT_TRAIN(lambda e: f"{e.bpe}/vocab"),
        text=AT_TRAIN(lambda e: e.sides(f"{e.bpe}/train") + e.sides(f"{e.bpe}/dev")),
    output:
        trained=f"{TRAINING}/trained.json",
    log:
        f"{LOGS}/train-{{model}}.log",
    conda:
        "../envs/trainer.conda.yaml"
    threads: NEEDS["train"].threads
    resources:
        **NEEDS["train"].resources,
        gpu_trainings=AT_TRAIN(lambda e: int(e.config.train.on_gpu)),
    params:
        step=NEEDS["train"].command(in_allocation(TRAINER_STEP)),
        lineage=AT_TRAIN.lineage,
        device=unrecorded(AT_TRAIN(lambda e: e.config.train.device)),
        settings=unrecorded(AT_TRAIN(lambda e: e.training_json)),
        backwards=AT_TRAIN(lambda e: int(e.backwards)),
    shell:
        "{params.step} trainer.train:train --log {log:q} --data {input.data:q}"
        " --settings {params.settings:q} --gpus {resources.gpu} --nodes {resources.nodes}"
        " --device {params.device} --backwards {params.backwards} --threads {threads}"
        " --trained {output.trained:q}"


rule learn_spacing:
    """Learn how the target language spaces and capitalises its words, for the way back."""
    input:
        text=f"{DATA}/split/train.{{lang}}",
    output:
        restorer=f"{WORK}/restore.{{lang}}.json",
    log:
        f"{LOGS}/learn_spacing{{variant}}-{{lang}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["learn_spacing"].threads
    resources:
        **NEEDS["learn_spacing"].resources,
    params:
        step=NEEDS["learn_spacing"].command(STEP),
        lineage=AT_SPLIT.lineage,
    shell:
        "{params.step} text.restore:learn --log {log:q} --text {input.text:q}"
        " --language {wildcards.lang:q} --out {output.restorer:q}"


rule export:
    """Convert the best weights or their average, and add what translating raw text needs."""
    input:
        trained=AT_TRAIN(lambda e: f"{e.training}/trained.json"),
        dev=AT_TRAIN(lambda e: e.sides(f"{e.bpe}/dev")),
        truecaser=AT_TRAIN(lambda e: f"{e.text}/truecased/model.{e.config.source}"),
        codes=AT_TRAIN(lambda e: f"{e.bpe}/codes"),
        restorer=AT_TRAIN(lambda e: f"{e.text}/work/restore.{e.config.target}.json"),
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
        step=NEEDS["export"].command(TRAINER_STEP),
        lineage=AT_TRAIN.lineage,
        source=AT_TRAIN(lambda e: e.config.source),
        target=AT_TRAIN(lambda e: e.config.target),
    shell:
        "{params.step} trainer.export:export --log {log:q} --trained {input.trained:q}"
        " --tokenizer moses-bpe --tokenizer-files {input.truecaser:q} {input.codes:q} {input.restorer:q}"
        " --source {params.source:q} --target {params.target:q} --threads {threads}"
        " --manifest {output.manifest:q}"
