"""What a rule needs from the config, as functions of a job's wildcards."""

import json
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nmtflow.project.experiment import Experiment
from nmtflow.project.project import Project
from nmtflow.sizing.request import Estimate, Request
from nmtflow.workflow import lsf_job


class Command(str):
    """The `step` param. It also tells the executor what a rule cannot say in Snakemake's terms."""

    project: Project
    rule: str
    """Our name for the rule, which a workflow that imports this one may have changed."""
    experiment: Experiment
    estimate: Estimate
    usage: Path
    figures: str
    """The part of the text that holds the request."""


def job_name(rule: str, wildcards: Any) -> str:
    """Also the name of its log."""
    return rule + "".join(v if key == "variant" else f"-{v}" for key, v in wildcards.items())


class Stage:
    """The rules that depend on the same settings. A job of theirs may serve many experiments."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, self._name = project, name

    def of(self, wildcards: Any) -> Experiment:
        """One of the experiments that the job serves."""
        if model := wildcards.get("model"):
            return self.project.experiments[model]
        variant, merges = wildcards.get("variant"), wildcards.get("merges")
        if variant is None:
            return self.project.top
        stage = "filter" if self._name == "bpe" else self._name
        everything = [self.project.top, *self.project.experiments.values()]
        alike = [each for each in everything if each.variants[stage] == variant]
        exact = [each for each in alike if merges in (None, str(each.config.bpe.merges))]
        return exact[0] if exact else alike[0].with_merges(int(merges))

    def __call__(self, pick: Callable[[Experiment], object]) -> Callable[[Any], object]:
        """An input or a param that follows the job's experiment."""
        return lambda wildcards: pick(self.of(wildcards))

    @property
    def lineage(self) -> Callable[[Any], object]:
        return self(lambda experiment: experiment.lineage[self._name])


class Needs:
    """One rule's request, and the command that records what it used."""

    def __init__(self, stage: Stage, rule: str, sized_as: str) -> None:
        self._stage, self._rule, self._sized_as = stage, rule, sized_as

    def _estimate(self, wildcards: Any) -> Estimate:
        return self._stage.project.estimate(self._stage.of(wildcards), self._sized_as)

    @property
    def threads(self) -> Callable[[Any], int]:
        return lambda wildcards: self._estimate(wildcards).request.threads

    @property
    def resources(self) -> dict[str, Callable[[Any], object]]:
        def resource(name: str) -> Callable[[Any], object]:
            return lambda wildcards: self._estimate(wildcards).request.resources[name]

        return {name: resource(name) for name in Request(1, 1, 1).resources}

    def command(self, words: str) -> Callable[..., Command]:
        """`words` run a step. As it depends on `threads`, Snakemake does not record this param."""

        def param(wildcards: Any, threads: int, resources: Any) -> Command:
            project, estimate = self._stage.project, self._estimate(wildcards)
            amounts = (resources.get(name) for name in estimate.request.resources)
            name = job_name(self._rule, wildcards)
            usage = Path(project.output, "usage", f"{name}.json")
            job = {
                "rule": self._sized_as,
                "file": str(usage),
                "asked": asdict(Request(threads, *amounts)),
                "basis": estimate.basis,
            }
            figures = f"NMTFLOW_JOB={shlex.quote(json.dumps(job, default=str))}"
            command = Command(f"{lsf_job.prelude(project.lsf_jobs.get(name))}{figures} {words}")
            command.usage = usage
            command.project, command.rule, command.figures = project, self._rule, figures
            command.experiment, command.estimate = self._stage.of(wildcards), estimate
            return command

        return param


def needs(stage: Stage, *rules: str, sized_as: str | None = None) -> dict[str, Needs]:
    return {rule: Needs(stage, rule, sized_as or rule) for rule in rules}
