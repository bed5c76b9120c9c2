"""Warns of settings that suit a corpus, a parent or the GPUs badly, and of surprising work."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from nmtflow.config import migrations
from nmtflow.config.presets import is_noam_factor
from nmtflow.config.train import Train
from nmtflow.plan import finetuning, recipes, redraw
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.parents import misfit_direction
from nmtflow.plan.project import Project
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.formula import Network, network
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.runtime.console import some_of
from nmtflow.runtime.cuda import Gpu
from nmtflow.runtime.errors import UserError

_TOO_MANY_TIMES = 4
_TIMES_THE_USUAL_RATE = 20
_OWN_SCHEDULE = {"decay_method", "decay_steps", "start_decay_steps"}
_LATEST_VALIDATION_EPOCH, _LATEST_WARMUP_EPOCH = 25, 50


def _not_fetched(model: str) -> str:
    return f"{model} is not fetched yet, so its size is a guess. `nmtflow check` fetches it."


def _layer_weights(net: Network) -> float:
    return replace(net, vocabulary=0).weights


def _misfit_rate(experiment: Experiment, written: Train) -> Iterator[str]:
    """Yield a fault if the user's `learning_rate` is far from one with which a model learns."""
    size, gpus, parent = (
        experiment.corpus_size,
        bool(experiment.config.train.gpus),
        experiment.parent,
    )
    written = written.model_copy(update={"lora": bool(experiment.config.train.lora)})
    suited = (
        finetuning.from_parent(written, parent, size, gpus, lambda: 0)
        if parent
        else recipes.from_scratch(written, size, gpus)
    )["train.options"]["learning_rate"]
    rate, options = str(written.options.get("learning_rate")), experiment.config.train.options
    try:
        times = float(rate) / suited
    except ValueError:  # The trainer's own parser refuses that.
        return
    if times <= 0 or _OWN_SCHEDULE & written.options.keys():
        return
    if options.get("decay_method") == "noam" and not is_noam_factor(rate):
        yield (
            f"with this optimizer, `learning_rate: {rate}` is a factor of the Noam schedule, so "
            "the model would learn nothing.\nLeave it out, or give a plain rate with "
            "`decay_method: none`. If you do mean this factor, add `decay_method: noam`."
        )
    elif options.get("decay_method") != "noam" and times > _TIMES_THE_USUAL_RATE:
        decay = "decay_steps" if "decay_steps" in options else "start_decay_steps"
        yield (
            f"`learning_rate: {rate}` is far from the model's usual {suited:g}, so it would "
            f"{'forget what it knows' if parent else 'not learn'}.\nLower it, or leave it out. "
            f"If you do mean this rate, set `{decay}` too."
        )


def refusals(project: Project) -> list[UserError]:
    """Return an error for each training that is about to start, and could not learn."""
    found = defaultdict(list)
    for name, outlook in project.requests.forecasts.items():
        experiment, written = project.experiments[name], project.lineage.runs[name].config.train
        is_known = not experiment.parent or experiment.parent.digest is not None
        for fault in (
            _misfit_rate(experiment, written) if outlook.kind == "afresh" and is_known else ()
        ):
            found[fault].append(name)
    return [UserError(f"in {some_of(names)}, {fault}") for fault, names in found.items()]


def misfits(experiment: Experiment) -> Iterator[str]:
    """Yield each way in which the user's settings suit the corpus badly, with what to do."""
    size, work = experiment.corpus_size, experiment.workload
    if experiment.parent or not size.pairs:  # A corpus that is not fetched yet has no pairs.
        return
    tokenizer, pairs, gpus = experiment.tokenizer, f"{size.pairs:,} pairs", work.config.train.gpus
    suited = tokenizer.automatic_size(size, work.train, bool(gpus))
    if work.size > _TOO_MANY_TIMES * suited:
        yield (
            f"`{tokenizer.size_key}: {work.size}` is too many for {pairs}, so most "
            f"subwords would hardly be seen. Set it to `auto`, which chooses {suited:,}."
        )
    automatic = recipes.resolved(Train(), recipes.from_scratch(Train(), size, bool(gpus)), gpus)
    config = work.config.model_copy(update={"train": automatic})
    own, best = network(work), network(replace(work, config=config))
    times = _layer_weights(own) / _layer_weights(best)
    per_epoch = size.tokens / (own.batch_tokens * own.batches_per_update)
    steps, faults = experiment.config.train.steps, []
    if times > _TOO_MANY_TIMES:
        faults.append(f"the model is {times:.0f} times as large as suits them")
    elif times < 1 / _TOO_MANY_TIMES and experiment.config.train.gpus and steps > per_epoch:
        faults.append(f"a model {1 / times:.0f} times as large would learn much more from them")
    if (epoch := min(steps, own.valid_steps) / per_epoch) > _LATEST_VALIDATION_EPOCH:
        faults.append(f"the first validation comes only in epoch {epoch:,.0f}")
    if (epoch := min(steps, own.warmup_steps) / per_epoch) > _LATEST_WARMUP_EPOCH:
        faults.append(f"the warm-up lasts until epoch {epoch:,.0f}")
    if faults:
        yield f"`train` suits {pairs} badly: {'; '.join(faults)}. Try `train.preset: auto`."


