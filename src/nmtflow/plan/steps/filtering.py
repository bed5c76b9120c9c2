"""The steps that score each pair for `split`. Bytes and counts are in millions."""

from nmtflow.plan.sizing.formula import Formula, TextWorkload, Workload
from nmtflow.plan.steps.declaration import Stage, Step, shard_names

SCORING = Stage("scoring", "clean", per_text=True)

# For each million bytes of text and each million weights in the encoder's layers.
_ENCODING_SECONDS = 9
# Nothing is known of the user's command. If it needs more, the retry and then the history raise it.
_COMMAND_MB, _COMMAND_SECONDS_PER_MILLION_PAIRS = 1000, 1000


def _similarity(work: Workload, threads: int) -> Formula:
    assert isinstance(work, TextWorkload)
    (pairs, text), weights = work.held_out["shard"], work.encoder_weights
    memory = {"base": 400, "weights": 2 * (weights + work.encoder_embeddings), "scores": 24 * pairs}
    time = {"base": 5 + (weights + work.encoder_embeddings) / 30, "reading": work.text.text / 10}
    return Formula(1, memory, time | {"encoding": _ENCODING_SECONDS * text * weights})


def _command(work: Workload, threads: int) -> Formula:
    assert isinstance(work, TextWorkload)
    time = {"base": 30, "pairs": _COMMAND_SECONDS_PER_MILLION_PAIRS * work.text.pairs}
    return Formula(1, {"base": _COMMAND_MB, "scores": 40 * work.text.pairs}, time)


_SHARDS = {"shard": shard_names}
SCORE_PAIRS = Step("score_pairs", "model.similarity:score", SCORING, _similarity, wildcards=_SHARDS)
RUN_FILTER = Step("run_filter", "data.clean.scores:run", SCORING, _command)
