"""This module explains in plain words why a job waits and how it ended."""

import re

from nmtflow.cluster.ledger import Entry, Outcome
from nmtflow.cluster.refusal import flag

AGAIN = "run `snakemake --profile slurm` again"

NEEDS_YOU = "It will not start unless you act."

# In each table, the first pattern that matches counts. These reasons never clear by themselves.
_FOR_EVER = {
    r"JobHeldUser": "it is held; `scontrol release {id}` lets it go",
    r"JobHeldAdmin|JobHoldMaxRequeue|.*requeued[ _]held": "it is held; ask your cluster's staff",
    r"DependencyNeverSatisfied": f"a job before it has failed; {AGAIN}",
    r"(Assoc|QOS)Grp(\w*(?<!Run)Minutes(?!Run)|Wall)": (
        "your account or QOS has too little computing time left; ask your cluster's staff"
    ),
    r"Partition(?!Down|Inactive)|(Bad)?Constraints|.*Per(Job|Node)|QOSMin|MaxMemPerLimit|Invalid"
    r"|.*NotAllowed|.*not[ _]permitted|.*not[ _]in[ _]group|ReservationDeleted": (
        "it asks for what it may not have ({reason}), and will wait for ever; "
        f"change the `cluster` keys or its request, and {AGAIN}"
    ),
}
_FOR_NOW = {
    r"None$": "Slurm has not looked at it yet",
    r"Priority": "other jobs are ahead of it in the queue",
    r"Resources": "it is next, and waits for a node with room for it",
    r"Dependency": "it waits for the jobs before it",
    r"BeginTime": "its earliest start has not come: it was requeued, or has --begin",
    r".*Reserv.*[Mm]aint": "it would not end before a maintenance, and waits until that is over",
    r"ReqNodeNotAvail|NodeDown|Nodes required": "the nodes that it needs are down or reserved",
    r"Reservation": "it waits for its reservation to begin",
    r"Partition(Down|Inactive)": "its partition is closed for now",
    r"QOS|Assoc|Max|JobArrayTaskLimit": "it waits until fewer of your or your group's jobs run",
}

ENDINGS = {
    Outcome.MEMORY: "it ran out of memory",
    Outcome.TIME: "it ran out of time",
    Outcome.LOST: "it was lost with its node",
    Outcome.PREEMPTED: "it had to make way for a job of higher priority",
    Outcome.PAUSED: "it saved its work before the time limit",
    Outcome.ERROR: "it stopped with an error",
    Outcome.CANCELLED: "it was cancelled",
    Outcome.SKIPPED: "a job before it did not finish",
}


def needs_the_user(reason: str) -> bool:
    """Return whether a job that waits for this reason will never start by itself."""
    return any(re.match(pattern, reason) for pattern in _FOR_EVER)


def waiting(reason: str, id: str) -> str:
    """Return plain words for the reason that `squeue` gives for a waiting job."""
    for pattern, words in (_FOR_EVER | _FOR_NOW).items():
        if re.match(pattern, reason):
            return words.format(id=id, reason=reason)
    return f"Slurm gives the reason {reason}"


def advice(entry: Entry) -> str:
    """Return what the user can do about a failed job that will not be retried."""
    job = entry.job
    what = {
        Outcome.MEMORY: f"To ask for more, {AGAIN}. To choose how much: {flag(job, 'mem_mb')}",
        Outcome.TIME: f"To ask for more, {AGAIN}. To choose how much: {flag(job, 'minutes')}",
        Outcome.ERROR: f"Mend what the log says, and {AGAIN}. Finished steps are kept.",
    }.get(entry.outcome or Outcome.ERROR, f"To go on, {AGAIN}.")
    return f"{entry.given_up}\n{what}".strip()
