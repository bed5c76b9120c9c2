"""The steps from a parent's subwords and training to translating. Sizes are in millions."""

import math

from nmtflow.plan.sizing import pretrained
from nmtflow.plan.sizing.formula import Formula, Workload, bucket_mb, effective_updates, network
from nmtflow.plan.steps.declaration import SPLIT, TRAIN, TRANSLATE, Stage, Step, SubwordSteps

_EXPORT_LINES = 0.001
_TRANSLATED_AT_ONCE = 0.005
# A narrower model's matrices are too small to share among more than two threads.
_WIDE = 256
# With fewer updates than this, a model writes up to the decoder's limit: three times its source.
_UNTRAINED_UPDATES, _UNTRAINED_LENGTH = 200, 3
# The allocator's heap grows for about this many batches, while it meets new shapes.
_SETTLED_BATCHES = 3000
PARENT = Stage("parent", ("filter",), after=SPLIT)
"""The stage that a model with a parent has in place of the filter's and the tokenizer's."""


def _useful(work: Workload, threads: int) -> int:
    return threads if network(work).width >= _WIDE else min(threads, 2)


def _output_length(work: Workload) -> int:
    """Return how many times as long as its source a translation will be."""
    is_untrained = work.config.train.steps < _UNTRAINED_UPDATES and not work.parent
    return _UNTRAINED_LENGTH if is_untrained else 1


def _train(work: Workload, threads: int) -> Formula:
    """Return the cost on one node, where each process gets `threads`."""
    train, net = work.config.train, network(work)
    processes = max(1, train.gpus)
    batches, tokens = net.per_process(processes * train.nodes)
    weights = net.weights / 1e6
    each = {
        "processes": 1,
        "weights": weights,
        "logits": tokens * net.vocabulary / 1e6,
        "activations": tokens * net.layers * (7 * net.width + net.feed_forward) / 1e6,
        "bucket": bucket_mb(work, net),
    }
    settling = math.log(min(train.steps * batches, _SETTLED_BATCHES), _SETTLED_BATCHES)
    each["kernels"] = settling  # oneDNN keeps one for each shape of batch.
    memory = {name: processes * value for name, value in each.items()}
    passes = processes * batches * effective_updates(work, net)
    time = {
        # Several processes have a parent. Each loader worker is a Python with torch too.
        "processes": processes * (1 + (net.loader_workers or 0)) + (processes > 1),
        "weights": processes * weights,
        "products": passes * tokens * weights / 1e6,
        "muon": processes * train.steps * net.muon_products / 1e12,
        "logits": passes * each["logits"],
        "activations": passes * each["activations"],
    }
    memory["processes"] = time["processes"]
    return Formula(processes * _useful(work, threads), memory, time, processes, time["processes"])


def _mix(work: Workload, threads: int) -> Formula:
    return Formula(1, {"base": 100}, {"base": 3, "pairs": 2 * work.train.pairs})


def _export(work: Workload, threads: int) -> Formula:
    weights, length = network(work).weights / 1e6, _output_length(work)
    pairs, text = work.validation
    dev = text * min(1, _EXPORT_LINES / (pairs or 1))
    time = {"weights": weights, "products": length * weights * dev}
    return Formula(1, {"weights": weights, "dev": length * dev}, time)


def _translate(work: Workload, threads: int) -> Formula:
    net, beam, threads = network(work), work.config.translate.beam, _useful(work, threads)
    loaded = {"weights": net.weights / 1e6, "words": work.train.words}
    memory = loaded | {
        "lines": min(work.largest_set, _TRANSLATED_AT_ONCE),
        "search": threads * beam * net.decoder_layers * net.width / 1e3,
        "logits": threads * beam * net.vocabulary / 1e6,
    }
    written = _output_length(work) * work.held_out_text * beam
    time = {"products": written * loaded["weights"], "logits": written * net.vocabulary / 1e6}
    return Formula(threads, memory, loaded | time | {"text": work.held_out_text}, threads)


def held_out_shard_names(work: Workload) -> list[str]:
    count = pretrained.held_out_shards(work)
    return [f"{number}-of-{count}" for number in range(1, count + 1)]


def _translate_or_join(work: Workload, threads: int) -> Formula:
    if pretrained.held_out_shards(work):
        return Formula(1, {"base": 150, "text": 200 * work.held_out_text}, {"base": 10})
    return pretrained.translate(work, threads)


def _translate_shard(work: Workload, threads: int) -> Formula:
    shards = pretrained.held_out_shards(work)
    return pretrained.translate(work, 1 if work.on_gpu else threads, 1 / shards)


_TRAIN = Step("train", "train.train:train", TRAIN, _train, in_trainer=True, trains=True)
_EXPORT = Step("export", "train.export:export", TRAIN, _export, target="all", in_trainer=True)
_TRANSLATE = Step("translate", "model.files:translate", TRANSLATE, _translate, target="all")
TRANSLATING = _TRANSLATE.with_pretrained(pretrained.translate)
TRANSLATE_SHARD = Step(
    "translate_shard",
    "model.files:translate_shard",
    TRANSLATE,
    _translate_shard,
    wildcards={"shard": lambda work: held_out_shard_names(work) or ["1-of-1"]},
    fitted_as="translate_published",
)
"""It runs only for a model that would take one job hours to translate the held-out sets."""
MIX = Step("mix", "train.mix:mix", TRAIN, _mix, for_each_pair=True)
"""It runs only for a training whose corpora have weights or tags."""

STEPS = (
    _TRAIN.with_pretrained(pretrained.train),
    _EXPORT.with_pretrained(pretrained.export),
    _TRANSLATE.with_pretrained(_translate_or_join),
)


def _apply(work: Workload, threads: int) -> Formula:
    rows, corpus = work.vocabulary / 1e6, work.corpus
    memory = {"base": 75, "vocabulary": 1200 * rows, "words": 400 * min(corpus.words, 0.5)}
    time = {"base": 5, "text": 2 * corpus.text, "weights": network(work).weights / 1e8}
    return Formula(1, memory, time)


_APPLY = Step("apply_parent", "train.finetuning:apply", PARENT, _apply)
FROM_PARENT = SubwordSteps(
    "parent", PARENT, (_APPLY.with_pretrained(pretrained.apply_parent, in_trainer=True),)
)
