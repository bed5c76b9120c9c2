"""The cost of the steps of a pretrained model on CPUs, in MB and in seconds.

The figures are set by hand from runs in docs/measurements.md. The history corrects them.
"""

from nmtflow.model.architecture import Architecture
from nmtflow.plan.sizing.formula import (
    Formula,
    Workload,
    bucket_mb,
    effective_updates,
    network,
    subwords,
)

# A Python that has imported torch and transformers.
_PROCESS_MB, _PROCESS_SECONDS = 340, 8
_MB_PER_MILLION_PIECES = 2000
# For each million weights and each token: in training, and in a search with a beam of 1.
_TRAINING_SECONDS, _SEARCH_SECONDS = 1.65e-4, 3.5e-5
_WORTH_MORE_THAN_TWO_THREADS = 1000  # CPU seconds.
_EXPORT_LINES, _LINES_FOR_FULL_BATCHES = 0.001, 0.0005


def _shape(work: Workload) -> tuple[Architecture, float, float]:
    """Return the architecture, its millions of weights, and the memory of its tokenizer."""
    assert work.parent
    tokenizer = _MB_PER_MILLION_PIECES * work.parent.vocabulary / 1e6
    return work.parent, work.parent.weights / 1e6, tokenizer


def apply_parent(work: Workload, threads: int) -> Formula:
    _, weights, tokenizer = _shape(work)
    time = {
        "base": _PROCESS_SECONDS + tokenizer / 20,
        "text": 3 * work.corpus.text,
        "checksum": weights / 100,
    }
    return Formula(1, {"base": _PROCESS_MB, "tokenizer": 1.5 * tokenizer}, time)


def train(work: Workload, threads: int) -> Formula:
    """Return the cost on one node, where each process gets `threads`."""
    (shape, weights, tokenizer), section, net = _shape(work), work.config.train, network(work)
    processes = max(1, section.gpus)
    batches, tokens = net.per_process(processes * section.nodes)
    pythons = processes * (1 + (net.loader_workers or 0)) + (processes > 1)
    checkpointing = section.options.get("gradient_checkpointing") is True
    each = {
        "weights": 18 * weights,
        "tokenizer": tokenizer,
        "logits": 16 * tokens * shape.vocabulary / 1e6,
        "activations": 6 * shape.activations(tokens, checkpointing) / 1e6,
        "bucket": bucket_mb(work, net),
    }
    memory = {name: processes * mb for name, mb in each.items()}
    passes = processes * batches * effective_updates(work, net)
    time = {
        "processes": _PROCESS_SECONDS * pythons,
        "weights": processes * weights / 10,
        "products": passes * tokens * weights * _TRAINING_SECONDS * (1.3 if checkpointing else 1),
        "optimizer": processes * section.steps * weights / 200,
    }
    memory["processes"] = _PROCESS_MB * pythons
    return Formula(processes * threads, memory, time, processes, torch_processes=pythons)


def export(work: Workload, threads: int) -> Formula:
    (_, weights, tokenizer), (pairs, text) = _shape(work), work.validation
    candidates = 2 if work.config.train.steps else 0
    dev = subwords(text * min(1, _EXPORT_LINES / (pairs or 1)))
    memory = {
        "base": _PROCESS_MB,
        "weights": (8 + 2 * candidates) * weights,
        "tokenizer": tokenizer,
    }
    time = {"base": _PROCESS_SECONDS, "weights": (1 + candidates) * weights / 8}
    return Formula(1, memory, time | {"search": candidates * dev * weights * _SEARCH_SECONDS})


def translate(work: Workload, threads: int) -> Formula:
    (shape, weights, tokenizer), beam = _shape(work), work.config.translate.beam
    # Only a large set fills the batches, since those hold sentences of one length.
    full = min(1, max(pairs for pairs, _ in work.held_out.values()) / _LINES_FOR_FULL_BATCHES)
    search = subwords(work.held_out_text) * beam * weights * _SEARCH_SECONDS
    threads = threads if search > _WORTH_MORE_THAN_TWO_THREADS else min(threads, 2)
    # With t5-small, a thread holds 145 MB where CTranslate2 uses MKL, and 305 MB where it does not.
    per_beam = (shape.vocabulary + 40 * shape.decoder_layers * shape.width) / 2850
    memory = {"base": 90, "weights": 2.5 * weights, "tokenizer": tokenizer}
    memory["search"] = threads * beam * per_beam * full
    return Formula(threads, memory, {"base": 3 + weights / 30, "search": search}, threads)
