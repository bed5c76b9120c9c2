"""Dry runs: those of `snakemake -n`, and those by which `nmtflow` commands learn the graph."""

import logging
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any, cast

from nmtflow.plan.project import Graph, Project
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import SNAKEFILES, bundled

_ROOM_BYTES = 2**20


@dataclass
class _Inquiry:
    """A dry run that this process has started itself."""

    fetch: bool
    graph: Graph | None = None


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


def named_executor() -> str | None:
    """Return the executor that the command line or its profile names, even under -n.

    Snakemake tells it only after it has read the rules, and -n replaces it.
    """
    if _inquiry:
        return "nmtflow"
    if "snakemake" not in sys.argv[0]:  # Another program is using Snakemake's API.
        return None
    return cast(str | None, _parsed(sys.argv[1:])[1].executor)


def is_for_slurm(workflow: Any, executor: str) -> bool:
    return (named_executor() if workflow.output_settings.dryrun else executor) == "nmtflow"


def after_dry_run(workflow: Any, project: Project) -> None:
    """Print the plan, or hand the graph to the `nmtflow` command that asked for it."""
    from nmtflow.workflow.graph import graph_of  # These are slow to import.
    from nmtflow.workflow.plan_table import as_table, plan

    graph = graph_of(workflow, project)
    if _inquiry:
        _inquiry.graph = graph
    elif graph.needed:
        print(f"\n{as_table(plan(graph))}", flush=True)


def _find_room_for_temporary_files() -> None:
    """Snakemake copies each Snakefile that it reads, and `nmtflow clean` is for a full disk."""
    with suppress(OSError):
        if shutil.disk_usage(tempfile.gettempdir()).free > _ROOM_BYTES:
            return
    tempfile.tempdir = "/dev/shm"


def graph_for(arguments: list[str], fetch: bool = False) -> Graph:
    """Return what `snakemake --profile slurm` would find with these further arguments."""
    from snakemake.cli import args_to_api
    from snakemake.settings.types import SharedFSUsage

    from nmtflow.workflow import internals

    global _inquiry
    _inquiry = inquiry = _Inquiry(fetch)
    profile = "slurm" if Path("slurm").is_dir() else str(bundled("profiles/slurm"))
    own = any(Path(name).exists() for name in SNAKEFILES)
    snakefile = [] if own else ["--snakefile", str(bundled("Snakefile"))]
    logging.disable(logging.INFO)  # A dry run ignores `--quiet all`.
    internals.save_no_file_dates()
    internals.offer_no_reports()
    _find_room_for_temporary_files()
    # Its copies then go to the temporary folder, and not to the home folder.
    shared = [each for each in SharedFSUsage.choices() if each not in ("source-cache", "none")]
    dry_run = ["-n", "--shared-fs-usage", *shared, "--nolock", "--profile", profile, *snakefile]
    parser, given = _parsed([*arguments, *dry_run])
    if not (args_to_api(given, parser) and inquiry.graph):
        raise UserError("Snakemake cannot read this project.\n`snakemake -n` says why.")
    return inquiry.graph
