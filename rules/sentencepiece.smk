# The tokenizer `sentencepiece`, from the split text to subwords.

from nmtflow.tokenizers import sentencepiece

PIECES = DATA.subwords("sentencepiece", "{vocab_size}")


rule learn_sentencepiece:
    """Learn one vocabulary from the filtered train of all languages."""
    input:
        train=steps.learn_sentencepiece.follows(OF_EACH_PAIR(lambda e: SPLIT_TEXT(e, "train"))),
    output:
        model=f"{PIECES.root}/{sentencepiece.MODEL}",
    log:
        steps.learn_sentencepiece.log,
    conda:
        steps.learn_sentencepiece.conda
    threads: steps.learn_sentencepiece.threads
    resources:
        **steps.learn_sentencepiece.resources,
    params:
        **steps.learn_sentencepiece.call(
            lambda e, job: dict(
                e.config.filter.model_dump(exclude={"max_loss"}),
                vocab_size=job.vocab_size,
                algorithm=e.config.sentencepiece.type,
                temperature=e.config.train.temperature,
            )
        ),
    shell:
        "{params.step} --log {log:q}"


rule apply_sentencepiece:
    """Write the filtered train and dev, and all of test, in pieces, and OpenNMT's vocabulary."""
    input:
        model=rules.learn_sentencepiece.output.model,
        texts=steps.apply_sentencepiece.follows(lambda e: SPLIT_TEXT(e, "train", "dev", "test")),
    output:
        outputs=[part + side for part in (PIECES.train, PIECES.dev, PIECES.test) for side in SIDES],
        vocab=PIECES.vocab,
        config=PIECES.config,
        stats=PIECES.stats,
    log:
        steps.apply_sentencepiece.log,
    conda:
        steps.apply_sentencepiece.conda
    threads: steps.apply_sentencepiece.threads
    resources:
        **steps.apply_sentencepiece.resources,
    params:
        **steps.apply_sentencepiece.call(
            lambda e, job: dict(
                e.config.filter, vocab_size=job.vocab_size, split_stats=e.data(SPLIT).stats
            )
        ),
    shell:
        "{params.step} --log {log:q}"
