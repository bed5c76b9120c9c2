# The tokenizer `moses-bpe`, from words to subwords.

from nmtflow.plan.steps.moses_bpe import BPE as BPE_STAGE
from nmtflow.tokenizers.moses_bpe import CODES

SPLIT_UNKNOWN = lambda e, job: dict(split_unknown=e.config.bpe.split_unknown)
KEEP = lambda e: e.data(FILTER).keep
BPE = DATA.subwords("bpe", "{merges}")
JOINT_BPE = project.output.data("{variant}").subwords("bpe", "{merges}")
SEGMENTS = lambda e: e.sides(e.data(BPE_STAGE).segments(e.workload.size))
ALL_SEGMENTS = lambda e: dict(segments=OF_EACH_PAIR(SEGMENTS)(e))


rule learn_bpe:
    """Learn joint BPE merges from the filtered train of all languages."""
    input:
        texts=steps.learn_bpe.follows(OF_EACH_PAIR(TRUECASED)),
        keep=steps.learn_bpe.follows(lambda e: list(map(KEEP, e.learnt))),
    output:
        IF_ONE_PAIR([DATA.segments("{merges}") + side for side in SIDES]),
        codes=f"{BPE.root}/{CODES}",
    log:
        steps.learn_bpe.log,
    conda:
        steps.learn_bpe.conda
    threads: steps.learn_bpe.threads
    resources:
        **steps.learn_bpe.resources,
    params:
        **steps.learn_bpe.call(
            lambda e, job: dict(
                ALL_SEGMENTS(e), merges=job.merges, temperature=e.config.train.temperature
            )
        ),
    shell:
        "{params.step} --log {log:q}"


rule apply_bpe:
    """Write the filtered train and dev, and all of test, in subwords."""
    input:
        steps.apply_bpe.follows(lambda e: IF_ONE_PAIR(SEGMENTS(e))),
        texts=steps.apply_bpe.follows(TRUECASED),
        keep=steps.apply_bpe.follows(KEEP),
        codes=rules.learn_bpe.output.codes,
        vocab=[JOINT_BPE.vocab] * SEVERAL,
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
        **steps.apply_bpe.call(lambda e, job: dict(SPLIT_UNKNOWN(e, job), segments=SEGMENTS(e))),
    shell:
        "{params.step} --log {log:q}"


rule preprocess:
    """Write OpenNMT's vocabulary, and the part of its config that names the data."""
    input:
        steps.preprocess.follows(
            lambda e: IF_ONE_PAIR(
                [*SEGMENTS(e), *e.sides(e.subwords.train), *e.sides(e.subwords.dev)]
            )
        ),
        [rules.learn_bpe.output.codes] * SEVERAL,
    output:
        vocab=JOINT_BPE.vocab,
        config=JOINT_BPE.config,
    log:
        steps.preprocess.log,
    conda:
        steps.preprocess.conda
    threads: steps.preprocess.threads
    resources:
        **steps.preprocess.resources,
    params:
        **steps.preprocess.call(
            lambda e, job: dict(
                SPLIT_UNKNOWN(e, job),
                **ALL_SEGMENTS(e),
                train=e.learnt[0].sides(e.learnt[0].subwords.train),
                dev=e.learnt[0].sides(e.learnt[0].subwords.dev),
            )
        ),
    shell:
        "{params.step} --log {log:q}"
