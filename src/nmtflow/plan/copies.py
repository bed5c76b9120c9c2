"""Notices that an output folder was copied in a way that gave every file a new date.

Those dates come in any order, and Snakemake would run much of the project again. Each usage file
says inside when it was written, so a later date on such a file shows the copy.
"""

import json
import time
from contextlib import suppress

from nmtflow.runtime import usage
from nmtflow.runtime.files import read_json, write_note
from nmtflow.runtime.paths import Output

FORMAT = 1
_LATE_SECONDS = 10


def last_copied(output: Output) -> float:
    """Return when the last such copy was first noticed, or 0. Only later dates mean anything."""
    noticed = 0.0
    with suppress(*usage.DAMAGE):
        noticed = float(read_json(output.copied)["noticed"])
    for used in usage.read_all(output.usage):
        with suppress(OSError):  # A job may just have replaced it, or the folder is read-only.
            date = output.usage_of(used.name).stat().st_mtime
            if date > max(noticed, used.started + used.seconds + _LATE_SECONDS):
                noticed = max(time.time(), date)
                write_note(output.copied, json.dumps({"format": FORMAT, "noticed": noticed}))
    return noticed
