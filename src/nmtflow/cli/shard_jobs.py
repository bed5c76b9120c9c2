"""Queues the missing shards of a work folder as a job array, and the job that joins them.

The work folder is a project of its own to `nmtflow.cluster`. It has its own ledger and recovery
job, so these jobs are retried like a run's, and neither disturbs the other.
"""

import shlex
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import tenacity

from nmtflow.cli.shard_sizes import MOST_SHARDS, Sizes
from nmtflow.cluster import slurm, table
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Ledger, Outcome, log_end
from nmtflow.cluster.site import Site, violations
from nmtflow.cluster.submit import Submission
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.model.shards.work import Plan, WorkFolder
from nmtflow.runtime.errors import together
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Estimate

RULE, JOIN = "translate", "join"
_HERE = "."
_OTHER_JOBS = 3  # The join, the recovery job, and the successor that it queues.


def live_jobs(work: WorkFolder) -> list[str]:
    """Return the ids of the folder's jobs that wait or run."""
    with chdir(work.root):
        ledger = Ledger(_HERE)
        if not ((ledger.exists() or ledger.was_interrupted()) and slurm.reachable()):
            return []
        listed, orphans = ledger.listed(ledger.read())
    live = (job.id for job in (*listed.values(), *orphans) if job.live)
    return list(dict.fromkeys(id.partition("_")[0] for id in live))


def _set_up_here(keys: Cluster) -> Cluster:
    """Return the keys with `setup` lines that run in this folder, as those of a project do."""

    def moved(section: Placement) -> dict[str, object]:
        there = f"cd {shlex.quote(str(Path.cwd()))}"
        return {"setup": [there, *section.setup]} if section.setup else {}

    return keys.model_copy(
        update=moved(keys) | {"gpu": keys.gpu.model_copy(update=moved(keys.gpu))}
    )


def _job(rule: str, name: str, estimate: Estimate, **more: object) -> Job:
    """Return a job that has no command yet."""
    known = {"rule": rule, "name": name, "command": "", "log": Output(_HERE).log(name)}
    return Job.model_validate(known | {"request": estimate.request, "estimate": estimate} | more)


def _with_command(job: Job, plan: Plan, *options: str) -> Job:
    function = f"model.shards.shards:{job.rule}"
    words = function, "--log", str(job.log), "--plan-digest", plan.digest, *options
    command = python_module("nmtflow.runtime.runner", *words)
    return job.model_copy(update={"command": command, "work": plan.digest})


def _last_line(log: Path) -> str:
    return log_end(log).strip().rpartition("\n")[2]


class FileQueue:
    """Sizes and queues the jobs of a file. `own` has the user's figures for a shard's request."""

    def __init__(self, keys: Cluster, own: Mapping[str, int]) -> None:
        self._site, self._own = Site(_set_up_here(keys), check=True), own
        self._site.partitions  # noqa: B018 (without Slurm, this fails before the input is read)

    def _shard_job(self, name: str, estimate: Estimate, progress: Path | None = None) -> Job:
        own = {"request": replace(estimate.request, **self._own), "own": {*self._own}}
        # It saves as it goes, so it fits any time limit.
        return _job(RULE, name, estimate, array=RULE, resumable=True, progress=progress, **own)

    def _refuse_mistakes(self, jobs: list[Job]) -> None:
        if found := violations(self._site, jobs):
            raise together(found)

    def most_shards(self, sizes: Sizes) -> int:
        """Return how many shards the user may have in the queue."""
        estimate = sizes.of_shard(sizes.shards() or 1, self._site.cluster, slurm.cluster_name())
        self._refuse_mistakes([job := self._shard_job(RULE, estimate)])
        most, _ = self._site.job_limit(self._site.resolve(job).partition, job.request.gpus)
        return int(max(1, min(MOST_SHARDS, most - _OTHER_JOBS)))

    def _jobs(self, work: WorkFolder, plan: Plan) -> list[Job]:
        if work.receipt.exists():
            return []
        sizes, count = Sizes(work.model, plan.task, plan.lines, plan.text_bytes), len(plan.shards)
        keys, cluster_name = self._site.cluster, slurm.cluster_name()
        estimate, jobs = sizes.of_shard(count or 1, keys, cluster_name), []
        for number in work.unfinished(plan):
            progress = work.progress_file(number).relative_to(work.root)
            job = self._shard_job(f"{RULE}-{number}-of-{count}", estimate, progress)
            options = "--shard", str(number), "--threads", str(job.request.threads)
            jobs.append(_with_command(job, plan, *options))
        reads = {str(work.progress_file(n + 1).relative_to(work.root)) for n in range(count)}
        after = [job.name for job in jobs]
        join = _job(JOIN, JOIN, sizes.of_join(keys, cluster_name), after=after, reads=reads)
        # A join that has ended meanwhile has removed the shards, which then seemed to be missing.
        return [] if work.receipt.exists() else [*jobs, _with_command(join, plan)]

    # The next look at the queue finds that the job has ended, and judges it by its files.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(slurm.DependencyGone),
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )
    def submit(self, work: WorkFolder, plan: Plan) -> str | None:
        """Queue what is missing, and return what to tell the user, or None if all is done."""
        with chdir(work.root), (ledger := Ledger(_HERE)).lock():
            submission = Submission(ledger, self._site)
            if not (jobs := self._jobs(work, plan)):
                return None
            changes, run = submission.changes(jobs), submission.run
            self._refuse_mistakes(changes.new)
            earlier = (run.entries[job.name] for job in changes.new if job.name in run.entries)
            notes = [
                f"{each.job.shown} had failed. Its log ended: {_last_line(each.job.log)}"
                for each in earlier
                if each.outcome == Outcome.ERROR and each.job.work == plan.digest
            ]
            run.current = [job.name for job in jobs]
            submission.apply(changes)
        ids = (e.id.partition("_")[0] for e in run.everything() if e.outcome is None)
        commands = (
            "The same command says how far it is, and queues again what has failed. "
            f"To stop it: scancel {' '.join(dict.fromkeys(ids))}\nThe logs are in {work.root}/logs"
        )
        return "\n".join([*notes, table.describe(jobs, run, changes, commands)])
