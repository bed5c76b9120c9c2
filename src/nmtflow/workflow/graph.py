"""Turns Snakemake's graph, with any --set-resources and --set-threads, into the cluster's jobs."""

import re
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from nmtflow.cluster.job import Job
from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.plan.forecast import earlier_training, forecast
from nmtflow.plan.ownership import JobFiles
from nmtflow.plan.project import Graph, Project, job_name
from nmtflow.plan.requests import launcher
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.request import Estimate, Request
from nmtflow.workflow import internals
from nmtflow.workflow.wiring import Command, command_of, own_jobs

# The field of a request that each of Snakemake's resources sets.
FIELDS = {
    **dict.fromkeys(["mem_mb", "mem", "mem_mib"], "mem_mb"),
    **{"runtime": "minutes", "gpu": "gpus", "nodes": "nodes"},
}
_WORD = r"(?!attempt$|threads$)[\d.]* ?[A-Za-z][\w:]*"
# Snakemake takes a value for Python, so Slurm's 8-0 would be eight minutes.
_MISREAD = {
    "runtime": (r"\d+[-:][\d:]+|[A-Za-z]+", "minutes, or a time such as 90m, 2h or 8d"),
    "mem_mb": (_WORD, "a number of MB, or write mem=4G"),
    **dict.fromkeys(["gpu", "nodes", "threads"], (_WORD, "a number")),
}


def refuse_misread_values(workflow: Any) -> None:
    settings = workflow.resource_settings
    given = [(rule, "threads", value) for rule, value in settings.overwrite_threads.items()]
    for rule, resources in settings.overwrite_resources.items():
        given += [(rule, name, value) for name, value in resources.items()]
    for rule, name, value in given:
        written = str(getattr(value, "raw", value))
        if name in _MISREAD and re.fullmatch(_MISREAD[name][0], written):
            raise UserError(
                f"`{name}` of the rule {rule} is `{written}`.\nGive {_MISREAD[name][1]}."
            )


def refuse_unknown_names(workflow: Any) -> None:
    """Refuse rules and resources that Snakemake would ignore, so that the job failed again."""
    settings, rules = workflow.resource_settings, [rule.name for rule in workflow.rules]
    for name in {*settings.overwrite_resources, *settings.overwrite_threads} - {*rules}:
        near = get_close_matches(name.split("-")[0], rules, n=1, cutoff=0)[0]
        raise UserError(f"there is no rule `{name}` to set a request for. Did you mean `{near}`?")
    for name, resources in settings.overwrite_resources.items():
        for resource in {*resources.keys()} - {*FIELDS, "tmpdir"}:
            raise UserError(
                f"--set-resources {name}:{resource} would have no effect.\n"
                "Use mem_mb, runtime or gpu; --set-threads for CPUs; and the `cluster` keys."
            )


def name_of(planned: Any) -> str:
    """Return the name in the queue of `planned`, which here and below is Snakemake's own job."""
    return job_name(planned.rule.name, planned.wildcards).replace("/", "_")


def _amount(planned: Any, resource: str, least: int, default: int = 0) -> int:
    value, rule = planned.resources.get(resource, default), planned.rule.name
    if not isinstance(value, int) or value < least:
        raise UserError(
            f"the rule {rule} needs a whole number of at least {least} for `{resource}`, "
            f"not {value}.\nGive one with: --set-resources {rule}:{resource}=NUMBER"
        )
    return value


def _users_own_fields(planned: Any, request: Request, ours: Request) -> frozenset[str]:
    settings, rule = planned.rule.workflow.resource_settings, planned.rule.name
    named = {FIELDS.get(name) for name in settings.overwrite_resources.get(rule, {}).keys()}  # noqa: SIM118
    named.add("threads" if rule in settings.overwrite_threads else None)
    return frozenset(
        n for n, amount in vars(request).items() if n in named or amount != vars(ours)[n]
    )


def _launch_words(command: Command) -> list[str]:
    """Return the parts of a command that decide how it runs, though they change no result."""
    device = f"--device {command.experiment.config.train.device}" * command.step.trains
    return [launcher(command.step, command.environment), device]


def _declared(command: Command, planned: Any) -> dict[str, Any]:
    """Return the fields of a job that follow from its step's declaration."""
    experiment, step = command.experiment, command.step
    fields: dict[str, Any] = {"usage": command.project.output.usage_of(command.name)}
    if "variant" in planned.wildcards.keys():  # noqa: SIM118
        fields["title"] = command.project.title(step, planned.wildcards).replace(
            step.name, planned.rule.name, 1
        )
    fields["gathers"] = not step.stage
    if step.trains:
        fields["owners"] = command.project.sharers.get(experiment.name, ())
        fields["array"] = experiment.sweep and f"{planned.rule.name}-{experiment.sweep}"
        fields |= {"resumable": True, "progress": experiment.training.progress}
    elif step.stage and step.stage.per_model:
        fields |= {"owners": {experiment.name}, "sweep": experiment.sweep}
    elif step.stage and step.stage.per_text and step.wildcards:
        fields["array"] = f"{planned.rule.name}-{planned.wildcards.text}"
    return fields


