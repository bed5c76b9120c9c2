"""The memory and time of scoring with COMET on CPUs. Bytes and counts are in millions.

The figures were measured on one core of a 2 GHz Xeon, with models of the size of XLM-R base and
XLM-R large, on Estonian and English news.
"""

from dataclasses import dataclass, fields
from typing import Self

from nmtflow.evaluate.comet.model import CometModel
from nmtflow.plan.sizing.formula import Formula, Workload

_LIBRARIES_MB, _LIBRARIES_SECONDS = 475, 13
_TOKENIZER_BYTES_PER_SUBWORD = 1200
_LOADED_MB_PER_SECOND = 250
# The subwords of one padded sentence, for each byte of its pair. Short lines have up to 0.22.
_SUBWORDS_PER_BYTE = 0.17
# For each million subwords and each million weights in the encoder's layers.
_ENCODING_SECONDS = 39


@dataclass(frozen=True, kw_only=True)
class CometWorkload(Workload):
    """An experiment's work, with the model that scores its held-out sets."""

    model: CometModel

    @classmethod
    def of(cls, work: Workload, model: CometModel) -> Self:
        inherited = {field.name: getattr(work, field.name) for field in fields(Workload)}
        return cls(**inherited, model=model)


def score(work: Workload, threads: int) -> Formula:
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
