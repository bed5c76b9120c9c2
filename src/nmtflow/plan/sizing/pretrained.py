"""The cost of the steps of a pretrained model on CPUs, in MB and in seconds.

The figures are set by hand from runs in docs/measurements.md. The history corrects them.
"""

import math

from nmtflow.model.architecture import OWN, Architecture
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
# A language model's products are large ones, for which a CPU is used well.
_LANGUAGE_MODEL_SPEED = 3
_MB_PER_CACHED_NUMBER = 0.055  # The keys and values of a batch's tokens, for each layer and width.
_SETTLED_BATCHES = 150
_SHARD_SECONDS, _MOST_SHARDS = 4 * 3600, 16
_EXPORT_LINES, _LINES_FOR_FULL_BATCHES, _LINES_FOR_FULL_BATCHES_OF_PROMPTS = 0.001, 0.0005, 0.0002


def _shape(work: Workload) -> tuple[Architecture, float, float]:
    """Return the architecture, its millions of weights, and the memory of its tokenizer."""
    assert work.parent
    tokenizer = _MB_PER_MILLION_PIECES * work.parent.vocabulary / 1e6
    return work.parent, work.parent.weights / 1e6, tokenizer


def _speed(shape: Architecture) -> float:
    return _LANGUAGE_MODEL_SPEED if shape.is_language_model else 1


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
    trained = shape.trained_weights / 1e6
    # A frozen weight needs no gradient, which is a third of its work.
    work_of_a_token = (2 * weights + trained) / 3 * shape.read_for_each_token / _speed(shape)
    checkpointing = section.options.get("gradient_checkpointing") is True
    each = {
        "weights": 18 * trained + 4 * (weights - trained),
        "tokenizer": tokenizer,
        "logits": 16 * tokens * shape.vocabulary / 1e6,
        "activations": 6 * shape.activations(tokens, checkpointing) / 1e6,
        "bucket": bucket_mb(work, net),
    }
    if not shape.is_language_model:  # Its batches have many shapes, and leave gaps in the heap.
        settled = min(1, section.steps * batches / _SETTLED_BATCHES)
        each["gaps"] = 1.7 * settled * (each["logits"] + each["activations"])
    memory = {name: processes * mb for name, mb in each.items()}
    passes = processes * batches * effective_updates(work, net)
    time = {
        "processes": _PROCESS_SECONDS * pythons,
        "weights": processes * weights / 10,
        "products": passes * tokens * work_of_a_token * _TRAINING_SECONDS * (1 + checkpointing / 3),
        "optimizer": processes * section.steps * trained / 200,
    }
    memory["processes"] = _PROCESS_MB * pythons
    return Formula(processes * threads, memory, time, processes, torch_processes=pythons)


def export(work: Workload, threads: int) -> Formula:
    (shape, weights, tokenizer), (pairs, text) = _shape(work), work.validation
    candidates = 2 if work.config.train.steps and not shape.is_language_model else 0
    dev = subwords(text * min(1, _EXPORT_LINES / (pairs or 1)))
    memory = {
        "base": _PROCESS_MB,
        "weights": (8 + 2 * candidates) * weights,
        "tokenizer": tokenizer,
    }
    time = {"base": _PROCESS_SECONDS, "weights": (1 + candidates) * weights / 8}
    return Formula(1, memory, time | {"search": candidates * dev * weights * _SEARCH_SECONDS})


def _search_seconds(work: Workload) -> float:
    (shape, weights, _), beam = _shape(work), work.config.translate.beam
    # A prompt is read once, whatever the beam, and many tokens at a time.
    passes: float = beam + (shape.read_for_each_token - 1) / _speed(shape)
    return subwords(work.held_out_text) * passes * weights * _SEARCH_SECONDS


def held_out_shards(work: Workload) -> int:
    """Return in how many jobs the held-out sets are translated, or 0 if `translate` does that."""
    seconds = _search_seconds(work) if work.parent and work.parent.family != OWN else 0
    return min(math.ceil(seconds / _SHARD_SECONDS), _MOST_SHARDS) * (seconds > _SHARD_SECONDS)


def translate(work: Workload, threads: int, share: float = 1) -> Formula:
    """Return the cost of translating this share of the held-out sets."""
    (shape, weights, tokenizer), beam = _shape(work), work.config.translate.beam
    # Only a large set fills the batches, since those hold sentences of one length.
    full = min(1, max(pairs for pairs, _ in work.held_out.values()) / _LINES_FOR_FULL_BATCHES)
    search = share * _search_seconds(work)
    threads = threads if search > _WORTH_MORE_THAN_TWO_THREADS else min(threads, 2)
    # With t5-small, a thread holds 145 MB where CTranslate2 uses MKL, and 305 MB where it does not.
    per_beam = (shape.vocabulary + 40 * shape.decoder_layers * shape.width) / 2850
    memory = {"base": 90, "weights": 2.5 * weights, "tokenizer": tokenizer}
    memory["search"] = threads * beam * per_beam * full
    if shape.is_language_model:  # Its batches are smaller for a wider beam.
        full = min(1, beam * share * work.largest_set / _LINES_FOR_FULL_BATCHES_OF_PROMPTS)
        cache = _MB_PER_CACHED_NUMBER * shape.decoder_layers * shape.width
        memory["search"] = threads * full * cache * (1.5 if beam > 1 else 1)  # A beam copies it.
    return Formula(threads, memory, {"base": 3 + weights / 30, "search": search}, threads)
