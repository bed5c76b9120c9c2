# The tokenizer `moses-bpe`, from the split text to filtered, truecased words.

SHARDS = lambda e, lang: [f"{e.data(SPLIT).token_ids}/{n}.{lang}" for n in shard_names(e.workload)]
PART = lambda e, job: dict(part=job.part)
TRUECASED = lambda e: e.sides(e.data(SPLIT).truecased_ids)


rule tokenize:
    """Split off punctuation as Moses does, and number the tokens."""
    input:
        train=multiext(f"{DATA.split}/train", *SIDES),
        dev=multiext(f"{DATA.split}/dev", *SIDES),
        test=multiext(f"{DATA.split}/test", *SIDES),
    output:
        outputs=multiext(f"{DATA.token_ids}/{{shard}}", *SIDES),
    log:
        steps.tokenize.log,
    conda:
        steps.tokenize.conda
    threads: steps.tokenize.threads
    resources:
        **steps.tokenize.resources,
    params:
        **steps.tokenize.call(lambda e, job: dict(languages=[*e.languages], **SHARD(job))),
    shell:
        "{params.step} --log {log:q}"


rule train_truecaser:
    """Count how each word is written inside the sentences of train."""
    input:
        source=steps.train_truecaser.follows(lambda e: SHARDS(e, e.languages.source)),
        target=steps.train_truecaser.follows(lambda e: SHARDS(e, e.languages.target)),
    output:
        models=multiext(DATA.truecaser, *SIDES),
    log:
        steps.train_truecaser.log,
    conda:
        steps.train_truecaser.conda
    threads: steps.train_truecaser.threads
    resources:
        **steps.train_truecaser.resources,
    params:
        **steps.train_truecaser.call(),
    shell:
        "{params.step} --log {log:q}"


rule truecase:
    """Give the first word of each sentence its usual case."""
    input:
        source=steps.truecase.follows(lambda e: SHARDS(e, e.languages.source)),
        target=steps.truecase.follows(lambda e: SHARDS(e, e.languages.target)),
        models=rules.train_truecaser.output.models,
    output:
        outputs=multiext(DATA.truecased_ids, *SIDES),
    log:
        steps.truecase.log,
    conda:
        steps.truecase.conda
    threads: steps.truecase.threads
    resources:
        **steps.truecase.resources,
    params:
        **steps.truecase.call(),
    shell:
        "{params.step} --log {log:q}"


rule filter:
    """Mark the pairs of train and dev that are too long, too short or too uneven."""
    input:
        texts=steps.filter.follows(TRUECASED),
    output:
        keep=DATA.keep,
        stats=DATA.filter_stats,
    log:
        steps.filter.log,
    conda:
        steps.filter.conda
    threads: steps.filter.threads
    resources:
        **steps.filter.resources,
    params:
        **steps.filter.call(lambda e, job: dict(e.config.filter, split_stats=e.data(SPLIT).stats)),
    shell:
        "{params.step} --log {log:q}"


rule learn_spacing:
    """Learn how a language spaces and capitalises its words, for detokenizing translations."""
    input:
        text=f"{DATA.split}/train.{{lang}}",
    output:
        out=DATA.spacing_model("{lang}"),
    log:
        steps.learn_spacing.log,
    conda:
        steps.learn_spacing.conda
    threads: steps.learn_spacing.threads
    resources:
        **steps.learn_spacing.resources,
    params:
        **steps.learn_spacing.call(lambda e, job: dict(language=job.lang)),
    shell:
        "{params.step} --log {log:q}"


rule tokenized_text:
    """Write tokenized text, when it is asked for as a target."""
    input:
        shards=lambda w: SHARDS(steps.tokenized_text.experiment(w), w.lang),
        keep=[],
    output:
        output=f"{DATA.tokenized}/{{part,train|dev|test}}.{{lang}}",
    log:
        steps.tokenized_text.log,
    conda:
        steps.tokenized_text.conda
    threads: steps.tokenized_text.threads
    resources:
        **steps.tokenized_text.resources,
    params:
        **steps.tokenized_text.call(PART),
    shell:
        "{params.step} --log {log:q}"


use rule tokenized_text as truecased_text with:
    input:
        shards=f"{DATA.truecased_ids}.{{lang}}",
        keep=[],
    output:
        output=f"{DATA.truecased}/{{part,train|dev|test}}.{{lang}}",
    log:
        steps.truecased_text.log,
    threads: steps.truecased_text.threads
    resources:
        **steps.truecased_text.resources,
    params:
        **steps.truecased_text.call(PART),


use rule tokenized_text as filtered_text with:
    input:
        shards=lambda w: f"{steps.filtered_text.experiment(w).data(SPLIT).truecased_ids}.{w.lang}",
        keep=rules.filter.output.keep,
    output:
        output=f"{DATA.filtered}/{{part,train|dev}}.{{lang}}",
    log:
        steps.filtered_text.log,
    threads: steps.filtered_text.threads
    resources:
        **steps.filtered_text.resources,
    params:
        **steps.filtered_text.call(PART),
