"""The steps from the user's files to the split text. Bytes and counts are in millions."""

from nmtflow.plan.sizing.formula import CorpusWorkload, Formula, Workload, indexing, text_blocks
from nmtflow.plan.steps.declaration import CONCATENATE, SPLIT, Stage, Step, shard_names

_BYTES_PER_SCORE = 32  # While they are sorted.
_LOOKUP_SECONDS = 0.2  # For each MB of text.
SCORING = Stage("scoring", per_text=True)
ALIGNMENT = Stage("alignment", per_text=True)
_BYTES_PER_ALIGNED_BYTE = 200  # Mostly the vectors of its words and sentences.
# For each million bytes of text and each million weights in the encoder's layers.
_ENCODING_SECONDS = 9
# Nothing is known of the user's command. If it needs more, the retry and then the history raise it.
_COMMAND_MB, _COMMAND_SECONDS_PER_MILLION_PAIRS = 1000, 1000
_SHARDS = {"shard": shard_names}

HOLD_OUT = Stage("hold_out", SPLIT.keys, per_text=True)
"""With more than two languages, it draws dev and test for the pairs of one round."""
# For each MB of text that is held out in all pairs, which has about as much again in translations.
_HELD_MB, _HELD_SECONDS = 25, 1.5


def _concatenate(work: Workload, threads: int) -> Formula:
    corpus = work.train
    records = corpus.pairs * min(1, (corpus.xml + corpus.table) / (corpus.text or 1))
    memory = text_blocks(corpus.text, threads) | {
        "pairs": corpus.pairs,
        "xz_window": min(corpus.xz, 64),
        "records": min(corpus.xml + corpus.table, 8),
    }
    time = {name: getattr(corpus, name) for name in ("text", "pairs", "table", "bz2", "xz", "gz")}
    time |= {"xml": corpus.xml, "records": records}
    more = 1e6 * corpus.further_seconds
    return Formula(threads, memory, time, more_mb=corpus.further_bytes, more_seconds=more)


def _split(work: Workload, threads: int) -> Formula:
    train, held_out = work.train, work.held_out_text
    # This follows how `data.clean.shuffle` chooses its buckets, for pairs with their hashes.
    size = train.text + 52 * train.pairs
    bucket = min(size / 8 + 1, max(25, min(size / 256, 100)))
    identified = float(work.config.clean.drop_wrong_language)
    memory = {
        "bucket": bucket,
        "buckets_ahead": bucket * (threads - 1),
        "buckets": min(size / bucket, 256),
        "held_out": held_out,
        "identifier": identified,
    }
    time = {"text": train.text, "pairs": train.pairs, "identified": identified * train.text}
    clean = work.config.clean
    scored = train.pairs * ((clean.min_similarity is not None) + bool(clean.command))
    more = 3 * scored + clean.drop_mismatched * train.text / 8
    time["held_out"] = held_out
    seconds, index_mb = indexing(work.avoided)
    # At worst, the ancestors have seen so much that every pair must be looked up.
    more += seconds + bool(index_mb) * _LOOKUP_SECONDS * train.text
    mb = _BYTES_PER_SCORE * scored + 2 * index_mb + _HELD_MB * work.held_in_all
    more += _HELD_SECONDS * work.held_in_all
    return Formula(threads, memory, time, more_mb=mb, more_seconds=more)


def _hold_out(work: Workload, threads: int) -> Formula:
    seconds, index_mb = indexing(work.avoided)
    memory = {"base": 220, "held": _HELD_MB * work.held_in_all, "index": 2 * index_mb}
    time = {"base": 5, "text": work.train.text / 10, "held": 5 * _HELD_SECONDS * work.held_in_all}
    return Formula(1, memory, time | {"index": seconds + index_mb * _LOOKUP_SECONDS})


HOLD_OUT_ROWS = Step("hold_out", "data.clean.held_rows:hold_out", HOLD_OUT, _hold_out)

STEPS = (
    Step("concatenate", "data.clean.concatenate:concatenate", CONCATENATE, _concatenate),
    Step("split", "data.clean.split:split", SPLIT, _split, target="data"),
)


def _similarity(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    (pairs, text), weights = work.held_out["shard"], work.encoder_weights
    memory = {"base": 400, "weights": 2 * (weights + work.encoder_embeddings), "scores": 24 * pairs}
    time = {"base": 5 + (weights + work.encoder_embeddings) / 30, "reading": work.text.text / 10}
    return Formula(1, memory, time | {"encoding": _ENCODING_SECONDS * text * weights})


def _align(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    formula, largest = _similarity(work, threads), work.largest_document
    held = _BYTES_PER_ALIGNED_BYTE * (largest + min(work.held_out["shard"][1], 1))
    text = min(work.text.text, work.held_out["shard"][1] + largest)
    time = {"encoding": _ENCODING_SECONDS * text * work.encoder_weights, "reading": 15 * text}
    return Formula(1, {**formula.mb, "documents": held}, {**formula.cpu_seconds, **time})


def _join_aligned(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    return Formula(1, {"base": 200}, {"base": 5, "pairs": 20 * work.text.pairs})


def _command(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    time = {"base": 30, "pairs": _COMMAND_SECONDS_PER_MILLION_PAIRS * work.text.pairs}
    return Formula(1, {"base": _COMMAND_MB, "scores": 40 * work.text.pairs}, time)


SCORE_PAIRS = Step("score_pairs", "model.similarity:score", SCORING, _similarity, wildcards=_SHARDS)
ALIGN = Step("align", "model.aligned:align", ALIGNMENT, _align, wildcards=_SHARDS)
ALIGNING = (ALIGN, Step("join_aligned", "model.aligned:join", ALIGNMENT, _join_aligned))
RUN_FILTER = Step("run_filter", "data.clean.scores:run", SCORING, _command)
