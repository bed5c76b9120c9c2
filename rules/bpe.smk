# The tokenizer `moses-bpe`, from words to subwords.

from nmtflow.tokenizers.moses_bpe import CODES

KEEP = lambda e: e.data(FILTER).keep
BPE = DATA.subwords("bpe", "{merges}")


rule learn_bpe:
    """Learn joint BPE merges from the filtered train of both languages."""
    input:
        ids=steps.learn_bpe.follows(TRUECASED),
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
        **steps.learn_bpe.params,
    shell:
        "{params.step} --log {log:q}"
        " --threads {threads} --texts {input.ids:q} --keep {input.keep:q}"
        " --merges {wildcards.merges} --codes {output.codes:q} --segments {output.segments:q}"


rule apply_bpe:
    """Write the filtered train and dev, and all of test, in subwords."""
    input:
        ids=steps.apply_bpe.follows(TRUECASED),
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
        **steps.apply_bpe.params,
        split_unknown=steps.apply_bpe.setting(lambda e: e.config.bpe.split_unknown),
    shell:
        "{params.step} --log {log:q}"
        " --threads {threads} --texts {input.ids:q} --keep {input.keep:q}"
        " --codes {input.codes:q} --segments {input.segments:q} --split-unknown {params.split_unknown}"
        " --train {output.train:q} --dev {output.dev:q} --test {output.test:q}"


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
        **steps.preprocess.params,
        split_unknown=steps.preprocess.setting(lambda e: e.config.bpe.split_unknown),
    shell:
        "{params.step} --log {log:q}"
        " --segments {input.segments:q} --train {input.train:q} --dev {input.dev:q}"
        " --vocab {output.vocab:q} --config {output.config:q} --split-unknown {params.split_unknown}"
