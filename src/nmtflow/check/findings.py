"""Runs all the checks before a submission.

A pass is remembered by what it depends on, and a failure never is. So with nothing changed the
checks start no process and import nothing heavy.
"""

from pathlib import Path

from nmtflow.check import advice, corpora, gpus, machine, rehearsal
from nmtflow.check.gpus import too_small_ones, trainings
from nmtflow.check.training import option_faults, parent_faults
from nmtflow.cluster.site import Site, violations
from nmtflow.plan.ownership import refusals
from nmtflow.plan.project import Graph, Project
from nmtflow.runtime.errors import UserError, together


def findings(project: Project, training: bool) -> list[UserError]:
    """Return every fault. Unless `training`, the trainer's environment is not built or used."""
    cluster = project.config.cluster
    found: list[UserError] = []
    try:
        found += machine.disk_faults(project, training)
        found += (bad_setup := machine.setup_faults(cluster))
        faults, sample, sample_of = corpora.corpus_faults(project)
        found += [*faults, *corpora.system_faults(project)]
        models: list[str] = []
        miniatures: dict[str, Path] = {}
        lines = [] if bad_setup else cluster.setup
        # The rest is worth trying without a setup that fails, unless the trainer may need that.
        if training and not (bad_setup and cluster.trainer_python):
            faults, models = option_faults(project, with_setup=not bad_setup)
            found += faults
        if models:
            faults, miniatures = parent_faults(project, sample_of, lines)
            found += faults
        found += rehearsal.rehearse(project, sample, models, miniatures, lines)
    except OSError as error:
        found.append(
            UserError(
                f"the checks cannot go on: {error}.\n"
                "If the temporary folder is full, set the variable TMPDIR to another."
            )
        )
    return list({str(error): error for error in found}.values())


def refuse_mistakes(graph: Graph, site: Site | None) -> None:
    """Raise one error with every mistake. `site` is None where Slurm cannot be reached."""
    found = violations(site, graph.needed) if site else []
    found += [
        *refusals(graph.written),
        *advice.refusals(graph.project),
        *too_small_ones(graph, site),
    ]
    found = [*findings(graph.project, graph.needs_trainer), *found]
    if site and not found:
        gpus.warn_of_unusable_ones(graph, site)
        gpus.warn_of_idle_ones(graph, site)
    gpus.warn_of_missing_cublas(graph)
    found += gpus.torch_for_cpus(graph.project) if any(trainings(graph)) else []
    if found:
        raise together(found)
