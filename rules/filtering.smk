# The scores by which `split` drops pairs. `w` is the work on one item of `corpora`.

from nmtflow.plan.scoring import WHOLE


rule score_pairs:
    """Find how alike in meaning the sides of each pair in one shard are."""
    input:
        steps.score_pairs.follows(lambda w: SYNTHETIC_FILES(w.corpora)),
    output:
        output=project.output.data().pair_scores("{text}", "{shard}"),
    log:
        steps.score_pairs.log,
    conda:
        steps.score_pairs.conda
    threads: steps.score_pairs.threads
    resources:
        **steps.score_pairs.resources,
    params:
        **steps.score_pairs.call(
            lambda w, job: dict(SHARD(job), languages=[*w.languages], model=w.scorer.folder),
            stored=CORPORA,
        ),
    shell:
        "{params.step} --log {log:q}"


rule run_filter:
    """Ask the user's own command whether to keep each pair."""
    input:
        steps.run_filter.follows(lambda w: SYNTHETIC_FILES(w.corpora)),
    output:
        output=project.output.data().pair_scores("{text}", WHOLE),
    log:
        steps.run_filter.log,
    conda:
        steps.run_filter.conda
    threads: steps.run_filter.threads
    resources:
        **steps.run_filter.resources,
    params:
        **steps.run_filter.call(
            lambda w, job: dict(languages=[*w.languages], command=w.scorer.written), stored=CORPORA
        ),
    shell:
        "{params.step} --log {log:q}"
