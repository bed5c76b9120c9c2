"""Finds a torch that cannot use the GPUs, warns of wasted GPUs, and plans the GPU trials.

A run gets one GPU trial for each largest model that the site has not yet passed.
"""

import json
import math
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

from nmtflow.check.scratch import job_shell, passed, scratch_folder
from nmtflow.cluster.gpus import place_of, possible_gpus, possible_nodes
from nmtflow.cluster.job import Job, JobSpec, with_floors
from nmtflow.cluster.ledger import Trial
from nmtflow.cluster.placement import LARGEST_GB, gpu_gigabytes
from nmtflow.cluster.sbatch import user_sets
from nmtflow.cluster.site import Site, split_commas
from nmtflow.cluster.trials import RULE
from nmtflow.config.trainer_options import CHANGE_THE_MEMORY
from nmtflow.model import cublas
from nmtflow.model.architecture import USABLE_MEMORY
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Graph, Project
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.formula import network, subwords
from nmtflow.runtime import console, cuda
from nmtflow.runtime.cuda import Question, known_verdicts, read_verdict
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.request import Estimate, Request
from nmtflow.train import launch

# Most of it is for importing torch and reading a parent from a cold network disk.
_MINUTES, _LEAST_MINUTES = 10, 3
_MEMORY_MARGIN = 1.25
_SUBWORDS_PER_WORD = 2
# How many times as long as the usual line the longest is taken to be, at most. A batch that counts
# sentences grows with their length, and too long a guess would stop a training that fits.
_LONGEST = {"tokens": 10, "sents": 3}
_TRANSLATING = ("synthesize", "translate_shard")


def torch_for_cpus(project: Project) -> list[UserError]:
    """Return an error if the torch that is to train on a GPU is built for CPUs alone."""
    environment = project.requests.trainer_environment
    setup = project.config.cluster.placement(1).setup
    cache = passed("torch for GPUs", environment, setup, environment.has_cuda)
    if cache.read() or not environment.python.exists():
        return []
    # The check of the training options reports a trainer that does not start.
    with suppress(UserError), scratch_folder() as folder:
        step = "train.devices:describe_torch"
        launch.call(environment, step, job_shell(setup, folder), result=folder / "found")
        if not (found := read_json(folder / "found"))["for_gpus"]:
            advice = (
                "Name one with a torch for CUDA in `cluster.trainer_python`, or remove that key"
            )
            if environment.requirements:
                advice = "See in `pip config list` why pip took that, mend it and delete the folder"
            return [
                UserError(
                    f"training asks for a GPU, but torch {found['version']} in {environment.folder}"
                    f" is built for CPUs alone.\n{advice}. To train on CPUs, set `train.gpus: 0`."
                )
            ]
        cache.write()
    return []


def warn_of_unusable_ones(graph: Graph, site: Site) -> None:
    """Warn if a training may get a GPU that its torch cannot use, by its name or by a trial."""
    if site.cluster.trainer_python:
        return
    build = cuda.BUILDS[graph.project.requests.build]
    known = known_verdicts(graph.project.output.trials)
    specs = (site.resolve(job) for job, _ in trainings(graph))
    gpus = {gpu for spec in specs for gpu in possible_gpus(spec, site, known)}
    if gpu := min(filter(build.why_not, gpus), default=None):
        console.warn(
            f"the torch of `{build.name}` cannot use a GPU that training may get ({gpu.name}): "
            f"{build.why_not(gpu)}.\n{cuda.advice(gpus)}"
        )


def warn_of_idle_ones(graph: Graph, site: Site) -> None:
    """Warn if steps that use no GPU would be given one, or be sent to nodes that have one."""
    if user_sets("gres", site.cluster) and any(not job.request.gpus for job in graph.needed):
        console.warn(
            "`cluster.sbatch` asks for GPUs for every job, also for steps that use none.\n"
            "To ask only for the training, move that argument to `cluster.gpu.sbatch`."
        )
    named = set(split_commas(site.cluster.partition))
    without = {each.name for each in site.partitions if not (each.has_gpus or each.hidden)}
    if named and without and not named & without and any(not j.request.gpus for j in graph.needed):
        console.warn(
            "`cluster.partition` sends steps that need no GPU to a partition with GPUs.\n"
            "To send only the training there, name it in `cluster.gpu.partition`."
        )


