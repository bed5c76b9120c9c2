"""What each job asks for, and the environment in which it runs. No result depends on either."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from nmtflow.cluster import history
from nmtflow.cluster.gpus import possible_gpus
from nmtflow.cluster.history import Kills, UsageRecord
from nmtflow.cluster.job import Job, with_floors
from nmtflow.cluster.site import Site
from nmtflow.evaluate.comet.model import CometModel
from nmtflow.plan.corpus_tasks import CorpusTask
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.forecast import FINISHED, Forecast
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.sizing import estimate, gpu
from nmtflow.plan.sizing.formula import Workload
from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import Step
from nmtflow.plan.steps.model import TRANSLATE_SHARD
from nmtflow.plan.steps.scores import CometWorkload
from nmtflow.plan.steps.synthesis import SYNTHESIZE
from nmtflow.runtime import cuda
from nmtflow.runtime.cuda import Gpu, known_verdicts
from nmtflow.runtime.environment import COMET, Environment
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.request import Estimate, Request
from nmtflow.train import backend, launch

# The most threads, and the CPU seconds from which a job gets them. Threads cost memory and a longer
# wait in the queue. In a step on data, reading is one thread's work, so a third would mostly wait.
_THREADS_FOR_DATA, _THREADS_FOR_MODELS = (2, 7), (4, 60)
# How much more than its own estimate a run may ask for. Time is only a limit; memory is held.
_MORE_MEMORY = 1.25
_MORE_TIME = 2


def _covers(large: Request, small: Request) -> bool:
    return (
        replace(small, mem_mb=large.mem_mb, minutes=large.minutes) == large
        and small.mem_mb <= large.mem_mb <= small.mem_mb * _MORE_MEMORY
        and small.minutes <= large.minutes <= small.minutes * _MORE_TIME
    )


def _larger(first: Request, second: Request) -> Request:
    mem_mb, minutes = max(first.mem_mb, second.mem_mb), max(first.minutes, second.minutes)
    return replace(first, mem_mb=mem_mb, minutes=minutes)


def common_requests(requests: Iterable[Request]) -> dict[Request, Request]:
    """Return, for each request of a sweep's runs, the one that it shares with its group."""
    groups: list[tuple[Request, list[Request]]] = []
    for request in sorted(dict.fromkeys(requests), key=lambda each: each.mem_mb):
        for place, (shared, members) in enumerate(groups):
            wider = _larger(shared, request)
            if all(_covers(wider, member) for member in [*members, request]):
                groups[place] = wider, [*members, request]
                break
        else:
            groups.append((request, [request]))
    return {member: shared for shared, members in groups for member in members}


def request(
    step: Step,
    work: Workload,
    cluster: str,
    history: list[UsageRecord],
    cuda_torch: bool = False,
    gpus: Collection[Gpu] = (),
) -> Estimate:
    """Estimate one job. `history` has the user's earlier jobs on `cluster`, the newest first.

    `gpus` are those that a training may get, as far as they are known.
    """
    per_model = step.stage and (step.stage.per_model or step.stage.per_text)
    most, from_seconds = _THREADS_FOR_MODELS if per_model else _THREADS_FOR_DATA
    formula = step.cost(work, 1)
    if estimate.cpu_seconds(step.sized_as, formula) > from_seconds:
        formula = step.cost(work, most)
    basis = estimate.basis_of(step.sized_as, formula, cluster)
    if step.trains:
        basis = estimate.for_training(step.sized_as, basis, formula, work, gpu.slowest(gpus))
    if work.on_gpu and step.name in (SYNTHESIZE.name, TRANSLATE_SHARD.name):
        basis = estimate.for_translating_on_a_gpu(basis, formula, 1e6 * work.largest_set)
    has_torch = step.in_trainer or step.in_comet
    if has_torch and cuda_torch and not (step.trains and work.config.train.on_gpu):
        basis = estimate.with_cuda_libraries(basis, formula.torch_processes)
    return estimate.corrected(basis, [each for each in history if each.rule == step.sized_as])


def launcher(step: Step, environment: Environment) -> str:
    """Return the words that go before the step's function and its options."""
    has_torch = step.in_trainer or step.in_comet
    command = launch.command(environment) if has_torch else python_module("nmtflow.runtime.runner")
    # Under Slurm, this runs the command on each node and tells it the time limit.
    return f"{python_module('nmtflow.cluster.allocation')} {command}" if step.trains else command


