"""A checked config and all that follows from it, for the rules to wire together."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

from nmtflow.cluster.job import Job
from nmtflow.config.cluster import Cluster
from nmtflow.config.load import load
from nmtflow.plan.choices import Choices
from nmtflow.plan.evaluation import Evaluation
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.ownership import JobFiles, last_copied, refuse_inputs_among_results
from nmtflow.plan.requests import Requests
from nmtflow.plan.steps import TOKENIZERS, data, steps_with
from nmtflow.plan.steps.declaration import Stage, Step
from nmtflow.plan.steps.model import MIX, TRANSLATE_SHARD
from nmtflow.plan.steps.scores import SCORE_COMET
from nmtflow.runtime import cuda
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output

Pair = tuple[str, str] | None


def job_name(rule: str, wildcards: Mapping[str, str]) -> str:
    """Return the name of a job, which is also that of its log and its usage file."""
    return rule + "".join(v if key == "variant" else f"-{v}" for key, v in wildcards.items())


def this_machine_has_gpus(cluster: Cluster) -> bool:
    return bool(cuda.on_this_machine())


def this_machines_gpu_gb(cluster: Cluster) -> float:
    return min((each.memory_mb for each in cuda.on_this_machine()), default=0) / 1024


class Project:
    """A config with its resolved experiments. It finds the experiment that each job serves."""

    module: str | None = None
    """The name under which another workflow imports it."""
    lsf_jobs: Mapping[str, Any] = {}
    """Inside an LSF job: what each job was submitted with, by name."""

    def __init__(
        self,
        raw: Mapping[str, Any],
        origin: str,
        fetch: bool = False,
        has_gpus: Callable[[Cluster], bool] = this_machine_has_gpus,
        gpu_gb: Callable[[Cluster], float] = this_machines_gpu_gb,
    ) -> None:
        """`origin` says in messages where `raw` was written. `fetch` downloads missing corpora.

        `has_gpus` is asked if `train.gpus` is `auto`, and `gpu_gb` if `train.lora` is.
        """
        self.written, self.unresolved = raw, (config := load(raw, origin))
        self.output = Output(os.path.normpath(expanded(config.output)))
        self.choices = Choices(self.output, raw)
        site = partial(has_gpus, config.cluster), partial(gpu_gb, config.cluster)
        self.lineage = Lineage(config, self.output, self.choices, fetch, *site)
        if self.choices.adopt():
            self.lineage = Lineage(config, self.output, self.choices, fetch, *site)
        self.top, self.experiments = self.lineage.top, self.lineage.experiments
        self.config = self.top.config
        """The resolved top level. `unresolved` is only for saying what the user has written."""
        self.everything = [self.top, *self.experiments.values()]
        self.evaluation = Evaluation(self.lineage, fetch)
        self.requests = Requests(self.lineage, self.evaluation.comet)
        found = {id(each.corpora): each.corpora for each in self.everything}.values()
        corpora = (corpus for each in found for corpus in each.users_own())
        self.corpus_files = list({f.path: f for each in corpora for f in each.files}.values())
        self._refuse_inputs_among_results()
        self.copied = last_copied(self.output)
        self.sharers: dict[str, set[str]] = defaultdict(set)
        """The experiments that use each training, by the name of the one that owns it."""
        for each in (models := self.experiments.values()):
            self.sharers[each.trained_as].add(each.name)
        self.tokenizers = {e.tokenizer.name: e.tokenizer for e in models if not e.parent}
        """The tokenizers that are learnt from the corpus."""
        used = {each.tokenizer_name for each in models} & TOKENIZERS.keys()
        self.needs_spaces = any(TOKENIZERS[name].needs_spaces for name in used)
        is_whole = not any(each.monolingual for each in self.config.corpora)
        is_used = is_whole and self.top.tokenizer.name in self.tokenizers
        is_used &= any(each.evened == self.top.evened for each in models)
        self.prepared = [each for each in self.everything if each.name or is_used]
        """Those whose data is made. The top level's is not, if it is unlike what models use."""
        self.experiment_of = cache(self._experiment_of)

    def _refuse_inputs_among_results(self) -> None:
        inputs = [file.path for file in self.corpus_files]
        for each in self.everything:
            inputs += each.config.train.files_read().values()
            inputs += [each.parent.folder] if each.parent and not each.parent.experiment else []
        inputs += [c.files[0].path for each in self.lineage.external for c in each.corpora]
        folders = [*self.experiments, *(each.name for each in self.lineage.external)]
        refuse_inputs_among_results(self.output, folders, dict.fromkeys(inputs))

    def _experiment_of(
        self, stage: Stage, variant: str, size: str | None, pair: Pair = None
    ) -> Experiment:
        """Return one of the experiments that a job on data serves, from its wildcards."""
        first = self._first_with[stage, variant]
        if pair and not first.has(pair):  # Experiments may concatenate other pairs alike.
            first = next(e for e in self.everything if e.variants[stage] == variant and e.has(pair))
        if not size:
            return first
        alike = (e for e in self.everything if stage in e.digests and e.variants[stage] == variant)
        found = next((each for each in alike if each.workload.size == int(size)), None)
        return found or self.lineage.with_size(first.name, stage, int(size))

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
            yield from ((MIX, wildcards) for wildcards in each.jobs(MIX) if each.mixture.weights)
            if each.held_out_shards:
                yield from ((TRANSLATE_SHARD, own) for own in each.jobs(TRANSLATE_SHARD))
            if each.name and self.evaluation.comet:
                yield from ((SCORE_COMET, wildcards) for wildcards in each.jobs(SCORE_COMET))
        for each in (e for e in self.top.pairs if e.pair):  # Some may only have sets to score on.
            yield from ((step, wildcards) for step in data.STEPS for wildcards in each.jobs(step))
        for work in self.lineage.corpus_tasks.values():
            yield from ((step, wildcards) for step in work.steps for wildcards in work.jobs(step))


@dataclass(frozen=True)
class Graph:
    """The jobs of one run, as the checks, the plan and the status see them."""

    project: Project
    jobs: list[Job]
    """Every job, finished or not, each after those that it depends on."""
    needed: list[Job]
    """The jobs whose outputs are missing or stale."""
    needs_trainer: bool
    written: list[JobFiles]
    """What each of the needed jobs will write."""
