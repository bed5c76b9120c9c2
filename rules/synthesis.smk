# From monolingual text to a corpus. `w` is the work on one text, with the model that translates it.

SYNTHETIC = project.output.synthetic("{text}")
SYNTHETIC_FILES = lambda corpora: [
    str(f.path.with_name("stats.json") if SEVERAL else f.path)
    for c in corpora
    for f in c.files
    if f.made
]
# A model that is exported again, or renamed, is still the same model.
MODEL_FILES = lambda w: [f"{w.experiment.model}/{name}" for name in layout.FILES]
OF_MODEL = lambda w: (
    MODEL_FILES(w) if w.has_other_weights else undated(MODEL_FILES(w), w.is_finished)
)


rule read_monolingual:
    """Read and normalise the text, and drop its duplicates."""
    output:
        text=SYNTHETIC.monolingual,
        stats_file=SYNTHETIC.monolingual_stats,
    log:
        steps.read_monolingual.log,
    conda:
        steps.read_monolingual.conda
    threads: steps.read_monolingual.threads
    resources:
        **steps.read_monolingual.resources,
    params:
        **steps.read_monolingual.call(
            lambda w, job: dict(languages=[*w.languages], side=w.side, name=w.title),
            stored=CORPORA,
        ),
    shell:
        "{params.step} --log {log:q}"


rule synthesize:
    """Translate one shard of the text."""
    input:
        steps.synthesize.follows(OF_MODEL),
        text=SYNTHETIC.monolingual,
        stats_file=SYNTHETIC.monolingual_stats,
    output:
        output=f"{SYNTHETIC.translations}/{{shard}}",
    log:
        steps.synthesize.log,
    conda:
        steps.synthesize.conda
    threads: steps.synthesize.threads
    resources:
        **steps.synthesize.resources,
        gpu_trainings=steps.synthesize.follows(lambda w: int(w.workload.on_gpu)),
    params:
        **steps.synthesize.call(
            lambda w, job: dict(
                SHARD(job),
                manifest=f"{w.experiment.model}/{layout.MANIFEST}",
                direction=[*w.direction],
                beam=w.entry.beam,
                sample=w.entry.sample or 0,
                seed=w.seed,
                gpus=job.gpu,
                model_hash=w.folder.model_hash,
                trainer=project.requests.trainer_environment.folder,
            )
        ),
    shell:
        "{params.step} --log {log:q}"


rule join_synthetic:
    """Pair the text with its translations, without those that are empty or repeat themselves."""
    input:
        text=SYNTHETIC.monolingual,
        text_stats=SYNTHETIC.monolingual_stats,
        translations=steps.join_synthetic.follows(
            lambda w: [f"{w.folder.translations}/{shard}" for shard in shard_names(w.workload)]
        ),
    output:
        IF_ONE_PAIR([SYNTHETIC.pairs + side for side in SIDES]),
        stats_file=SYNTHETIC.stats,
    log:
        steps.join_synthetic.log,
    conda:
        steps.join_synthetic.conda
    threads: steps.join_synthetic.threads
    resources:
        **steps.join_synthetic.resources,
    params:
        **steps.join_synthetic.call(
            lambda w, job: dict(side=w.side, drop_loops=w.entry.drop_loops, outputs=w.sides)
        ),
    shell:
        "{params.step} --log {log:q}"
