"""`python -m nmtflow.cluster.after_trial OUTPUT` ends the job of a GPU trial that did not pass.

It stops the waiting trainings itself, since the recovery job may have to wait in the queue.
"""

import sys

from nmtflow.cluster import trials
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.outcome import record_outcomes
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError


def main(output: str) -> None:
    ledger = Ledger(output)
    with ledger.lock():
        run = ledger.read()
        listed = ledger.listed(run)[0]
        record_outcomes(ledger, run, listed)
        stopped = trials.stop_doomed(run, listed)
        ledger.write(run)
    for name in stopped:
        console.log(f"Cancelled {name}, which would have failed in the same way.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except UserError as error:
        sys.exit(error.report())
    sys.exit(1)
