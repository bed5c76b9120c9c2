"""Plans the GPU trials of a run: one for each largest model that the site has not yet passed."""

import json
import math
import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from nmtflow.cluster import floors
from nmtflow.cluster.gpus import place_of
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Trial
from nmtflow.cluster.site import JobSpec, Site
from nmtflow.cluster.trials import RULE
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.gpus import trainings
from nmtflow.plan.graph import Graph
from nmtflow.plan.project import Project
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.network import network, subwords
from nmtflow.plan.steps.commands import trainer_command
from nmtflow.runtime import console
from nmtflow.runtime.envs import verdicts
from nmtflow.runtime.envs.verdicts import Question
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.request import Estimate, Request

# Most of it is for importing torch and reading a parent from a cold network disk.
_MINUTES, _LEAST_MINUTES = 10, 3
_MEMORY_MARGIN = 1.25
_SUBWORDS_PER_WORD = 2
# How many times as long as the usual line the longest is taken to be, at most. A batch that counts
# sentences grows with their length, and too long a guess would stop a training that fits.
_LONGEST = {"tokens": 10, "sents": 3}
_CHANGE_THE_MEMORY = ("model_dtype", "gradient_checkpointing", "optim", "max_relative_positions")


class _Training(NamedTuple):
    job: Job
    experiment: Experiment
    spec: JobSpec
    question: Question


def _lengths(experiment: Experiment) -> tuple[int, int]:
    """Return about how many subwords a usual line has, and the longest."""
    most = _SUBWORDS_PER_WORD * experiment.config.filter.max_tokens
    usual = max(1, min(most, round(subwords(experiment.workload.train.pair_bytes / 1e6))))
    by_sentences = experiment.train.trainer_options()["batch_type"] == "sents"
    return usual, min(most, usual * _LONGEST["sents" if by_sentences else "tokens"])


def _options(job: Job, experiment: Experiment) -> dict[str, Any]:
    """Return the training's options, with the part of a step that one of its GPUs gets."""
    options = experiment.train.trainer_options()
    batches = network(experiment.workload).batches_per_update / (
        job.request.gpus * job.request.nodes
    )
    options.pop("accum_steps", None)
    options["accum_count"] = [math.ceil(batches)]
    if batches < 1 and isinstance(options["batch_size"], int):
        options["batch_size"] = math.ceil(batches * options["batch_size"])
    return options


def _question(job: Job, experiment: Experiment, place: str, project: Project) -> Question:
    net, options = network(experiment.workload), experiment.train.trainer_options()
    sizes = {
        "weights": net.weights,
        "vocabulary": net.vocabulary,
        "width": net.width,
        "feed_forward": net.feed_forward,
        "layers": net.layers,
        "heads": heads if isinstance(heads := options.get("heads"), int) else 0,
        "tokens": net.per_process(job.request.gpus * job.request.nodes)[1],
        "longest": _lengths(experiment)[1],
    }
    software = [
        project.environment(experiment).python,
        project.config.cluster.placement(gpus=1).setup,
        experiment.parent.architecture.family
        if experiment.is_published and experiment.parent
        else "",
        [options.get(name) for name in _CHANGE_THE_MEMORY],
    ]
    return Question(place, digest(software), {name: round(size) for name, size in sizes.items()})


def _about_parent(experiment: Experiment, project: Project) -> dict[str, object]:
    """Return the options for a published model. One that the run makes is tried by its origin."""
    if not (experiment.is_published and (parent := experiment.parent)):
        return {}
    while parent.experiment and (older := project.experiments[parent.experiment].parent):
        parent = older
    about = {"languages": [experiment.config.source, experiment.config.target]}
    return {"parent": parent.folder, "about": json.dumps(experiment.needs_of_parent | about)}


def _trial(largest: _Training, served: list[_Training], project: Project) -> Trial:
    experiment, output = largest.experiment, project.output
    name = f"{RULE}-{experiment.trained_as}"
    verdict, log = output.trials / f"{experiment.trained_as}.json", output.log(name)
    options = _about_parent(experiment, project) | {
        "log": log,
        "question": json.dumps(asdict(largest.question)),
        "settings": json.dumps(_options(largest.job, experiment), sort_keys=True),
        "backend": experiment.backend,
        "vocabulary": max(1, round(experiment.workload.vocabulary)),
        "verdict": verdict,
    }
    words = ["check.trial.attempt:attempt", *(f"--{key}={value}" for key, value in options.items())]
    words += ["--lengths", *map(str, _lengths(experiment))]
    step = f"{trainer_command(project.environment(experiment))} {shlex.join(words)}"
    mb = gpu.process_mb(network(experiment.workload))
    request = Request(1, round(_MEMORY_MARGIN * mb), _MINUTES, gpus=1)
    estimate = Estimate(request, round(mb), _LEAST_MINUTES, "a short trial")
    estimate = floors.raised(estimate, project.config.cluster)
    job = Job(
        rule=RULE,
        name=name,
        command=f"{step} || {python_module('nmtflow.cluster.after_trial', output.root)}",
        log=Path(log),
        request=estimate.request,
        estimate=estimate,
        work=digest([asdict(largest.question), project.config.cluster.placement(1).model_dump()]),
    )
    return Trial(
        job=job,
        verdict=verdict,
        trainings=[each.job.name for each in served],
        as_large=[each.job.name for each in served if each.question == largest.question],
    )


def wanted(graph: Graph, site: Site) -> list[tuple[Trial, JobSpec]]:
    """Return the trials that the run's trainings still need, each placed beside its training.

    This warns of one that has failed before, since nothing that decides it has changed.
    """
    project, untried = graph.project, []
    passed = [v.question for v in verdicts.known(project.output.trials) if v.result == "passed"]
    for job, experiment in trainings(graph):
        with suppress(UserError):  # A job that fits no partition is refused elsewhere.
            spec = site.resolve(job)
            question = _question(job, experiment, place_of(spec, site), project)
            if not any(each.covers(question) for each in passed):
                untried.append(_Training(job, experiment, spec, question))
    found = []
    while untried:
        largest = max(untried, key=lambda each: list(each.question.sizes.values()))
        served = [each for each in untried if largest.question.covers(each.question)]
        untried = [each for each in untried if not largest.question.covers(each.question)]
        trial = _trial(largest, served, project)
        last = verdicts.read(trial.verdict)
        if last and last.stops_training and last.question == largest.question:
            console.warn(f"{trial.job.shown} failed last time with these settings: {last.message}")
        with suppress(UserError):  # The place may take no job with a single GPU.
            found.append((trial, site.beside(largest.spec).resolve(trial.job)))
    return found