def warn_of_missing_cublas(graph: Graph) -> None:
    """Warn if text is to be translated on GPUs, and their library may be missing."""
    translates = any(job.request.gpus and job.rule.endswith(_TRANSLATING) for job in graph.needed)
    if translates and not cublas.is_installed(graph.project.requests.trainer_environment.folder):
        console.warn(cublas.MISSING)


class _Training(NamedTuple):
    job: Job
    experiment: Experiment
    spec: JobSpec
    question: Question


def _lengths(experiment: Experiment) -> tuple[int, int]:
    """Return about how many subwords a usual line has, and the longest."""
    most = _SUBWORDS_PER_WORD * experiment.config.filter.max_tokens
    usual = max(1, min(most, round(subwords(experiment.workload.train.pair_bytes / 1e6))))
    by_sentences = experiment.config.train.trainer_options()["batch_type"] == "sents"
    return usual, min(most, usual * _LONGEST["sents" if by_sentences else "tokens"])


def _options(job: Job, experiment: Experiment) -> dict[str, Any]:
    """Return the training's options, with the part of a step that one of its GPUs gets."""
    options = experiment.config.train.trainer_options()
    batches = network(experiment.workload).batches_per_update / (
        job.request.gpus * job.request.nodes
    )
    options.pop("accum_steps", None)
    options["accum_count"] = [math.ceil(batches)]
    if batches < 1 and isinstance(options["batch_size"], int):
        options["batch_size"] = math.ceil(batches * options["batch_size"])
    return options


def _question(job: Job, experiment: Experiment, place: str, project: Project) -> Question:
    net, options = network(experiment.workload), experiment.config.train.trainer_options()
    sizes = {
        "weights": net.weights,
        "vocabulary": net.vocabulary,
        "width": net.width,
        "feed_forward": net.feed_forward,
        "layers": net.layers,
        "heads": heads if isinstance(heads := options.get("heads"), int) else 0,
        "tokens": net.per_process(job.request.gpus * job.request.nodes)[1],
        "longest": _lengths(experiment)[1] * (1 + experiment.config.train.shots),
    }
    software = [
        project.requests.environment(experiment).python,
        project.config.cluster.placement(gpus=1).setup,
        experiment.parent.architecture.family
        if experiment.is_pretrained and experiment.parent
        else "",
        [options.get(name) for name in CHANGE_THE_MEMORY],
    ]
    return Question(place, digest(software), {name: round(size) for name, size in sizes.items()})


def _about_parent(experiment: Experiment, project: Project) -> dict[str, object]:
    """Return the options for a pretrained model. One that the run makes is tried by its origin."""
    if not (experiment.is_pretrained and (parent := experiment.parent)):
        return {}
    while parent.experiment and (older := project.experiments[parent.experiment].parent):
        parent = older
    about = {"languages": [experiment.config.source, experiment.config.target]}
    return {"parent": parent.folder, "about": json.dumps(experiment.needs_of_parent | about)}


def _trial(largest: _Training, covered: list[_Training], project: Project) -> Trial:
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
    words = ["check.trial:attempt", *(f"--{key}={value}" for key, value in options.items())]
    words += ["--lengths", *map(str, _lengths(experiment))]
    step = f"{launch.command(project.requests.environment(experiment))} {shlex.join(words)}"
    mb = gpu.process_mb(network(experiment.workload))
    request = Request(1, round(_MEMORY_MARGIN * mb), _MINUTES, gpus=1)
    estimate = Estimate(request, round(mb), _LEAST_MINUTES, "a short trial")
    job = Job.sized(
        RULE,
        with_floors(estimate, project.config.cluster),
        name=name,
        command=f"{step} || {python_module('nmtflow.cluster.trials', output.root)}",
        log=log,
        work=digest([asdict(largest.question), project.config.cluster.placement(1).model_dump()]),
    )
    return Trial(
        job=job,
        verdict=verdict,
        trainings=[each.job.name for each in covered],
        as_large=[each.job.name for each in covered if each.question == largest.question],
    )


