"""The steps from translations to the report. Bytes and counts are in millions."""

from dataclasses import dataclass, fields, replace
from typing import Self

from nmtflow.evaluate.comet.model import CometModel
from nmtflow.plan.sizing.formula import CorpusWorkload, Formula, Workload, indexing
from nmtflow.plan.steps.declaration import TRANSLATE, Stage, Step

EXTERNAL = Stage("systems", is_costly=False, per_text=True)
"""The stage of the jobs for one of `systems`."""

# The fitted jobs had BLEU and chrF, and one reference. These are for each MB of text.
_MORE_SECONDS = {"chrf++": 3, "ter": 100}
_SECONDS_TO_BREAK_DOWN, _SECONDS_FOR_THE_SOURCE = 2, 4
_MB_TO_INDEX, _SHARE_OF_AN_INDEX = 90, 0.15  # It is written and read one shard at a time.
_MB_FOR_COUNTS = 200  # For each million lines, metric and run.
# COMET's figures are from one core of a 2 GHz Xeon, with models of the size of XLM-R base and
# XLM-R large, on Estonian and English news.
_LIBRARIES_MB, _LIBRARIES_SECONDS = 475, 13
_TOKENIZER_BYTES_PER_SUBWORD = 1200
_LOADED_MB_PER_SECOND = 250
# The subwords of one padded sentence, for each byte of its pair. Short lines have up to 0.22.
_SUBWORDS_PER_BYTE = 0.17
# For each million subwords and each million weights in the encoder's layers.
_ENCODING_SECONDS = 39


def _scoring(work: Workload, threads: int) -> Formula:
    config, text = work.config, work.held_out_text * work.references
    seconds, index_mb = indexing(work.ancestry)
    # The source is scored too, as if it were a translation.
    more = 2 * sum(_MORE_SECONDS.get(name, 0) for name in config.metrics)
    seconds += (_SECONDS_FOR_THE_SOURCE + more) * text
    mb = _MB_TO_INDEX * (not isinstance(work, CorpusWorkload)) + _SHARE_OF_AN_INDEX * index_mb
    return Formula(1, {"pairs": work.largest_set}, {"text": text}, more_mb=mb, more_seconds=seconds)


def _compare(work: Workload, threads: int) -> Formula:
    held = _MB_FOR_COUNTS * work.largest_set * len(work.config.metrics) * work.systems
    time = {"text": work.systems * work.held_out_text}
    return Formula(1, {"pairs": work.largest_set}, time, more_mb=held)


def _report(work: Workload, threads: int) -> Formula:
    models = {"models": float(work.systems)}
    seconds = _SECONDS_TO_BREAK_DOWN * work.systems * work.held_out_text
    memory = models | {"test": work.held_out["test"][1]}
    return Formula(1, memory, models, more_mb=100, more_seconds=seconds)


def _read_system(work: Workload, threads: int) -> Formula:
    return Formula(1, {"base": 150, "text": 10 * work.held_out_text}, {"base": 5})


@dataclass(frozen=True, kw_only=True)
class CometWorkload(Workload):
    """An experiment's work, with the model that scores its held-out sets."""

    model: CometModel

    @classmethod
    def of(cls, work: Workload, model: CometModel) -> Self:
        inherited = {field.name: getattr(work, field.name) for field in fields(Workload)}
        return cls(**inherited, model=model)


def _comet(work: Workload, threads: int) -> Formula:
    """Return the cost of scoring one system's translations of all the held-out sets."""
    assert isinstance(work, CometWorkload)
    model, size = work.model, work.model.size
    passes = work.references if model.hparams.needs_references else 1
    # The peak comes when the embeddings are rounded to 16 bits beside the whole checkpoint. That
    # frees half of the weights' memory, which is more than a batch of the longest lines takes.
    memory = {
        "base": _LIBRARIES_MB,
        "tokenizer": _TOKENIZER_BYTES_PER_SUBWORD * size.vocabulary / 1e6,
        "weights": model.checkpoint_mb + 2 * size.embedding_weights / 1e6,
        "text": passes * sum(700 * pairs + 6 * text for pairs, text in work.held_out.values()),
    }
    subwords = _SUBWORDS_PER_BYTE * model.hparams.segments * passes * work.held_out_text
    time = {
        "base": _LIBRARIES_SECONDS + model.checkpoint_mb / _LOADED_MB_PER_SECOND,
        "encoding": _ENCODING_SECONDS * subwords * size.layer_weights / 1e6,
    }
    return Formula(threads, memory, time)


SCORE_COMET = Step("score_comet", "evaluate.comet.score:score", TRANSLATE, _comet, in_comet=True)
SCORE_SYSTEM_COMET = replace(
    SCORE_COMET, name="score_system_comet", stage=EXTERNAL, fitted_as=SCORE_COMET.name
)
READ_SYSTEM = Step("read_system", "evaluate.external:read", EXTERNAL, _read_system)
SCORE_SYSTEM = Step(
    "score_system",
    "evaluate.scoring:score",
    EXTERNAL,
    _scoring,
    target="all",
    fitted_as="score",
)
WHERE_ASKED_FOR = (READ_SYSTEM, SCORE_SYSTEM, SCORE_COMET, SCORE_SYSTEM_COMET)
STEPS = (
    Step("score", "evaluate.scoring:score", TRANSLATE, _scoring, target="all"),
    Step("compare", "evaluate.compare:compare", None, _compare),
    Step("report", "evaluate.report.page:report", None, _report, target="all"),
)
