"""Sets the requests beside the runs of measurements_held_out.jsonl, which the fit has never seen.

It exits 1 if a request is out of bounds.
"""

import sys

from fit import HELD_OUT, runs
from fit_bounds import Row, show

from nmtflow.plan.requests import request
from nmtflow.plan.steps import STEPS


def rows(work, jobs):
    for rule, threads, mb, _, seconds in jobs:
        asked = request(STEPS[rule], work, "a cluster with no history", []).request
        assert asked.threads == threads, f"{rule} was measured with other threads than it asks for"
        yield Row(rule, asked.mem_mb, asked.minutes, mb, seconds)


if __name__ == "__main__":
    good = [show(name, list(rows(work, jobs)), 0.6) for name, work, jobs in runs(HELD_OUT)]
    sys.exit(not all(good))