def wanted_trials(graph: Graph, site: Site) -> list[tuple[Trial, JobSpec]]:
    """Return the trials that the run's trainings still need, each placed beside its training.

    This warns of one that has failed before, since nothing that decides it has changed.
    """
    project, untried = graph.project, []
    passed = [v.question for v in known_verdicts(project.output.trials) if v.result == "passed"]
    for job, experiment in trainings(graph):
        with suppress(UserError):  # A job that fits no partition is refused elsewhere.
            spec = site.resolve(job)
            question = _question(job, experiment, place_of(spec, site), project)
            if not any(each.covers(question) for each in passed):
                untried.append(_Training(job, experiment, spec, question))
    found = []
    while untried:
        largest = max(untried, key=lambda each: list(each.question.sizes.values()))
        covered = [each for each in untried if largest.question.covers(each.question)]
        untried = [each for each in untried if not largest.question.covers(each.question)]
        trial = _trial(largest, covered, project)
        last = read_verdict(trial.verdict)
        if last and last.stops_training and last.question == largest.question:
            console.warn(f"{trial.job.shown} failed last time with these settings: {last.message}")
        with suppress(UserError):  # The place may take no job with a single GPU.
            found.append((trial, site.beside(largest.spec).resolve(trial.job)))
    return found


def trainings(graph: Graph) -> Iterator[tuple[Job, Experiment]]:
    """Yield each job that will train on GPUs, with an experiment that it serves."""
    for job in (j for j in graph.needed if j.request.gpus and not j.rule.endswith(_TRANSLATING)):
        owners = (graph.project.experiments[name] for name in sorted(job.owners))
        if owner := next((each for each in owners if each.config.train.on_gpu), None):
            yield job, owner


def too_small_ones(graph: Graph, site: Site | None) -> Iterator[UserError]:
    """Yield an error for each pretrained model that cannot fit on a GPU that it may get."""
    for job, experiment in trainings(graph):
        if not (experiment.is_pretrained and experiment.parent and experiment.workload.parent):
            continue
        sizes = {"the largest known": LARGEST_GB}
        with suppress(UserError):  # A job that fits no partition is refused elsewhere.
            for types, features in possible_nodes(site.resolve(job), site) if site else ():
                sizes |= {each: gpu_gigabytes(each, features) or LARGEST_GB for each in types}
        shape, net = experiment.workload.parent, network(experiment.workload)
        tokens = net.per_process(job.request.gpus * job.request.nodes)[1]
        needed = shape.gpu_gigabytes(tokens, True) / USABLE_MEMORY
        smallest = min(sizes, key=sizes.__getitem__)
        if needed <= sizes[smallest]:
            continue
        larger = sorted(name for name in list(sizes)[1:] if sizes[name] >= needed)
        advice = f"Set `cluster.gpu_type: {larger[0]}`" if larger else "Choose a smaller model"
        advice += "" if shape.rank else ", or set `train.lora: true`"
        if shape.gpu_gigabytes(tokens / 8, True) / USABLE_MEMORY <= sizes[smallest]:
            advice += ", or lower `batch_size` and raise `accum_count` in `train.options`"
        yield UserError(
            f"{job.shown}: fine-tuning {experiment.parent.name} needs "
            f"about {needed:.0f} GB on each GPU, even with gradient checkpointing. It may get one "
            f"with {sizes[smallest]} GB ({smallest}), and more GPUs do not share that.\n{advice}."
        )
