"""From Snakemake's graph to the cluster's jobs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nmtflow.cluster.job import Job
from nmtflow.errors import UserError
from nmtflow.project.project import Project
from nmtflow.runtime.files import digest
from nmtflow.sizing.request import Estimate, Request
from nmtflow.workflow.overrides import FIELDS, refuse_idle_names
from nmtflow.workflow.wiring import Command, job_name


@dataclass(frozen=True)
class Graph:
    project: Project
    jobs: list[Job]
    """Finished or not, each after those that it depends on."""
    needed: list[Job]
    steps: dict[str, Any]
    """Snakemake's own object for each job, by name."""

    @property
    def trains(self) -> bool:
        commands = (_command(self.steps[job.name]) for job in self.needed)
        return any(command and command.rule in ("train", "export") for command in commands)


def _command(step: Any) -> Command | None:
    """None for a rule of the user's own."""
    command = step.params.get("step")
    return command if isinstance(command, Command) else None


def _amount(step: Any, resource: str, least: int, default: int = 0) -> int:
    value = step.resources.get(resource, default)
    if not isinstance(value, int) or value < least:
        raise UserError(
            f"the rule {step.rule.name} needs a whole number of at least {least} for `{resource}`, "
            f"not {value}.\nGive one with: --set-resources {step.rule.name}:{resource}=NUMBER"
        )
    return value


def _own_fields(step: Any, request: Request, ours: Request) -> frozenset[str]:
    settings, rule = step.rule.workflow.resource_settings, step.rule.name
    named = {FIELDS.get(name) for name in settings.overwrite_resources.get(rule, {}).keys()}  # noqa: SIM118
    named.add("threads" if rule in settings.overwrite_threads else None)
    return frozenset(
        n for n, amount in vars(request).items() if n in named or amount != vars(ours)[n]
    )


def _about(command: Command, step: Any) -> dict[str, Any]:
    """What only our own rules can tell."""
    experiment, usage = command.experiment, command.usage
    if not step.wildcards.get("model"):
        return {"usage": usage}
    if command.rule != "train":
        return {"usage": usage, "owners": {experiment.name}, "sweep": experiment.sweep}
    everyone = command.project.experiments.values()
    return {
        "usage": usage,
        "owners": {each.name for each in everyone if each.trained_as == experiment.name},
        "resumable": True,
        "array": experiment.sweep and f"{step.rule.name}-{experiment.sweep}",
        "progress": Path(step.output[0]).with_name("progress.json"),
    }


def _job(step: Any, after: tuple[str, ...]) -> Job:
    if not (step.shellcmd and step.log):
        raise UserError(f"the rule {step.rule.name} needs `shell:` and `log:` to be queued.")
    request = Request(
        threads=step.threads,
        mem_mb=_amount(step, "mem_mb", least=1),
        minutes=_amount(step, "runtime", least=1),
        gpus=_amount(step, "gpu", least=0),
        nodes=_amount(step, "nodes", least=1, default=1),
    )
    command = _command(step)
    estimate = (
        command.estimate
        if command
        else Estimate(request, request.mem_mb, request.minutes, "its rule")
    )
    files = [[str(path) for path in paths] for paths in (step.input, step.output)]
    words = step.shellcmd.replace(command.figures if command else "", "")
    return Job(
        rule=step.rule.name,
        name=job_name(step.rule.name, step.wildcards).replace("/", "_"),
        command=step.shellcmd,
        log=Path(step.log[0]),
        request=request,
        estimate=replace(estimate, basis=None),
        own=_own_fields(step, request, estimate.request),
        reads=frozenset(files[0]),
        writes=frozenset(files[1]),
        after=after,
        work=digest([step.rule.shellcmd, list(step.non_derived_params), files]),
        manner=digest(words.replace(f"--threads {step.threads}", "")),
        **(_about(command, step) if command else {}),
    )


def graph_of(workflow: Any, project: Project) -> Graph:
    refuse_idle_names(workflow)
    dag = workflow.dag
    jobs: dict[Any, Job] = {}
    for level in dag.toposorted():
        for step in sorted(level, key=lambda step: (step.rule.name, list(step.wildcards))):
            if not step.is_norun:
                after = tuple(jobs[each].name for each in dag.dependencies[step] if each in jobs)
                jobs[step] = _job(step, after)
    needed = [job for step, job in jobs.items() if dag.needrun(step)]
    return Graph(project, list(jobs.values()), needed, {j.name: s for s, j in jobs.items()})
