"""What the Snakemake inside an LSF job is told by the one that submitted it.

It would otherwise read config.yaml as that is by then, and its result would pass for one of the
settings that were submitted.
"""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from nmtflow.cluster.sbatch import preamble
from nmtflow.runtime.files import digest, read_json, write_json
from nmtflow.runtime.locations import PROJECT_STATE

FORMAT = 1
_VARIABLE = "NMTFLOW_LSF"


def orders_file(output: str) -> Path:
    return PROJECT_STATE / "lsf" / f"{digest(output)}.json"


def _files() -> dict[str, str]:
    """Return the file of each module, since one workflow may import several projects."""
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))


def give_orders(
    module: str | None, output: str, config: object, jobs: dict[str, Any], forecasts: object
) -> None:
    """Save the config, the forecasts of the trainings, and what each job is submitted with.

    That is its `setup`, its `request` and its file of `stored` options, which names the content of
    its corpora. bsub passes on the name of the saved file.
    """
    orders = {"format": FORMAT, "config": config, "jobs": jobs, "forecasts": forecasts}
    write_json(path := orders_file(output), json.loads(json.dumps(orders, default=str)))
    os.environ[_VARIABLE] = json.dumps(_files() | {module or "": str(path.absolute())})


def orders(workflow: Any, module: str | None) -> dict[str, Any]:
    """Return what was saved, or nothing unless this Snakemake runs inside an LSF job."""
    path = _files().get(module or "") if workflow.remote_exec else None
    return dict(read_json(Path(path))) if path else {}


def prelude(job: dict[str, Any] | None) -> str:
    """Return the lines that go before a step's command."""
    if job is None:
        return ""
    variables = {"NMTFLOW_GRANTED": json.dumps(job["request"])}
    lines = [
        "set +euo pipefail",
        *preamble(job["setup"]),
        "set -uo pipefail",
        shlex.join(["cd", str(Path.cwd())]),
        shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())]),
    ]
    return "".join(f"{line}\n" for line in lines)


def was_used(output: str) -> bool:
    """Whether the last run of this output went to LSF."""
    return orders_file(output).exists()
