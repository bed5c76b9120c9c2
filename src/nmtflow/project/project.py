"""A checked config and all that follows from it, for the rules to wire together."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from nmtflow.cluster.table import some_of
from nmtflow.config.load import load
from nmtflow.config.results import deciding
from nmtflow.config.section import as_yaml
from nmtflow.corpus.download import fetch_missing
from nmtflow.envs.environment import Environment
from nmtflow.locations import expanded
from nmtflow.paths import Output
from nmtflow.project import advice
from nmtflow.project.copies import last_copied
from nmtflow.project.experiment import Experiment
from nmtflow.project.forecast import FINISHED, Forecast
from nmtflow.project.ownership import refuse_inputs_among_results
from nmtflow.project.state import same_choice
from nmtflow.project.sweeps import common_requests, raised
from nmtflow.sizing import floors, history
from nmtflow.sizing.kills import Kills
from nmtflow.sizing.request import Estimate, Request
from nmtflow.steps import STEPS, TOKENIZERS, steps_with
from nmtflow.steps.declaration import CONCATENATE, TRAIN, Stage, Step
from nmtflow.steps.requests import request


def job_name(rule: str, wildcards: Mapping[str, str]) -> str:
    """Return the name of a job, which is also that of its log and its usage file."""
    return rule + "".join(v if key == "variant" else f"-{v}" for key, v in wildcards.items())


class Project:
    """A config with its experiments. It finds the experiment and the request of each job."""

    module: str | None = None
    """The name under which another workflow imports it."""
    lsf_jobs: Mapping[str, Any] = {}
    """Inside an LSF job: what each job was submitted with, by name."""

    def __init__(self, raw: Mapping[str, Any], origin: str, fetch: bool = False) -> None:
        """`origin` says in messages where `raw` was written. `fetch` downloads missing corpora."""
        self.written = raw
        self.config = config = load(raw, origin)
        self.output = Output(os.path.normpath(expanded(config.output)))
        self.top = Experiment("", config, self.output, None)
        self.experiments = {
            name: Experiment(name, run.config, self.output, self.top, run.sweep)
            for name, run in config.runs().items()
        }
        self.everything = [self.top, *self.experiments.values()]
        found = {each.variants[CONCATENATE]: each.corpora for each in self.everything}.values()
        corpora = (corpus for each in found for corpus in [*each.train, *each.own_corpora()])
        self.corpus_files = list({f.path: f for each in corpora for f in each.files}.values())
        named = {
            path for each in self.everything for path in each.config.train.files_read().values()
        }
        inputs = [*(file.path for file in self.corpus_files if not file.made), *named]
        refuse_inputs_among_results(self.output, self.experiments, inputs)
        self.copied = last_copied(self.output)
        for each in found if fetch else ():
            fetch_missing(each)
        self.sharers: dict[str, frozenset[str]] = {}
        """The experiments that use each training, by the name of the one that owns it."""
        self._share_trainings()
        self.tokenizers = {e.tokenizer.name: e.tokenizer for e in self.experiments.values()}
        self.needs_spaces = any(each.needs_spaces for each in self.tokenizers.values())
        self.prepared = [each for each in self.everything if each.tokenizer.name in self.tokenizers]
        """Those whose data is made. The top level's is not, if no model uses its tokenizer."""
        self.forecasts: dict[str, Forecast] = {}
        """What each training that has to run will do. It is known once the graph is."""
        self.trainer_environment = Environment.chosen_by(config.cluster)
        self.size_for("local")
        self.served = cache(self._served)

    def size_for(self, cluster: str) -> None:
        """Size the jobs anew, by the history of this cluster and the torch that is installed."""
        self.cluster_name, self.cuda_torch = cluster, self.trainer_environment.has_cuda
        self._history = cache(lambda: history.load(cluster))
        self._kills = cache(lambda: Kills(self.output.kills))
        self._estimates: dict[tuple[Experiment, str], Estimate] = {}
        self._sweeps: dict[str, dict[Request, Request]] = {}

    def _share_trainings(self) -> None:
        alike = defaultdict(list)
        for experiment in self.experiments.values():
            alike[experiment.digests[TRAIN]].append(experiment)
        for settings, sharers in alike.items():
            # Remembered, so that a new experiment never takes a training over, wherever it stands.
            sharers.sort(key=lambda each: not each.training.checkpoints.is_dir())
            owner = same_choice([self.output.root, settings], [each.name for each in sharers])
            self.sharers[owner] = frozenset(each.name for each in sharers)
            for experiment in sharers:
                experiment.trained_as = owner

    def _served(self, stage: Stage, variant: str, size: str | None) -> Experiment:
        """Return one of the experiments that a job on data serves, from its wildcards."""
        first = self._first_with[stage, variant]
        return first.with_size(stage, int(size)) if size else first

    @cached_property
    def _first_with(self) -> dict[tuple[Stage, str], Experiment]:
        return {key: each for each in reversed(self.everything) for key in each.variants.items()}

    def title(self, step: Step, wildcards: Mapping[str, str]) -> str:
        """Return the name that users see for a job. It has an experiment in place of a variant."""
        shown = dict(wildcards.items())
        if step.stage and (variant := shown.get("variant")):
            shown["variant"] = f"-{self._first_with[step.stage, variant].name}"
        return job_name(step.name, shown)

    def jobs(self) -> Iterator[tuple[Step, dict[str, str]]]:
        """Yield each job that the config may need, with its wildcards. A shared job repeats."""
        for each in self.prepared:
            for step in steps_with(each.tokenizer):
                if each.name or not (step.stage and step.stage.per_model):
                    yield from ((step, wildcards) for wildcards in each.jobs(step))

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each surprising training, and for settings that have no effect."""
        for name, outlook in self.forecasts.items():
            if outlook.surprising:
                yield f"the training of {name} {outlook.words}"
        misfits = defaultdict(list)
        for name in (name for name, outlook in self.forecasts.items() if outlook.kind == "afresh"):
            for misfit in advice.misfits(self.experiments[name]):
                misfits[misfit].append(name)
        for misfit, names in misfits.items():
            yield f"in {some_of(names)}, {misfit}" if self.config.experiments else misfit
        for typed in (self.config.output, *self.experiments):
            if isinstance(number := as_yaml(typed), int | float) and str(number) != typed:
                folder = Path if typed == self.config.output else self.output.model
                if Path(old := folder(str(number))).exists() and not Path(folder(typed)).exists():
                    yield f"the first release read {typed} as {number}. To keep {old}, write that."
        for name, tokenizer in TOKENIZERS.items():
            section = tokenizer.stage.section
            top = getattr(self.config, section)
            others = (each for each in self.experiments.values() if each.tokenizer is not tokenizer)
            if each := next((e for e in others if getattr(e.config, section) != top), None):
                yield f"`{section}` has no effect on {each.name}, without `tokenizer: {name}`."
            elif deciding(top) and name not in self.tokenizers:
                yield f"`{section}` has no effect, because no experiment has `tokenizer: {name}`."

    def _own_estimate(self, experiment: Experiment, step: Step) -> Estimate:
        if (key := (experiment, step.sized_as)) not in self._estimates:
            estimate = request(
                step, experiment.workload, self.cluster_name, self._history(), self.cuda_torch
            )
            floored = floors.raised(estimate, self.config.cluster)
            self._estimates[key] = self._kills().avoided(floored, step.trains)
        return self._estimates[key]

    def reuses(self, experiment: Experiment) -> bool:
        """Whether the job of this experiment's training only has to find it finished."""
        return self.forecasts.get(experiment.name, FINISHED).kind == "reused"

    def estimate(self, experiment: Experiment, step: Step) -> Estimate:
        if step.trains and self.reuses(experiment):  # Like `export`, it loads torch and snapshots.
            return replace(self._own_estimate(experiment, STEPS["export"]), basis=None, work=None)
        own, sweep = self._own_estimate(experiment, step), experiment.sweep
        if not (step.trains and sweep):
            return own
        if sweep not in self._sweeps:
            runs = (each for each in self.experiments.values() if each.sweep == sweep)
            requests = (self._own_estimate(each, step).request for each in runs)
            self._sweeps[sweep] = common_requests(requests)
        return raised(own, self._sweeps[sweep][own.request])