def _job(planned: Any, after: tuple[str, ...]) -> Job:
    if not (planned.shellcmd and planned.log):
        raise UserError(f"the rule {planned.rule.name} needs `shell:` and `log:` to be queued.")
    request = Request(
        threads=planned.threads,
        mem_mb=_amount(planned, "mem_mb", least=1),
        minutes=_amount(planned, "runtime", least=1),
        gpus=_amount(planned, "gpu", least=0),
        nodes=_amount(planned, "nodes", least=1, default=1),
    )
    if command := command_of(planned):
        estimate, text = command.estimate, None
        manner = digest([_launch_words(command), planned.params.get("stored")])
    else:
        estimate = Estimate(request, request.mem_mb, request.minutes, "its rule")
        text = planned.rule.shellcmd
        manner = digest(planned.shellcmd.replace(f"--threads {planned.threads}", ""))
    files = [[str(path) for path in paths] for paths in (planned.input, planned.output)]
    return Job(
        rule=planned.rule.name,
        name=name_of(planned),
        command=planned.shellcmd,
        log=Path(planned.log[0]),
        request=request,
        estimate=replace(estimate, basis=None),
        own=_users_own_fields(planned, request, estimate.request),
        reads=frozenset(files[0]),
        writes=frozenset(files[1]),
        after=after,
        work=digest([text, list(planned.non_derived_params), files]),
        manner=manner,
        **(_declared(command, planned) if command else {}),
    )


def forecast_trainings(workflow: Any) -> None:
    """Note what each training that has to run will do, which may change its request."""
    dag = workflow.dag

    @cache
    def was_edited(planned: Any) -> bool:
        """Whether the job may write other results than before, although its digest is the same."""
        before = filter(dag.needrun, dag.dependencies[planned])
        makes_a_parent = (command := command_of(planned)) and command.step.name == "export"
        return bool(makes_a_parent or dag.reason(planned).updated_input) or any(
            map(was_edited, before)
        )

    for planned in dag.needrun_jobs(exclude_finished=False):  # A dry run finishes them all.
        if (command := command_of(planned)) and command.step.trains:
            project, experiment = command.project, command.experiment
            before = project.requests.reuses(experiment)
            remade = [each for each in dag.dependencies[planned] if dag.needrun(each)]
            by_hand = any(map(was_edited, remade))
            folder = earlier_training(experiment, project.choices, project.experiments)
            project.requests.forecasts[experiment.name] = forecast(
                experiment, folder, bool(remade), by_hand
            )
            if project.requests.reuses(experiment) != before:
                internals.reset_request(planned)


def take_over_training(planned: Any) -> None:
    """Give a training's job what it has under another name. No job may be at work in its folder."""
    if (command := command_of(planned)) and command.step.trains:
        project, experiment = command.project, command.experiment
        earlier = earlier_training(experiment, project.choices, project.experiments)
        if earlier.root != experiment.training.root:
            archive = ModelArchive(project.output, experiment.name)
            if experiment.training.record.exists():
                archive.retire_training()
            archive.take_over(earlier)


def files_written(workflow: Any, planned: Any) -> JobFiles:
    """Return what one of our own jobs will write, and could thereby destroy."""
    command = planned.params.step
    outputs, others = list(map(Path, planned.output)), list(map(Path, planned.log))
    model, training = Path(command.experiment.model), command.experiment.training
    # A model or a training, even one that was brought here, is moved to `replaced/` as a whole.
    if command.step.trains:
        is_training = training.record.exists() or training.kept_model.exists()
        outputs, others = [], others if is_training else [*others, training.root]
    elif (model / layout.MANIFEST).exists():
        outputs = [path for path in outputs if not path.is_relative_to(model)]
    usage = command.project.output.usage_of(command.name)
    return JobFiles(outputs, others, usage, internals.recorded_at(workflow, planned))


def graph_of(workflow: Any, project: Project) -> Graph:
    refuse_unknown_names(workflow)
    forecast_trainings(workflow)
    dag = workflow.dag
    jobs: dict[Any, Job] = {}
    for level in dag.toposorted():
        for planned in sorted(level, key=lambda each: (each.rule.name, list(each.wildcards))):
            if not planned.is_norun:
                after = tuple(jobs[each].name for each in dag.dependencies[planned] if each in jobs)
                jobs[planned] = _job(planned, after)
    needed = [planned for planned in jobs if dag.needrun(planned)]
    in_trainer = any(command.step.in_trainer for command in filter(None, map(command_of, needed)))
    written = [files_written(workflow, each) for each in own_jobs(needed, project)]
    return Graph(project, list(jobs.values()), [jobs[each] for each in needed], in_trainer, written)
