"""Finds the settings of an experiment that suit its corpus or its parent badly."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from os.path import realpath

from nmtflow.config.train import Train
from nmtflow.data.corpora import local_files
from nmtflow.model.architecture import OWN
from nmtflow.model.parent import Parent
from nmtflow.plan import finetuning, recipes
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.network import Network, network
from nmtflow.runtime.cuda import Gpu
from nmtflow.runtime.languages import base_language

_TOO_MANY_TIMES = 4
_TIMES_THE_USUAL_RATE = 20
_LATEST_VALIDATION_EPOCH, _LATEST_WARMUP_EPOCH = 25, 50


def not_fetched(model: str) -> str:
    return f"{model} is not fetched yet, so its size is a guess. `nmtflow check` fetches it."


def _automatic(experiment: Experiment) -> Train:
    train = Train(preset="auto", gpus=experiment.config.train.gpus)
    return recipes.written_out(train, experiment.corpus_size)


def _layer_weights(net: Network) -> float:
    return replace(net, vocabulary=0).weights


def _misfit_rate(experiment: Experiment, parent: Parent) -> Iterator[str]:
    train = experiment.config.train.model_copy(update={"options": {}})
    usual_train = finetuning.written_out(train, parent, experiment.corpus_size)
    own, usual = (finetuning.highest_rate(each, parent) for each in (experiment.train, usual_train))
    if own and usual and max(own / usual, usual / own) > _TIMES_THE_USUAL_RATE:
        said = f"the learning rate rises to {own:.1g}, where about {usual:.1g} suits {parent.name}."
        noam = " For your own models, `learning_rate` is a factor of the Noam schedule."
        default = f" Without your `learning_rate`, it is {usual_train.options['learning_rate']}."
        yield said + noam * (parent.architecture.family == OWN) + default


def misfit_direction(experiment: Experiment) -> Iterator[str]:
    """Yield a warning if a published model is scored in a direction that it was not made for."""
    parent, config = experiment.parent, experiment.config
    if not parent or parent.languages or experiment.trains or config.train.prefix is not None:
        return
    own = base_language(config.source), base_language(config.target)
    known = [tuple(map(base_language, each)) for each in parent.published_for]
    if known and own not in known:
        yield (
            f"{parent.name} was made for {', '.join(map('-'.join, known))}, and not for "
            f"{'-'.join(own)}. Check the model, `source` and `target`."
        )


def _validates_on_a_test(experiment: Experiment) -> Iterator[str]:
    corpora = experiment.corpora
    files = set(map(realpath, local_files(corpora.validation)))
    for name, each in corpora.own.items() if files else ():
        if name != "dev" and files & set(map(realpath, local_files(each))):
            yield (
                f"`train.dev` is the set `{name}`, so the weights are chosen on that set and its "
                "score will be too high. Validate on other pairs."
            )


def misfits(experiment: Experiment) -> Iterator[str]:
    """Yield each way in which the user's settings suit the corpus badly, with what to do."""
    size, work = experiment.corpus_size, experiment.workload
    yield from _validates_on_a_test(experiment)
    if work.train.pairs and not size.pairs:
        yield (
            f"`dev` and `test` take {sum(experiment.config.drawn.values()):,} pairs, and the "
            f"corpora have about {1e6 * work.train.pairs:,.0f}. Lower them, or add text."
        )
    if experiment.parent and experiment.parent.digest is not None:
        yield from _misfit_rate(experiment, experiment.parent)
    if experiment.parent or not size.pairs:  # A corpus that is not fetched yet has no pairs.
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


def idle_gpus(experiment: Experiment, gpus: Collection[Gpu]) -> Iterator[str]:
    """Yield a warning if fewer GPUs of the type that it may get would train about as fast."""
    train, pace = experiment.train, gpu.slowest(gpus)
    per_node, nodes = gpu.as_fast_with(experiment.workload, pace)
    if per_node * nodes < (asked := train.gpus * train.nodes):
        fewer = {"gpus": per_node, "nodes": nodes}
        keys = [f"`train.{key}: {n}`" for key, n in fewer.items() if n < getattr(train, key)]
        yield (
            f"{asked} GPUs{f' ({pace.card})' * bool(pace.card)} would hardly be faster than "
            f"{per_node * nodes}, because each gets too little of a step. Set "
            f"{' and '.join(keys)}, or raise `accum_count` in `train.options`."
        )


def what_auto_would_choose(experiment: Experiment) -> str:
    """Return the one line that a config without `defaults` gets from the check."""
    size, train = experiment.corpus_size, _automatic(experiment)
    options, merges = train.trainer_options(), recipes.merges(size, train.gpus)
    return (
        f"With `defaults: 2`, these {size.pairs:,} pairs would get {merges:,} merges, "
        f"{options['enc_layers']} + {options['dec_layers']} layers of width "
        f"{options['hidden_size']} and up to {train.steps:,} steps."
    )
