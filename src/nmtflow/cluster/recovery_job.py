"""This module queues and cancels the recovery job.

That is a small job which starts when another job fails or the run ends. It runs the `recover`
module.
"""

import shlex
from pathlib import Path

from nmtflow.cluster import floors, script, slurm
from nmtflow.cluster.held import HeldJobs
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import RECOVERY_JOB, Entry, Run
from nmtflow.cluster.site import Site
from nmtflow.config.cluster import FLOORS
from nmtflow.runtime.files import digest
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Estimate, Request

_REQUEST = Request(threads=1, mem_mb=200, minutes=5)


def settings_digest(site: Site) -> str:
    """Return a digest of the `cluster` keys. The recovery job is replaced when it changes."""
    others = site.cluster.model_dump(exclude={*FLOORS.values()})
    if site.cluster.trainer_env == "auto":
        others["trainer_env"] = "current"  # The default of the first release.
    return digest(others | site.cluster.changed_floors())


def queue(held: HeldJobs, site: Site, run: Run, watched: list[Entry]) -> Entry:
    """Submit a held recovery job that starts when a watched job fails or a final job ends.

    If there is nothing to watch, it starts as soon as it is released.
    """
    estimate = floors.raised(Estimate(_REQUEST, least_mb=100, least_minutes=1), site.cluster)
    job = Job(
        rule=RECOVERY_JOB,
        name=RECOVERY_JOB,
        command=f"{python_module('nmtflow.cluster.recover')} {shlex.quote(run.output)}",
        log=Path(Output(run.output).log(RECOVERY_JOB)),
        request=estimate.request,
        estimate=estimate,
    )
    spec = site.resolve(job)
    awaited = {name for entry in watched for name in entry.job.after}
    wakes = (f"{'afternotok' if e.job.name in awaited else 'afterany'}:{e.id}" for e in watched)
    arguments = [f"--dependency={'?'.join(wakes)}"] if watched else []
    if site.cluster.mail_user:  # Every recovery job but the last is silenced.
        arguments += [f"--mail-user={site.cluster.mail_user}", "--mail-type=END,FAIL"]
    job.log.parent.mkdir(parents=True, exist_ok=True)
    id = held.one(job, spec, script.for_recovery_job(job, site.cluster.setup), *arguments)
    terms = settings_digest(site)
    return Entry(job=job, id=id, queued_as=RECOVERY_JOB, terms=terms, partition=spec.partition)


def silence(id: str) -> None:
    """Turn off the mail that this recovery job would send."""
    slurm.update(id, "MailType=NONE")


def dismiss(id: str) -> None:
    """Cancel a recovery job without sending mail."""
    silence(id)
    slurm.cancel([id])
