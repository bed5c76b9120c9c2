"""Finds a torch that cannot use the GPUs, and uses of GPU nodes that the user will regret."""

from contextlib import suppress

from nmtflow.check import in_trainer
from nmtflow.check.cache import CheckCache
from nmtflow.check.scratch import scratch_folder
from nmtflow.cluster.arguments import user_sets
from nmtflow.cluster.gpus import possible_gpus
from nmtflow.cluster.site import Site, split_commas
from nmtflow.model import cublas
from nmtflow.plan.gpus import trainings
from nmtflow.plan.graph import Graph
from nmtflow.plan.project import Project
from nmtflow.runtime import console
from nmtflow.runtime.envs import builds, verdicts
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json


def torch_for_cpus(project: Project) -> list[UserError]:
    """Return an error if the torch that is to train on a GPU is built for CPUs alone."""
    environment, setup = project.trainer_environment, project.config.cluster.placement(1).setup
    cache = CheckCache("torch for GPUs", environment, setup, environment.has_cuda)
    if cache.read() or not environment.python.exists():
        return []
    # The check of the training options reports a trainer that does not start.
    with suppress(UserError), scratch_folder() as folder:
        step = "train.devices:describe_torch"
        in_trainer.run(environment, setup, folder, step, f"--result={folder / 'found'}")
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
    build, known = builds.BUILDS[graph.project.build], verdicts.known(graph.project.output.trials)
    specs = (site.resolve(job) for job, _ in trainings(graph))
    gpus = {gpu for spec in specs for gpu in possible_gpus(spec, site, known)}
    if gpu := min(filter(build.why_not, gpus), default=None):
        console.warn(
            f"the torch of `{build.name}` cannot use a GPU that training may get ({gpu.name}): "
            f"{build.why_not(gpu)}.\n{builds.advice(gpus)}"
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
    """Warn if a corpus is to be translated on GPUs, and their library may be missing."""
    translates = any(job.request.gpus and job.rule.endswith("synthesize") for job in graph.needed)
    if translates and not cublas.is_installed(graph.project.trainer_environment.folder):
        console.warn(cublas.MISSING)
