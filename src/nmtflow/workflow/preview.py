"""Dry runs. Snakemake makes no executor for one and calls no hook, so we wrap its `execute`."""

import logging
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import wraps
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmtflow.cluster import slurm
from nmtflow.errors import UserError
from nmtflow.locations import SNAKEFILES, bundled
from nmtflow.sizing import history

if TYPE_CHECKING:
    from nmtflow.project.project import Project
    from nmtflow.workflow.graph import Graph


@dataclass
class _Inquiry:
    fetch: bool
    graph: "Graph | None" = None


_inquiry: _Inquiry | None = None


def fetching() -> bool:
    return bool(_inquiry and _inquiry.fetch)


def _parsed(arguments: list[str]) -> Any:
    from snakemake.cli import parse_args

    try:
        with redirect_stderr(said := StringIO()):  # It announces the profile.
            return parse_args(arguments)
    except SystemExit:
        sys.exit(said.getvalue())


def _is_for_slurm(workflow: Any, executor: str) -> bool:
    if not workflow.output_settings.dryrun or _inquiry:
        return executor == "nmtflow" or bool(_inquiry)
    # By now, -n has replaced the profile's executor.
    return "--profile" in " ".join(sys.argv) and _parsed(sys.argv[1:])[1].executor == "nmtflow"


def _after_dry_run(workflow: Any, project: "Project") -> None:
    from nmtflow.status.plan import as_table, plan
    from nmtflow.workflow.graph import graph_of

    graph = graph_of(workflow, project)
    if _inquiry:
        _inquiry.graph = graph
    elif graph.needed:
        print(f"\n{as_table(plan(graph))}", flush=True)


def _learn(workflow: Any, project: "Project") -> None:
    if workflow.is_main_process:  # Jobs may not be able to write to the home folder.
        history.learn(Path(project.output, "usage"))


def attach(workflow: Any, project: "Project") -> None:
    execute = workflow.execute
    first = not hasattr(execute, "__wrapped__")  # A workflow may import this one several times.

    @wraps(execute)
    def wrapped(executor_plugin: Any, **settings: Any) -> Any:
        for_slurm = _is_for_slurm(workflow, executor_plugin.name)
        if for_slurm and slurm.reachable():
            project.runs_on = slurm.cluster_name()
        if executor_plugin.name == "local":  # Each would take this machine's first GPUs.
            workflow.register_resource("gpu_trainings", 1)
        _learn(workflow, project)
        try:
            result = execute(executor_plugin=executor_plugin, **settings)
        finally:
            _learn(workflow, project)
        if first and for_slurm and workflow.dryrun:
            try:
                _after_dry_run(workflow, project)
            except UserError as error:
                sys.exit(error.report())
        return result

    workflow.execute = wrapped


def graph_for(arguments: list[str], fetch: bool = False) -> "Graph":
    """What `snakemake --profile slurm` would find with these further arguments."""
    from snakemake.cli import args_to_api

    global _inquiry
    _inquiry = inquiry = _Inquiry(fetch)
    profile = "slurm" if Path("slurm").is_dir() else str(bundled("profiles/slurm"))
    own = any(Path(name).exists() for name in SNAKEFILES)
    snakefile = [] if own else ["--snakefile", str(bundled("Snakefile"))]
    logging.disable(logging.INFO)  # A dry run ignores `--quiet all`.
    parser, given = _parsed([*arguments, "-n", "--nolock", "--profile", profile, *snakefile])
    if not (args_to_api(given, parser) and inquiry.graph):
        raise UserError("Snakemake cannot read this project.\n`snakemake -n` says why.")
    return inquiry.graph
