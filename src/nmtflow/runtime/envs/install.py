"""Runs one command of an install, and shows that it is getting on."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TextIO

from nmtflow.runtime import console

_LOOK_EVERY_SECONDS = 0.5


def call_showing_progress(command: Sequence[str], log: TextIO, variables: Mapping[str, str]) -> int:
    """Return the exit status. What moves is the bytes written, since pip unpacks in silence."""
    import psutil  # The trainer's environment lacks it.

    written = 0
    with (
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as process,
        console.progress("downloading and unpacking", None, "bytes") as advance,
    ):
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_LOOK_EVERY_SECONDS)
            before = written
            with suppress(psutil.Error, AttributeError):  # Some kernels do not count them.
                written = psutil.Process(process.pid).io_counters().write_chars
            advance(written - before)
