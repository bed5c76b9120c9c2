# From translated documents to a corpus. `w` is the work on one item of `corpora`.

ALIGNED = project.output.aligned("{text}")


rule align:
    """Find the sentences that translate each other, in one shard of the documents."""
    output:
        output=f"{ALIGNED.links}/{{shard}}",
    log:
        steps.align.log,
    conda:
        steps.align.conda
    threads: steps.align.threads
    resources:
        **steps.align.resources,
    params:
        **steps.align.call(
            lambda w, job: dict(SHARD(job), languages=[*w.languages], model=w.encoder.folder),
            stored=CORPORA,
        ),
    shell:
        "{params.step} --log {log:q}"


rule join_aligned:
    """Write the pairs of all shards, and count what is left out."""
    input:
        links=steps.join_aligned.follows(
            lambda w: [f"{w.folder.links}/{shard}" for shard in shard_names(w.workload)]
        ),
    output:
        IF_ONE_PAIR([ALIGNED.pairs + side for side in SIDES]),
        stats_file=ALIGNED.stats,
    log:
        steps.join_aligned.log,
    conda:
        steps.join_aligned.conda
    threads: steps.join_aligned.threads
    resources:
        **steps.join_aligned.resources,
    params:
        **steps.join_aligned.call(
            lambda w, job: dict(outputs=[f"{w.folder.pairs}.{code}" for code in w.languages]),
            stored=lambda w: dict(title=w.title, names=[each.name for each in w.corpora]),
        ),
    shell:
        "{params.step} --log {log:q}"