def idle_gpus(experiment: Experiment, gpus: Collection[Gpu]) -> Iterator[str]:
    """Yield a warning if fewer GPUs of the type that it may get would train about as fast."""
    train, pace = experiment.config.train, gpu.slowest(gpus)
    per_node, nodes = gpu.as_fast_with(experiment.workload, pace)
    if per_node * nodes < (asked := train.gpus * train.nodes):
        fewer = {"gpus": per_node, "nodes": nodes}
        keys = [f"`train.{key}: {n}`" for key, n in fewer.items() if n < getattr(train, key)]
        yield (
            f"{asked} GPUs{f' ({pace.card})' * bool(pace.card)} would hardly be faster than "
            f"{per_node * nodes}, because each gets too little of a step. Set "
            f"{' and '.join(keys)}, or raise `accum_count` in `train.options`."
        )


def _about_new_sets(project: Project) -> Iterator[str]:
    """Yield a warning for each new test set that trains a model again, or that may."""
    runs, forecasts = project.experiments.values(), project.requests.forecasts
    afresh = (name for name, outlook in forecasts.items() if outlook.kind == "afresh")
    retrained = sorted(name for name in afresh if project.output.training(name).record.exists())
    for name in dict.fromkeys(n for e in runs for n in e.added.unread):
        yield (
            f"the new set `{name}` is not fetched yet. If the training data has some of its "
            "lines, that trains again. `nmtflow check` fetches it, and says."
        )
    overlapping: Counter[str] = Counter()
    for each in project.everything:
        overlapping |= Counter(each.added.overlapping)
    again = f", and {some_of(retrained)} will be trained again" if retrained else ""
    for name, count in overlapping.items():
        yield (
            f"the training data has {count:,} of the lines of the new set `{name}`. So it will "
            f"be prepared again without them{again}. To score on that set as things are, give "
            "it `allow_overlap: true`."
        )


def _about_other_models(project: Project) -> Iterator[str]:
    if (comet := project.evaluation.comet) and not comet.digest:
        yield _not_fetched(comet.name)
    parents = (each.parent for each in project.experiments.values() if each.parent)
    for name in dict.fromkeys(each.name for each in parents if each.digest is None):
        yield _not_fetched(name)
    scorers = {s.written: s for e in project.everything for s in e.scorers}
    scorers |= {each.encoder.written: each.encoder for each in project.lineage.alignments}
    for scorer in scorers.values():
        if unknown := scorer.unknown(project.config.languages):
            yield (
                f"{scorer.written} does not list `{unknown[0]}` among its languages, so "
                "`min_similarity` and `align` may drop good pairs. Choose another in "
                "`clean.similarity_model`; hf:sentence-transformers/LaBSE knows 109."
            )


def _about_trainings(project: Project) -> Iterator[str]:
    requests, found = project.requests, defaultdict(list)
    for name, outlook in requests.forecasts.items():
        if outlook.surprising:
            yield f"the training of {name} {outlook.words}"
        for misfit in misfits(project.experiments[name]) if outlook.kind == "afresh" else ():
            found[misfit].append(name)
    for name, experiment in project.experiments.items():
        for misfit in misfit_direction(experiment):
            found[misfit].append(name)
    for each in (e for e in requests.on_gpus if e.name in requests.forecasts):
        for misfit in () if requests.reuses(each) else idle_gpus(each, requests.gpus):
            found[misfit].append(each.name)
    for misfit, names in found.items():
        yield (f"in {some_of(names)}, {misfit}" if project.config.experiments else misfit)


def _about_unused_tokenizers(project: Project) -> Iterator[str]:
    runs = project.unresolved.runs()
    for name, tokenizer in TOKENIZERS.items():
        section = tokenizer.stage.name
        top = getattr(project.unresolved, section)
        own = (n for n, run in runs.items() if getattr(run.config, section) != top)
        others = (project.experiments[n] for n in own)
        if each := next((e for e in others if e.subword_steps is not tokenizer), None):
            why = "whose parent brings its own" if each.parent else f"without `tokenizer: {name}`"
            yield f"`{section}` has no effect on {each.name}, {why}."
        elif top.model_dump(exclude_defaults=True) and name not in project.tokenizers:
            why = f"no experiment has `tokenizer: {name}`"
            why = why if project.tokenizers else "the parent in `train.from` brings its tokenizer"
            yield f"`{section}` has no effect, because {why}."


def warnings(project: Project) -> Iterator[str]:
    """Yield a warning for each surprising training, and for settings that suit badly."""
    yield from _about_new_sets(project)
    yield from redraw.warnings(project)
    yield from _about_other_models(project)
    yield from _about_trainings(project)
    yield from migrations.misread_names(project.output, list(project.experiments))
    yield from _about_unused_tokenizers(project)
