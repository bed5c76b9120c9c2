"""Queues a run, whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from nmtflow.cluster import ledger, slurm, table
from nmtflow.cluster.batch import Batch, Site
from nmtflow.cluster.job import Job
from nmtflow.cluster.reconcile import Changes, reconcile
from nmtflow.errors import UserError


def submit(site: Site, needed: Callable[[], list[Job]], record: Callable[[Job], None]) -> str:
    """Bring the queue in line with the `needed` jobs, and return a table of them.

    `record` is told of each new job once its old outputs are gone, before it can start.
    """
    with FileLock(ledger.LOCK):
        # In this order, a job that ends meanwhile is seen either in the queue or by its outputs.
        before = ledger.snapshot()
        jobs = needed()
        changes = reconcile(jobs, before.live, site.terms)
        batches = {job: site.batch(job) for job in changes.new}
        slurm.cancel(before.strays)

        ids = {job: live.id for job, live in changes.kept.items()}
        with _undone_on_failure(ids, changes):
            held = _queue_held(batches, ids)
            # Slurm has accepted every job. Only now is anything old given up.
            slurm.cancel([live.id for live in changes.superseded])
            _clear(changes.new)
            for job in changes.new:
                record(job)
            slurm.release(held)
            entries = {live.id: live.entry for live in before.live}
            for job, batch in batches.items():
                entries[ids[job]] = _entry(job, batch, site.terms(job))
            ledger.write(entries)
    return table.describe(jobs, ids, entries, changes)


@contextmanager
def _undone_on_failure(ids: dict[Job, str], changes: Changes) -> Iterator[None]:
    try:
        yield
    except BaseException:
        slurm.cancel([ids[job] for job in changes.new if job in ids])
        # An sbatch that timed out may have queued its job all the same.
        slurm.cancel(ledger.snapshot().strays)
        raise


def _queue_held(batches: dict[Job, Batch], ids: dict[Job, str]) -> list[str]:
    """Queue the jobs so that none can start, add them to `ids`, and return those to release."""
    held = []
    for job, batch in batches.items():
        arguments = [f"--comment={ledger.marker()}", *batch.arguments]
        if job.after:
            after = ":".join(ids[each] for each in job.after)
            arguments += [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]
        first = not any(each in batches for each in job.after)
        try:
            ids[job] = slurm.submit([*arguments, *(["--hold"] if first else [])], batch.script)
        except slurm.Refused as refusal:
            reason = "".join(f"  {line}\n" for line in str(refusal).splitlines())
            raise UserError(
                f"Slurm refused the job {job.name}:\n{reason}"
                f"It asked for: {' '.join(batch.request)}\n"
                "Look at the `cluster` keys and at any --set-resources. Nothing was queued."
            ) from None
        if first:
            held.append(ids[job])
    return held


def _clear(jobs: list[Job]) -> None:
    """An old output that stayed would pass as the new job's if that never ran."""
    for job in jobs:
        for path in [job.log, *map(Path, job.writes)]:
            path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)


def _entry(job: Job, batch: Batch, terms: str) -> ledger.Entry:
    return ledger.Entry(
        name=job.name,
        slot=job.slot,
        work=job.work,
        terms=terms,
        partition=batch.partition,
        request=job.request,
        reads=job.reads,
        writes=job.writes,
    )
