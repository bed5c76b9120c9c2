"""The terms of the steps from training on, on CPUs. Bytes and counts are in millions."""

import math

from nmtflow.config.schema import Config
from nmtflow.sizing.formula import Formula, Texts
from nmtflow.sizing.network import Network, network, subwords

_SPACING_SAMPLE_MB = 3  # Of both sides, for the one that `learn_spacing` reads.
_EXPORT_LINES = 0.001
_TRANSLATED_AT_ONCE = 0.005
# A narrower model's matrices are too small to share among more than two threads.
_WIDE = 256
# Before this many steps a model rambles on to the decoder's limit, three times its source.
_UNTRAINED_STEPS, _RAMBLING = 200, 3
# The allocator's heap grows while batches come in shapes that it has not met.
_SETTLED_STEPS = 3000


def effective_steps(config: Config, texts: Texts, net: Network) -> float:
    """With validation, in which a token costs a third of what it does in training."""
    dev_steps = subwords(texts.held_out(config)["dev"][1]) / 3
    dev_steps /= max(1, net.batch_tokens * net.batches_per_step)
    return config.train.steps + dev_steps * (1 + config.train.steps // net.valid_steps)


def bucket_mb(texts: Texts, net: Network) -> float:
    """The lines, and what Python adds to each."""
    return net.bucket_pairs * (texts.train.pair_bytes + 120) / 1e6


def _train(config: Config, texts: Texts, net: Network, threads: int) -> Formula:
    """Of one node."""
    processes = max(1, config.train.gpus)
    pieces, tokens = net.pieces(processes * config.train.nodes)
    weights = net.weights / 1e6
    each = {
        "processes": 1,
        "weights": weights,
        "logits": tokens * net.vocabulary / 1e6,
        "activations": tokens * net.layers * (7 * net.width + net.feed_forward) / 1e6,
        "bucket": bucket_mb(texts, net),
    }
    settling = math.log(min(config.train.steps * pieces, _SETTLED_STEPS), _SETTLED_STEPS)
    each |= {f"{name}_later": settling * each[name] for name in ("logits", "activations")}
    memory = {name: processes * value for name, value in each.items()}
    passes = processes * pieces * effective_steps(config, texts, net)
    time = {
        # Several have a parent. Each loader worker is a Python with torch too.
        "processes": processes * (1 + (net.loader_workers or 0)) + (processes > 1),
        "weights": processes * weights,
        "products": passes * tokens * weights / 1e6,
        "logits": passes * each["logits"],
        "activations": passes * each["activations"],
    }
    memory["processes"] = time["processes"]
    return Formula(processes * threads, memory, time, processes)


def formulas(config: Config, texts: Texts, threads: int) -> dict[str, Formula]:
    """By rule name. `threads` are the most for `translate`, and for each process of `train`."""
    corpus, net, sets = texts.train, network(config, texts.train), texts.held_out(config)
    threads = threads if net.width >= _WIDE else min(threads, 2)
    rambling = _RAMBLING if config.train.steps < _UNTRAINED_STEPS else 1
    weights, beam = net.weights / 1e6, config.translate.beam
    text = sum(size for _, size in sets.values())
    largest = max(size for size, _ in sets.values())
    dev = sets["dev"][1] * min(1, _EXPORT_LINES / (sets["dev"][0] or 1))
    models = len(config.models())
    head = min(1, _SPACING_SAMPLE_MB / (corpus.text or 1))
    sample = {"text": head * corpus.text, "pairs": head * corpus.pairs}
    decoding = {
        "weights": weights,
        "words": corpus.words,
        "lines": min(largest, _TRANSLATED_AT_ONCE),
        "search": threads * beam * net.decoder_layers * net.width / 1e3,
        "logits": threads * beam * net.vocabulary / 1e6,
    }
    written = rambling * text * beam
    decoding_time = {"words": corpus.words, "weights": weights, "text": text}
    decoding_time |= {"products": written * weights, "logits": written * net.vocabulary / 1e6}
    exporting_time = {"weights": weights, "products": rambling * weights * dev}
    return {
        "learn_spacing": Formula(1, sample, sample),
        "train": _train(config, texts, net, threads),
        "export": Formula(1, {"weights": weights, "dev": rambling * dev}, exporting_time),
        "translate": Formula(threads, decoding, decoding_time, threads),
        "score": Formula(1, {"pairs": largest}, {"text": text}),
        "compare": Formula(1, {"pairs": largest}, {"text": models * text}),
        "report": Formula(1, {"models": models, "test": sets["test"][1]}, {"models": models}),
    }
