"""`nmtflow check` runs the checks of a submission, and queues nothing."""

from nmtflow.check.submission import refuse_mistakes
from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.site import Site
from nmtflow.runtime import console


def run(target: Target) -> int:
    graph = target.graph(fetch=True)
    site = Site(graph.project.config.cluster, check=True) if slurm.reachable() else None
    if not site:
        console.tell("This machine cannot reach Slurm, so no request is checked against it.")
    for warning in graph.project.warnings():
        console.warn(warning)
    refuse_mistakes(graph, site)
    count = len(set(console.warnings))
    verdict = f"No error, but {count} warning{'s' * (count > 1)}" if count else "No problem found"
    print(f"{verdict}. {len(graph.needed)} jobs have to run; `nmtflow plan` lists them.")
    return 0