class Requests:
    """Sizes a project's jobs for the machine or the cluster that is to run them."""

    def __init__(self, lineage: Lineage, comet: CometModel | None) -> None:
        self._experiments, self._comet = lineage.experiments, comet
        self._cluster, self._output = lineage.top.config.cluster, lineage.top.output
        self.on_gpus = [each for each in self._experiments.values() if each.config.train.on_gpu]
        """The experiments that train on GPUs."""
        self.forecasts: dict[str, Forecast] = {}
        """What each training that has to run will do. It is known once the graph is."""
        self._environment = cache(self._chosen_environment)
        self.size_for("local")

    def environment(self, experiment: Experiment) -> Environment:
        """Return the environment in which an experiment trains."""
        on_cpus = experiment.trains and not experiment.config.train.on_gpu
        build = cuda.FOR_CPUS if on_cpus else self.build
        return self._environment(build, backend.PUBLISHED if experiment.is_pretrained else None)

    def environment_of(self, step: Step, experiment: Experiment) -> Environment:
        """Return the environment in which a step runs, if it needs torch."""
        if step.in_comet:
            return self._environment(cuda.FOR_CPUS, COMET)
        return self.environment(experiment)

    def _chosen_environment(self, build: str, addition: str | None) -> Environment:
        chosen = Environment.chosen_by(self._cluster, build)
        return chosen.for_backend(addition) if addition else chosen

    def size_for(self, cluster: str, gpus: Collection[Gpu] = ()) -> None:
        """Choose the torch for these GPUs, and size the jobs anew by this cluster's history."""
        self.gpus, chosen = sorted(gpus), self._cluster.trainer_env
        translates = any(each.workload.on_gpu for each in self._experiments.values())
        automatic = cuda.best_for(gpus).name if self.on_gpus or translates else cuda.FOR_CPUS
        self.build = automatic if chosen == "auto" else chosen
        """The name of the build of torch. Under `auto`, trainings on CPUs may have another."""
        self.trainer_environment = self._environment(self.build, None)
        self.cluster_name, self.cuda_torch = cluster, self.trainer_environment.has_cuda
        self._history = cache(lambda: history.load(cluster))
        self._kills = cache(lambda: Kills(self._output.kills))
        self._estimates: dict[tuple[Experiment | CorpusTask, str], Estimate] = {}
        self._sweeps: dict[str, dict[Request, Request]] = {}

    def _own_estimate(self, experiment: Experiment | CorpusTask, step: Step) -> Estimate:
        step = experiment.declared(step)
        if (key := (experiment, step.name)) not in self._estimates:
            work, comet = experiment.workload, self._comet
            estimate = request(
                step,
                CometWorkload.of(work, comet) if comet and step.in_comet else work,
                self.cluster_name,
                self._history(),
                self.cuda_torch,
                self.gpus,
            )
            floored = with_floors(estimate, self._cluster)
            self._estimates[key] = self._kills().avoided(floored, step.trains)
        return self._estimates[key]

    def reuses(self, experiment: Experiment) -> bool:
        """Whether the job of this experiment's training only has to find it finished."""
        return self.forecasts.get(experiment.name, FINISHED).kind == "reused"

    def estimate(self, experiment: Experiment | CorpusTask, step: Step) -> Estimate:
        if isinstance(experiment, CorpusTask):
            return self._own_estimate(experiment, step)
        if step.trains and self.reuses(experiment):  # Like `export`, it loads torch and snapshots.
            return replace(self._own_estimate(experiment, STEPS["export"]), basis=None, work=None)
        own, sweep = self._own_estimate(experiment, step), experiment.sweep
        if not (step.trains and sweep):
            return own
        if sweep not in self._sweeps:
            runs = (each for each in self._experiments.values() if each.sweep == sweep)
            requests = (self._own_estimate(each, step).request for each in runs)
            self._sweeps[sweep] = common_requests(requests)
        if (shared := self._sweeps[sweep][own.request]) == own.request:
            return own
        return replace(own, request=shared, source=f"{own.source}, raised to its sweep's")

    def size_for_this_machine(self) -> None:
        if self.on_gpus:
            self.size_for(self.cluster_name, cuda.on_this_machine())

    def _longest_trainings(self) -> list[Job]:
        """Return a job for each number of GPUs and nodes. The others go where it goes."""
        estimates = (self.estimate(each, STEPS["train"]) for each in self.on_gpus)
        ordered = sorted(estimates, key=lambda each: each.request.minutes)
        longest = {(each.request.gpus, each.request.nodes): each for each in ordered}
        return [Job.sized("train", each, resumable=True) for each in longest.values()]

    def size_for_slurm(self, cluster_name: str, jobs: int) -> None:
        """Size so many `jobs` for a cluster and its GPUs.

        The partition follows from the time, and the time from the partition's GPUs. So the
        training is placed once more after its time is known, and the GPUs of both places count.
        """
        self.size_for(cluster_name)
        if not self.on_gpus:
            return
        site, known = Site(self._cluster, check=False), known_verdicts(self._output.trials)
        site.jobs_to_queue = jobs
        found: set[Gpu] = set()
        with suppress(UserError):  # The plan and the submission ask Slurm again, and report it.
            for _ in range(2):
                for job in self._longest_trainings():
                    found |= possible_gpus(site.resolve(job), site, known)
                self.size_for(cluster_name, found)
