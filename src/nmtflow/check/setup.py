"""Runs the `setup` lines as a job would."""

import re
import time
from datetime import date

from nmtflow.check.cache import CheckCache
from nmtflow.check.scratch import run_script, scratch_folder
from nmtflow.check.wording import last_lines
from nmtflow.cluster.script import preamble
from nmtflow.config.cluster import Cluster
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

LIMIT_SECONDS = 120
# What the lines load can change while they do not, so only slow ones are remembered, for a day.
QUICK_SECONDS = 0.4

_MARK, _END = "\x1enmtflow:", "\x1enmtflow-end"
# On one line, and to a copy of the output that the lines will not redirect.
_TRACE = f"exec 219>&1; trap 'echo \"{_MARK}$LINENO\" >&219' DEBUG"


def _fault(key: str, setup: list[str]) -> UserError | None:
    script = "\n".join([_TRACE, *preamble(setup), f"trap - DEBUG; echo {_END} >&219"]).split("\n")
    with scratch_folder() as folder:
        result = run_script(path := folder / "setup", script, LIMIT_SECONDS)
    if result.status == 0 and _END in result.output:
        return None
    *_, number, output = re.split(rf"{_MARK}(\d+)\n", f"{_MARK}1\n{result.output}")
    where = rf"{re.escape(str(path))}: line (\d+): "
    if unparsed := re.search(rf"{where}(syntax error|unexpected EOF)", output):
        number, output = unparsed[1], output[unparsed.start() :]
    written = "\n".join(setup).split("\n")
    line = script[min(int(number), len(script)) - 1]
    what = f"`{line}`" if line in written else f"`{'; '.join(written)}`"
    if result.status is None:
        how = f"did not end within {LIMIT_SECONDS} seconds"
    elif result.status == 0:
        how = "ends the job before its step has run"
    else:
        how = f"failed with status {result.status}"
    shown = last_lines(re.sub(where, "", output))
    return UserError(
        f"{key}: {what} {how}{':' if shown else '.'}\n{shown}"
        "Mend it. Start a line that can work only on a compute node with: "
        '[ -z "$SLURM_JOB_ID$LSB_JOBID" ] ||'
    )


def findings(cluster: Cluster) -> list[UserError]:
    found = []
    lists = {"cluster.setup": cluster.setup}
    if cluster.gpu.setup != cluster.setup:
        lists["cluster.gpu.setup"] = cluster.gpu.setup
    for key, setup in lists.items():
        if not setup or (cache := CheckCache("setup", setup, date.today())).read():
            continue
        console.tell(f"Running {key}")
        started = time.monotonic()
        if fault := _fault(key, setup):
            found.append(fault)
        elif time.monotonic() - started > QUICK_SECONDS:
            cache.write()
    return found
