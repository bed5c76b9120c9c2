"""A checked config and all that follows from it, for the rules to wire together."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from nmtflow.cluster import history
from nmtflow.cluster.history import Kills
from nmtflow.cluster.job import with_floors
from nmtflow.config.load import load
from nmtflow.config.results import deciding
from nmtflow.config.section import as_yaml
from nmtflow.data.fetch.download import fetch_missing
from nmtflow.plan import advice
from nmtflow.plan.copies import last_copied
from nmtflow.plan.evaluation import Evaluation
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.forecast import FINISHED, Forecast
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.ownership import refuse_inputs_among_results
from nmtflow.plan.parents import Parents
from nmtflow.plan.sizing.comet import CometWorkload
from nmtflow.plan.state import same_choice
from nmtflow.plan.steps import STEPS, TOKENIZERS, steps_with
from nmtflow.plan.steps.declaration import TRAIN, Stage, Step
from nmtflow.plan.steps.model import MIX
from nmtflow.plan.steps.requests import request
from nmtflow.plan.steps.scores import SCORE_COMET
from nmtflow.plan.sweeps import common_requests, raised
from nmtflow.plan.synthesis import lacking_translators
from nmtflow.plan.text_work import TextWork
from nmtflow.runtime import cuda
from nmtflow.runtime.console import some_of
from nmtflow.runtime.cuda import Gpu
from nmtflow.runtime.environment import COMET, Environment
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Estimate, Request
from nmtflow.train import backend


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
        self.output = Output(os.path.normpath(expanded((config := load(raw, origin)).output)))
        if added := lacking_translators(config, Parents(config, self.output, fetch)):
            own = raw.get("experiments") or dict.fromkeys(config.runs())
            config = load({**raw, "experiments": {**own, **added}}, origin)
        self.config, self.lineage = config, Lineage(config, self.output, fetch)
        self.top, self.experiments = self.lineage.top, self.lineage.experiments
        self.evaluation = Evaluation(self.lineage, self.output, fetch)
        self.everything = [self.top, *self.experiments.values()]
        found = {id(each.corpora): each.corpora for each in self.everything}.values()
        corpora = (corpus for each in found for corpus in each.users_own())
        self.corpus_files = list({f.path: f for each in corpora for f in each.files}.values())
        named = {
            path for each in self.everything for path in each.config.train.files_read().values()
        }
        parents = [each.parent for each in self.experiments.values() if each.parent]
        named |= {each.folder for each in parents if not each.experiment}
        named |= {c.files[0].path for each in self.lineage.outside for c in each.corpora}
        inputs = [*(file.path for file in self.corpus_files), *named]
        folders = [*self.experiments, *(each.name for each in self.lineage.outside)]
        refuse_inputs_among_results(self.output, folders, inputs)
        self.copied = last_copied(self.output)
        for each in found if fetch else ():
            fetch_missing(each)
        self.sharers: dict[str, frozenset[str]] = {}
        """The experiments that use each training, by the name of the one that owns it."""
        self._share_trainings()
        models = self.experiments.values()
        self.tokenizers = {e.tokenizer.name: e.tokenizer for e in models if not e.parent}
        """The tokenizers that are learnt from the corpus."""
        used = {each.tokenizer_name for each in models} & TOKENIZERS.keys()
        self.needs_spaces = any(TOKENIZERS[name].needs_spaces for name in used)
        is_whole = len(self.top.data_config.corpora) == len(config.corpora)
        is_used = is_whole and self.top.tokenizer.name in self.tokenizers
        self.prepared = [each for each in self.everything if each.name or is_used]
        """Those whose data is made. The top level's is not, if it is unlike what models use."""
        self.forecasts: dict[str, Forecast] = {}
        """What each training that has to run will do. It is known once the graph is."""
        self.on_gpus = [each for each in models if each.config.train.on_gpu]
        """The experiments that train on GPUs."""
        self._environment = cache(self._chosen_environment)
        self.size_for("local")
        self.served = cache(self._served)

    def about_parent(self, child: Experiment) -> str:
        """Return, as JSON, what a job must know to adapt the tokenizer of a child's parent."""
        assert child.parent
        made_by = self.experiments.get(child.parent.experiment or "")
        return json.dumps(child.about_parent(made_by.trained_as if made_by else child.parent.name))

    def environment(self, experiment: Experiment, build: str | None = None) -> Environment:
        """Return the environment in which an experiment trains, or would with this `build`."""
        on_cpus = experiment.trains and not experiment.config.train.on_gpu
        build = build or (cuda.FOR_CPUS if on_cpus else self.build)
        return self._environment(build, backend.PUBLISHED if experiment.is_published else None)

    def environment_of(
        self, step: Step, experiment: Experiment, build: str | None = None
    ) -> Environment:
        """Return the environment in which a step runs, if it needs torch."""
        if step.in_comet:
            return self._environment(cuda.FOR_CPUS, COMET)
        return self.environment(experiment, build)

    def _chosen_environment(self, build: str, addition: str | None) -> Environment:
        chosen = Environment.chosen_by(self.config.cluster, build)
        return chosen.for_backend(addition) if addition else chosen

    def size_for(self, cluster: str, gpus: Collection[Gpu] = ()) -> None:
        """Choose the torch for these GPUs, and size the jobs anew by this cluster's history."""
        self.gpus, chosen = sorted(gpus), self.config.cluster.trainer_env
        automatic = cuda.best_for(gpus).name if self.on_gpus else cuda.FOR_CPUS
        self.build = automatic if chosen == "auto" else chosen
        """The name of the build of torch. Under `auto`, trainings on CPUs may have another."""
        self.trainer_environment = self._environment(self.build, None)
        self.cluster_name, self.cuda_torch = cluster, self.trainer_environment.has_cuda
        self._history = cache(lambda: history.load(cluster))
        self._kills = cache(lambda: Kills(self.output.kills))
        self._estimates: dict[tuple[Experiment | TextWork, str], Estimate] = {}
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
        # A child has a variant for the tokenizers' stages too, but runs none of their jobs.
        return {
            (stage, variant): each
            for each in reversed(self.everything)
            for stage, variant in each.variants.items()
            if not each.parent or stage in each.subword_steps.stage.chain()
        }

    def title(self, step: Step, wildcards: Mapping[str, str]) -> str:
        """Return the name that users see for a job. It has an experiment in place of a variant."""
        shown = dict(wildcards.items())
        if step.stage and (variant := shown.get("variant")):
            shown["variant"] = f"-{self._first_with[step.stage, variant].name}"
        return job_name(step.name, shown)

    def jobs(self) -> Iterator[tuple[Step, dict[str, str]]]:
        """Yield each job that the config may need, with its wildcards. A shared job repeats."""
        for each in self.prepared:
            for step in (s for s in steps_with(each.subword_steps) if each.trains or not s.trains):
                if each.name or not (step.stage and step.stage.per_model):
                    yield from ((step, wildcards) for wildcards in each.jobs(step))
            yield from ((MIX, wildcards) for wildcards in each.jobs(MIX) if each.mixing)
            if each.name and self.evaluation.comet:
                yield from ((SCORE_COMET, wildcards) for wildcards in each.jobs(SCORE_COMET))
        for work in self.lineage.text_work.values():
            yield from ((step, wildcards) for step in work.steps for wildcards in work.jobs(step))

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each surprising training, and for settings that have no effect."""
        for name, outlook in self.forecasts.items():
            if outlook.surprising:
                yield f"the training of {name} {outlook.words}"
        afresh = (name for name, outlook in self.forecasts.items() if outlook.kind == "afresh")
        retrained = sorted(name for name in afresh if self.output.training(name).record.exists())
        yield from self.evaluation.warnings(retrained)
        parents = (each.parent for each in self.experiments.values() if each.parent)
        for name in dict.fromkeys(each.name for each in parents if each.digest is None):
            yield advice.not_fetched(name)
        scorers = {s.written: s for e in self.everything for s in self.lineage.scorers(e)}
        for scorer in scorers.values():
            if unknown := scorer.unknown((self.config.source, self.config.target)):
                yield (
                    f"{scorer.written} does not list `{unknown[0]}` among its languages, so "
                    "`min_similarity` may drop good pairs. Choose another in "
                    "`clean.similarity_model`; hf:sentence-transformers/LaBSE knows 109."
                )
        misfits = defaultdict(list)
        for name in (name for name, outlook in self.forecasts.items() if outlook.kind == "afresh"):
            for misfit in advice.misfits(self.experiments[name]):
                misfits[misfit].append(name)
        for name, experiment in self.experiments.items():
            for misfit in advice.misfit_direction(experiment):
                misfits[misfit].append(name)
        for experiment in (each for each in self.on_gpus if each.name in self.forecasts):
            for misfit in (
                () if self.reuses(experiment) else advice.idle_gpus(experiment, self.gpus)
            ):
                misfits[misfit].append(experiment.name)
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
            others = (e for e in self.experiments.values() if e.subword_steps is not tokenizer)
            if each := next((e for e in others if getattr(e.config, section) != top), None):
                why = (
                    "whose parent brings its own" if each.parent else f"without `tokenizer: {name}`"
                )
                yield f"`{section}` has no effect on {each.name}, {why}."
            elif deciding(top) and section in self.written and name not in self.tokenizers:
                why = f"no experiment has `tokenizer: {name}`"
                why = why if self.tokenizers else "the parent in `train.from` brings its tokenizer"
                yield f"`{section}` has no effect, because {why}."

    def _own_estimate(self, experiment: Experiment | TextWork, step: Step) -> Estimate:
        step = experiment.declared(step)
        if (key := (experiment, step.sized_as)) not in self._estimates:
            work, comet = experiment.workload, self.evaluation.comet
            estimate = request(
                step,
                CometWorkload.of(work, comet) if comet and step.in_comet else work,
                self.cluster_name,
                self._history(),
                self.cuda_torch,
                self.gpus,
            )
            floored = with_floors(estimate, self.config.cluster)
            self._estimates[key] = self._kills().avoided(floored, step.trains)
        return self._estimates[key]

    def reuses(self, experiment: Experiment) -> bool:
        """Whether the job of this experiment's training only has to find it finished."""
        return self.forecasts.get(experiment.name, FINISHED).kind == "reused"

    def estimate(self, experiment: Experiment | TextWork, step: Step) -> Estimate:
        if isinstance(experiment, TextWork):
            return self._own_estimate(experiment, step)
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
