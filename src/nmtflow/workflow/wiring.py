"""Turns the declaration of each step into the directives of its rule."""

import json
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake.io import ancient

from nmtflow.plan.corpus_tasks import CorpusTask
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project, job_name
from nmtflow.plan.requests import launcher
from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import Step
from nmtflow.runtime import runner
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.files import digest, write_note
from nmtflow.runtime.locations import PROJECT_STATE
from nmtflow.runtime.request import Estimate, Request
from nmtflow.workflow import lsf_job

Arguments = Mapping[str, object]


class Command(str):
    """The param `step`: the start of a job's command, and what Snakemake has no place for."""

    project: Project
    step: Step
    name: str
    """Our name for the job. A workflow that imports this one may have renamed its rule."""
    experiment: Experiment
    estimate: Estimate

    @property
    def environment(self) -> Environment:
        return self.project.requests.environment_of(self.step, self.experiment)


def command_of(job: Any) -> Command | None:
    """Return the command of a Snakemake job, or None if the job is not of one of our rules."""
    command = job.params.get("step")
    return command if isinstance(command, Command) else None


def own_jobs(jobs: Iterable[Any], project: Project) -> list[Any]:
    """Leave out targets, and the jobs of a workflow that imports this one."""
    return [job for job in jobs if (command := command_of(job)) and command.project is project]


def _stored_options(options: Mapping[str, object]) -> str:
    """Return a file that holds a job's long options, since Linux limits a command's length."""
    text = json.dumps({"format": runner.OPTIONS_FORMAT, "words": runner.as_words(options)})
    path = PROJECT_STATE / "options" / f"{digest(text)}.json"
    if not path.exists():
        with suppress(OSError):  # A full disk must not stop `clean`. A job says that it is gone.
            write_note(path, text)
    return str(path)


class Wiring:
    """The directives of one rule. The rules know it as `steps.NAME`."""

    def __init__(self, project: Project, step: Step) -> None:
        self._project, self._step = project, step
        self._per_text = bool(step.stage and step.stage.per_text)
        names = ["text", *step.wildcards] if self._per_text else [*project.top.jobs(step)[0]]
        self.log = project.output.log(job_name(step.name, {name: f"{{{name}}}" for name in names}))
        self.conda = f"../envs/{'trainer' if step.in_trainer else 'workflow'}.conda.yaml"
        self.threads = lambda wildcards: self._estimate(wildcards).request.threads
        self.resources = {name: self._resource(name) for name in Request(1, 1, 1).resources}

    def experiment(self, wildcards: Any) -> Experiment:
        """Return one of the experiments that a job serves."""
        if not (stage := self._step.stage):
            return self._project.top
        if stage.per_text:
            return self._project.lineage.corpus_tasks[wildcards.text].experiment
        pair = (wildcards.a, wildcards.b) if wildcards.get("a") else None
        if stage.per_model:
            whole = self._project.experiments[wildcards.model]
        else:
            size = wildcards[stage.size_key] if stage.size_key else None
            whole = self._project.experiment_of(stage, wildcards.variant, size, pair)
        return whole.on(pair) if pair else whole

    def _owner(self, wildcards: Any) -> Experiment | CorpusTask:
        works = self._project.lineage.corpus_tasks
        return works[wildcards.text] if self._per_text else self.experiment(wildcards)

    def follows(self, pick: Callable[[Any], object]) -> Callable[[Any], object]:
        """Return an input or a resource that `pick` takes from the job's experiment."""
        return lambda wildcards: pick(self._owner(wildcards))

    def call(
        self,
        arguments: Callable[[Any, Any], Arguments] = lambda owner, job: {},
        stored: Callable[[Any], Arguments] | None = None,
        digest: Callable[[Any], object] | None = None,
    ) -> dict[str, object]:
        """Return the `params` of a rule, of which `step` is its command.

        `stored` gives arguments that may be too long for a command. `digest` is for a step that
        depends on more than its stage. The digest alone decides whether a job runs again, since
        Snakemake records no param that depends on `threads`.
        """
        stage = self._step.stage

        @cache
        def stored_for(owner: Any) -> str:
            return _stored_options(stored(owner)) if stored else ""

        def stored_file(wildcards: Any, threads: int) -> str:
            submitted = self._project.lsf_jobs.get(job_name(self._step.name, wildcards), {})
            return submitted.get("stored") or stored_for(self._owner(wildcards))

        def command(wildcards: Any, input: Any, output: Any, threads: int, resources: Any) -> str:
            job = SimpleNamespace(**dict(wildcards.items()), **dict(resources.items()))
            given = dict([*input.items(), *output.items()], threads=threads)
            given |= arguments(self._owner(wildcards), job)
            given |= {"stored": stored_file(wildcards, threads)} if stored else {}
            return self._command(wildcards, threads, resources, runner.as_words(given))

        own_digest = self.follows(digest or (lambda owner: owner.digests[stage]))
        return {"step": command, "stored": stored_file, "digest": own_digest}

    def _estimate(self, wildcards: Any) -> Estimate:
        return self._project.requests.estimate(self._owner(wildcards), self._step)

    def _resource(self, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self._estimate(wildcards).request.resources[name]

    def _command(self, wildcards: Any, threads: int, resources: Any, words: list[str]) -> Command:
        project, experiment = self._project, self.experiment(wildcards)
        step, estimate = experiment.declared(self._step), self._estimate(wildcards)
        name = job_name(step.name, wildcards)
        amounts = (resources.get(resource) for resource in estimate.request.resources)
        for_meter = {
            "rule": step.sized_as,
            "file": project.output.usage_of(name),
            "asked": asdict(Request(threads, *amounts)),
            "basis": estimate.basis,
        }
        command = Command(
            f"{lsf_job.prelude(project.lsf_jobs.get(name))}"
            f"NMTFLOW_JOB={shlex.quote(json.dumps(for_meter, default=str))} "
            f"{launcher(step, project.requests.environment_of(step, experiment))} {step.function} "
            + shlex.join(words)
        )
        command.project, command.step, command.name = project, step, name
        command.experiment, command.estimate = experiment, estimate
        return command


def undated(paths: Iterable[str], is_finished: bool) -> list[str]:
    """Return inputs that a job waits for, but that do not make it run when they are made again.

    Snakemake heeds `ancient` only for a file that exists, so finished work lists no other.
    """
    return [ancient(path) for path in paths if not is_finished or Path(path).exists()]


def wire(project: Project) -> SimpleNamespace:
    """Return the `Wiring` of every step, as an attribute with the step's name."""
    return SimpleNamespace(**{name: Wiring(project, step) for name, step in STEPS.items()})


def target_files(project: Project, rules: Any, *targets: str) -> list[str]:
    """Return the results of all the jobs whose steps are declared with one of these targets."""
    found: dict[str, None] = {}
    for step, wildcards in project.jobs():
        work = f"{project.output.data(wildcards.get('variant', '')).work}/"
        for pattern in getattr(rules, step.name).output if step.target in targets else ():
            if not (path := str(pattern).format_map(wildcards)).startswith(work):
                found[path] = None
    return list(found)
