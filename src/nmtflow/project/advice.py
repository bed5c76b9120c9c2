"""Compares an experiment's own settings with what `auto` would choose for its corpus."""

from collections.abc import Iterator
from dataclasses import replace

from nmtflow.config import recipes
from nmtflow.config.train import Train
from nmtflow.project.experiment import Experiment
from nmtflow.sizing.network import Network, network

_TOO_MANY_TIMES = 4
_LATEST_VALIDATION_EPOCH, _LATEST_WARMUP_EPOCH = 25, 50


def _automatic(experiment: Experiment) -> Train:
    train = Train(preset="auto", gpus=experiment.config.train.gpus)
    return recipes.written_out(train, experiment.corpus_size)


def _layer_weights(net: Network) -> float:
    return replace(net, vocabulary=0).weights


def misfits(experiment: Experiment) -> Iterator[str]:
    """Yield each way in which the user's settings suit the corpus badly, with what to do."""
    size, work = experiment.corpus_size, experiment.workload
    if experiment.parent or not size.pairs:  # Without pairs, it has yet to be fetched.
        return
    stage, pairs = experiment.tokenizer.stage, f"{size.pairs:,} pairs"
    suited = experiment.tokenizer.automatic_size(work.config, work.train)
    if work.size > _TOO_MANY_TIMES * suited:
        yield (
            f"`{stage.section}.{stage.size_key}: {work.size}` is too many for {pairs}, so most "
            f"subwords would hardly be seen. Set it to `auto`, which chooses {suited:,}."
        )
    config = work.config.model_copy(update={"train": _automatic(experiment)})
    own, best = network(work), network(replace(work, config=config))
    times = _layer_weights(own) / _layer_weights(best)
    per_epoch = size.tokens / (own.batch_tokens * own.batches_per_update)
    steps, faults = experiment.train.steps, []
    if times > _TOO_MANY_TIMES:
        faults.append(f"the model is {times:.0f} times as large as suits them")
    elif times < 1 / _TOO_MANY_TIMES and experiment.train.gpus and steps > per_epoch:
        faults.append(f"a model {1 / times:.0f} times as large would learn much more from them")
    if (epoch := min(steps, own.valid_steps) / per_epoch) > _LATEST_VALIDATION_EPOCH:
        faults.append(f"the first validation comes only in epoch {epoch:,.0f}")
    if (epoch := min(steps, own.warmup_steps) / per_epoch) > _LATEST_WARMUP_EPOCH:
        faults.append(f"the warm-up lasts until epoch {epoch:,.0f}")
    if faults:
        yield f"`train` suits {pairs} badly: {'; '.join(faults)}. Try `train.preset: auto`."


def what_auto_would_choose(experiment: Experiment) -> str:
    """Return the one line that a config without `defaults` gets from the check."""
    size, train = experiment.corpus_size, _automatic(experiment)
    options, merges = train.trainer_options(), recipes.merges(size, train.gpus)
    return (
        f"With `defaults: 2`, these {size.pairs:,} pairs would get {merges:,} merges, "
        f"{options['enc_layers']} + {options['dec_layers']} layers of width "
        f"{options['hidden_size']} and up to {train.steps:,} steps."
    )
