# The tokenizer `moses-bpe`, from words to subwords.

from nmtflow.tokenizers.moses_bpe import CODES

SPLIT_UNKNOWN = lambda e, job: dict(split_unknown=e.config.bpe.split_unknown)
KEEP = lambda e: e.data(FILTER).keep
BPE = DATA.subwords("bpe", "{merges}")


rule learn_bpe:
    """Learn joint BPE merges from the filtered train of both languages."""
    input:
        texts=steps.learn_bpe.follows(TRUECASED),
        keep=steps.learn_bpe.follows(KEEP),
    output:
        codes=f"{BPE.root}/{CODES}",
        segments=multiext(f"{DATA.work}/bpe-{{merges}}/segments", *SIDES),
    log:
        steps.learn_bpe.log,
    conda:
        steps.learn_bpe.conda
    threads: steps.learn_bpe.threads
    resources:
        **steps.learn_bpe.resources,
    params:
        **steps.learn_bpe.call(lambda e, job: dict(merges=job.merges)),
    shell:
        "{params.step} --log {log:q}"


rule apply_bpe:
    """Write the filtered train and dev, and all of test, in subwords."""
    input:
        texts=steps.apply_bpe.follows(TRUECASED),
        keep=steps.apply_bpe.follows(KEEP),
        codes=rules.learn_bpe.output.codes,
        segments=rules.learn_bpe.output.segments,
    output:
        train=multiext(BPE.train, *SIDES),
        dev=multiext(BPE.dev, *SIDES),
        test=multiext(BPE.test, *SIDES),
    log:
        steps.apply_bpe.log,
    conda:
        steps.apply_bpe.conda
    threads: steps.apply_bpe.threads
    resources:
        **steps.apply_bpe.resources,
    params:
        **steps.apply_bpe.call(SPLIT_UNKNOWN),
    shell:
        "{params.step} --log {log:q}"


rule preprocess:
    """Write OpenNMT's vocabulary, and the part of its config that names the data."""
    input:
        segments=rules.learn_bpe.output.segments,
        train=rules.apply_bpe.output.train,
        dev=rules.apply_bpe.output.dev,
    output:
        vocab=BPE.vocab,
        config=BPE.config,
    log:
        steps.preprocess.log,
    conda:
        steps.preprocess.conda
    threads: steps.preprocess.threads
    resources:
        **steps.preprocess.resources,
    params:
        **steps.preprocess.call(SPLIT_UNKNOWN),
    shell:
        "{params.step} --log {log:q}"
