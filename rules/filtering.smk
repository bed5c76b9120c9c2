# The scores by which `split` drops pairs. `w` is the work on one item of `corpora`.

from nmtflow.plan.scoring import WHOLE


rule score_pairs:
    """Find how alike in meaning the sides of each pair in one shard are."""
    input:
        made=steps.score_pairs.follows(lambda w: MADE_BY_A_MODEL(w.corpora)),
    output:
        scores=project.output.data().pair_scores("{text}", "{shard}"),
    log:
        steps.score_pairs.log,
    conda:
        steps.score_pairs.conda
    threads: steps.score_pairs.threads
    resources:
        **steps.score_pairs.resources,
    params:
        **steps.score_pairs.params,
        stored=steps.score_pairs.stored(corpora=lambda w: w.stored_corpora),
        model=steps.score_pairs.setting(lambda w: f"--model={w.scorer.folder}"),
        shard=lambda wildcards: wildcards.shard.split("-of-"),
        languages=[SRC, TGT],
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --languages {params.languages:q} {params.model:q}"
        " --shard {params.shard[0]} --shards {params.shard[1]} --output {output.scores:q}"


rule run_filter:
    """Ask the user's own command whether to keep each pair."""
    input:
        made=steps.run_filter.follows(lambda w: MADE_BY_A_MODEL(w.corpora)),
    output:
        scores=project.output.data().pair_scores("{text}", WHOLE),
    log:
        steps.run_filter.log,
    conda:
        steps.run_filter.conda
    threads: steps.run_filter.threads
    resources:
        **steps.run_filter.resources,
    params:
        **steps.run_filter.params,
        stored=steps.run_filter.stored(corpora=lambda w: w.stored_corpora),
        command=steps.run_filter.setting(lambda w: f"--command={w.scorer.written}"),
        languages=[SRC, TGT],
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --languages {params.languages:q} {params.command:q}"
        " --output {output.scores:q}"
