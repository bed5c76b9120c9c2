"""All the checks before a submission, including those against the cluster."""

from nmtflow.check import gpus
from nmtflow.check.findings import findings
from nmtflow.cluster.site import Site
from nmtflow.cluster.violations import violations
from nmtflow.plan.gpus import too_small_ones, trainings
from nmtflow.plan.graph import Graph
from nmtflow.plan.ownership import refusals
from nmtflow.runtime.errors import together


def refuse_mistakes(graph: Graph, site: Site | None) -> None:
    """Raise one error with every mistake. `site` is None where Slurm cannot be reached."""
    found = violations(site, graph.needed) if site else []
    found += [*refusals(graph.written), *too_small_ones(graph, site)]
    found = [*findings(graph.project, graph.needs_trainer), *found]
    if site and not found:
        gpus.warn_of_unusable_ones(graph, site)
        gpus.warn_of_idle_ones(graph, site)
    gpus.warn_of_missing_cublas(graph)
    found += gpus.torch_for_cpus(graph.project) if any(trainings(graph)) else []
    if found:
        raise together(found)
