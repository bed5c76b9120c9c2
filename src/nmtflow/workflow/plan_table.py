"""Each job's request, and where each of its figures came from."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from textwrap import indent
from typing import Any

from tabulate import tabulate

from nmtflow.check import advice
from nmtflow.check.gpus import too_small_ones, wanted_trials
from nmtflow.cluster import slurm, table, trials
from nmtflow.cluster.job import Job, JobSpec
from nmtflow.cluster.ledger import Ledger, Run, earlier_tries, with_raised_request
from nmtflow.cluster.site import Site, violations
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.forecast import FINISHED
from nmtflow.plan.ownership import refusals
from nmtflow.plan.project import Graph, Project
from nmtflow.runtime import console
from nmtflow.runtime.console import some_of
from nmtflow.runtime.cuda import BUILDS
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import Request

FORMAT = 1
_NAMES = {
    "threads": "CPUs",
    "mem_mb": "memory",
    "minutes": "time",
    "gpus": "GPUs",
    "nodes": "nodes",
}


def _sources(job: Job, tried: Job, spec: JobSpec) -> dict[str, str]:
    sources = {}
    for field, amount in asdict(spec.request).items():
        source = "config" if field in ("gpus", "nodes") else job.estimate.source
        source = job.estimate.raised.get(field, source)
        wanted = getattr(tried.request, field)
        if wanted != getattr(job.request, field):
            source = "raised after the last try"
        elif field in job.own:
            source = "your own figure"
        if amount != wanted:
            source += f", {'cut' if amount < wanted else 'raised'} to fit {spec.set_by[field]}"
        sources[field] = source
    return sources


def _planned(job: Job, needed: bool, site: Site | None, run: Run) -> dict[str, Any]:
    tried = with_raised_request(job, earlier_tries(job, run.entries.get(job.name)))
    spec, partition = JobSpec("", tried.request, []), None
    with suppress(UserError):  # It is among the plan's problems.
        if site and needed:
            partition = (spec := site.resolve(tried)).partition
    return {
        "name": job.name,
        "title": job.shown,
        "rule": job.rule,
        "needed": needed,
        "partition": partition,
        "whole_node": spec.whole_node,
        **asdict(spec.request),
        "sources": _sources(job, tried, spec),
    }


def _mixture(experiment: Experiment) -> list[dict[str, Any]]:
    return [
        {"name": name + f" ({direction.arrow})" * experiment.has_several, **part._asdict()}
        for direction, mixture in experiment.mixtures.items()
        for name, part in zip(mixture.names, mixture.expected, strict=True)
        if part.pairs or not (experiment.has_several or experiment.rounds)
    ]


def _directions(experiment: Experiment) -> list[dict[str, Any]]:
    return [
        each.languages._asdict()
        | {key: getattr(each, key) for key in ("pairs", "share", "zero_shot")}
        for each in experiment.directions
        if experiment.has_several
    ]


def _training(job: Job, needed: bool, project: Project) -> dict[str, Any]:
    known: dict[str, Any] = {"expected_minutes": job.estimate.least_minutes}
    if not job.progress:
        return known | {"training": None, "why": "", "choices": [], "mixture": [], "directions": []}
    name = job.progress.parent.name
    found = (project.requests.forecasts.get(name) if needed else None) or FINISHED
    experiment = project.experiments[name]
    known |= {"choices": [each._asdict() for each in experiment.choices]}
    known |= {"directions": _directions(experiment)}
    return known | {"training": found.kind, "why": found.words, "mixture": _mixture(experiment)}


def _trials(graph: Graph, site: Site, run: Run) -> Iterator[dict[str, Any]]:
    """Yield the GPU trials that are in the queue, or that a submission would put there."""
    queued = {entry.job.name for entry in run.everything() if entry.outcome is None}
    for trial, spec in wanted_trials(graph, site):
        if trial.job.name in queued or not queued.issuperset(trial.trainings):
            planned = _planned(trial.job, True, site.beside(spec), run)
            more = {"why": table.about_trial(trial.job.shown, trial.trainings), "after": []}
            yield planned | _training(trial.job, True, graph.project) | more


def _about_trainer(project: Project) -> str:
    """Say which torch the GPUs get, if nmtflow builds one for them."""
    environment = project.requests.trainer_environment
    if not (project.requests.on_gpus and environment.requirements):
        return ""
    names = sorted({gpu.name for gpu in project.requests.gpus})
    suited = f", for {some_of(names)}" if names else ""
    built = (
        "" if environment.python.exists() else " The first run downloads it, which takes minutes."
    )
    build = BUILDS[project.requests.build]
    return f"GPUs get torch {build.torch} (`{build.name}`){suited}.{built}"


def plan(graph: Graph) -> dict[str, Any]:
    project, ledger = graph.project, Ledger(graph.project.output.root)
    site = Site(project.config.cluster, project.config.check) if slurm.reachable() else None
    problems = [*refusals(graph.written), *advice.refusals(project)]
    run, needed = ledger.read(), {job.name for job in graph.needed}
    if site:
        site.partitions  # noqa: B018 (if Slurm is down, fail once and not for each job)
        site.jobs_to_queue = len(needed)
        problems += violations(site, graph.needed) if site.check else []
    problems += too_small_ones(graph, site) if project.config.check else []
    if site and run.entries:
        ledger.catch_up(run)
    jobs = [
        _planned(job, job.name in needed, site, run)
        | _training(job, job.name in needed, project)
        | {"after": list(job.after)}
        for job in graph.jobs
    ]
    jobs += _trials(graph, site, run) if site else []
    for warning in advice.warnings(project):
        console.warn(warning)
    found = {"format": FORMAT, "jobs": jobs, "problems": list(map(str, problems))}
    found["outdated"] = project.choices.notice()
    return found | {"trainer": _about_trainer(project) if graph.needs_trainer else ""}


def _origin(sources: dict[str, str]) -> str:
    """Name the source of most figures, and then the exceptions."""
    shown = {_NAMES[field]: source for field, source in sources.items() if source != "config"}
    usual = max(shown.values(), key=list(shown.values()).count)
    others = {name: s.removeprefix(f"{usual}, ") for name, s in shown.items() if s != usual}
    return "; ".join([usual, *(f"{name}: {source}" for name, source in others.items())])


def _about_directions(jobs: list[dict[str, Any]]) -> Iterator[str]:
    alike = defaultdict(list)
    for job in (job for job in jobs if job["directions"] and job["needed"]):
        rows = (
            (
                "{source}>{target}".format(**each),
                "zero-shot" if each["zero_shot"] else f"{each['pairs']:,} pairs",
                f"{each['share']:.1%}" * (not each["zero_shot"]),
            )
            for each in job["directions"]
        )
        alike[tuple(rows)].append(job["title"])
    for shown, titles in alike.items():
        yield f"Before cleaning, the directions of {some_of(titles)} have these pairs and shares:"
        aligned = ["left", "right", "right"]
        yield (
            indent(tabulate(shown, tablefmt="plain", colalign=aligned, disable_numparse=True), "  ")
            + "\n"
        )


def _about_mixtures(jobs: list[dict[str, Any]]) -> Iterator[str]:
    alike = defaultdict(list)
    for job in (job for job in jobs if job["mixture"] and job["needed"]):
        rows = (
            (
                f"{each['share']:.0%}",
                f"{each['pairs']:,} pairs x {each['repeat']:.3g}",
                each["name"] + ", tagged" * each["tagged"],
            )
            for each in job["mixture"]
        )
        alike[tuple(rows)].append(job["title"])
    for shown, titles in alike.items():
        yield f"Before cleaning, an epoch of {some_of(titles)} has about:"
        lines = tabulate(shown, tablefmt="plain", colalign=["right"] * 2, disable_numparse=True)
        yield indent(lines, "  ") + "\n"


def _about_trainings(jobs: list[dict[str, Any]]) -> Iterator[str]:
    alike = defaultdict(list)
    for job in jobs:
        if job["choices"] and job["needed"]:
            alike[tuple(tuple(each.values()) for each in job["choices"])].append(job["title"])
    for choices, titles in alike.items():
        yield f"For {some_of(titles)}, `auto` chose:"
        yield indent(tabulate(choices, tablefmt="plain", disable_numparse=True), "  ") + "\n"
    for job in jobs:
        minutes = job["expected_minutes"]
        time = (
            f"{minutes} minute{'s' * (minutes > 1)}"
            if minutes < 100
            else f"{minutes / 60:.0f} hours"
        )
        expected = f" All its steps take about {time}." * (job["training"] in ("afresh", "resumed"))
        yield f"{job['title']} {job['why']}{expected}"


def as_table(planned: dict[str, Any]) -> str:
    jobs, rows = planned["jobs"], []
    for job in jobs:
        request = Request(**{field: job[field] for field in _NAMES})
        where = (job["partition"] or "") if job["needed"] else "(done)"
        rows.append((job["title"], where, *table.sizes(request), _origin(job["sources"])))
    headers = ("job", "partition", *table.SIZES, "from")
    aligned = ("left", "left", *["right"] * len(table.SIZES), "left")
    lines = [tabulate(rows, headers, colalign=aligned, disable_numparse=True), ""]
    lines += _about_directions(jobs)
    lines += _about_mixtures(jobs)
    lines += _about_trainings([job for job in jobs if job["training"]])
    lines += [job["why"] for job in jobs if job["rule"] == trials.RULE]
    lines += filter(None, [planned["trainer"], planned["outdated"]])
    lines += table.about_whole_nodes([job["title"] for job in jobs if job["whole_node"]])
    steps = [job for job in jobs if job["rule"] != trials.RULE]
    lines.append(f"{sum(job['needed'] for job in steps)} of {len(steps)} jobs have to run.")
    if planned["problems"]:
        lines += ["A submission would be refused.", *(f"\n{each}" for each in planned["problems"])]
    return "\n".join(lines)
