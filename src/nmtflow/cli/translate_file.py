"""`nmtflow translate --output FILE` sizes a file's shards, and translates or queues them.

The work folder is a project of its own to `nmtflow.cluster`. It has its own ledger and recovery
job, so these jobs are retried like a run's, and neither disturbs the other.
"""

import math
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from filelock import Timeout

from nmtflow import tokenizers
from nmtflow.cluster import history, slurm, table
from nmtflow.cluster.job import Job, with_floors
from nmtflow.cluster.ledger import Ledger, Outcome, log_end
from nmtflow.cluster.site import Site, violations
from nmtflow.cluster.submit import Submission, again_if_a_dependency_ends
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.config.presets import PRESETS
from nmtflow.config.schema import ResolvedConfig
from nmtflow.data.profile import Profile
from nmtflow.model import layout, shards
from nmtflow.model.architecture import architecture_of
from nmtflow.model.shards import Order, Plan, Task, WorkFolder
from nmtflow.plan.requests import request
from nmtflow.plan.sizing import estimate, gpu
from nmtflow.plan.sizing.formula import CorpusWorkload, Formula
from nmtflow.plan.steps.synthesis import SYNTHESIZE
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError, together
from nmtflow.runtime.files import lock
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Estimate

_MOST_SHARDS = 64
# Somebody waits for this file, but each job must still be worth its start and its place in a queue.
_SHARD_SECONDS = {"cpu": 600, "cuda": 3600}
_LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS = 10_000, 4
_JOINED_MB_PER_SECOND = 1  # As when xz packs it.

_RULE, _JOIN = "translate", "join"
_HERE = "."
_OTHER_JOBS = 3  # The join, the recovery job, and the successor that it queues.


class Sizes:
    """The cost of translating one text with one model, by the formulas of `synthesize`."""

    def __init__(self, model: Path, task: Task, lines: int, text_bytes: int) -> None:
        manifest, shape = layout.read_manifest(model, verify=False), architecture_of(model)
        shape = replace(shape, shots=manifest.template.shots)
        pretrained = (
            SYNTHESIZE.for_pretrained if manifest.tokenizer == tokenizers.PUBLISHED else None
        )
        self._step, self._task, self._lines = pretrained or SYNTHESIZE, task, lines
        # The formulas take the beam from a config, and all else from the model's shape.
        languages = {"source": manifest.source, "target": manifest.target}
        train = {"steps": PRESETS["base"].steps, "gpus": 0, "options": PRESETS["base"].options()}
        keys = {"translate": {"beam": task.search.beam}, "train": train}
        config = ResolvedConfig.model_validate(languages | keys | {"corpora": ["input"]})
        text = Profile(text=2 * text_bytes / 1e6, pairs=lines / 1e6)  # It counts both sides.
        self._whole = CorpusWorkload(
            config, text, {}, 1, 0, shape.vocabulary, shape, text=text, on_gpu=task.device == "cuda"
        )

    def shards(self) -> int:
        seconds = estimate.cpu_seconds(self._step.sized_as, self._step.cost(self._whole, 1))
        small = min(self._lines // _LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS)
        if self._whole.on_gpu:
            small, seconds = 1, gpu.translating(seconds, self._lines)[1]
        wanted = max(small, math.ceil(seconds / _SHARD_SECONDS[self._task.device]))
        return min(wanted, self._lines, _MOST_SHARDS)

    def of_shard(self, shards: int, keys: Cluster, cluster_name: str) -> Estimate:
        work = replace(self._whole, shards=shards)
        found = request(self._step, work, cluster_name, history.load(cluster_name))
        return with_floors(replace(found, basis=None), keys)

    def of_join(self, plan: Plan, keys: Cluster, cluster_name: str) -> Estimate:
        written = self._whole.text.text * (self._task.n_best or 1)
        seconds = {"base": 3, "text": written / _JOINED_MB_PER_SECOND, "read": 3 * plan.reading[1]}
        formula = Formula(1, {"base": max(110, 2 * plan.reading[0])}, seconds)
        found = estimate.corrected(estimate.basis_of("join", formula, cluster_name), [])
        return with_floors(replace(found, basis=None), keys)


def _live_jobs(work: WorkFolder) -> list[str]:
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
    return Job.sized(rule, estimate, name=name, log=Output(_HERE).log(name), **more)


def _with_command(job: Job, plan: Plan, *options: str) -> Job:
    function = f"model.shards:{job.rule}"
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
        return _job(_RULE, name, estimate, array=_RULE, resumable=True, progress=progress, **own)

    def _refuse_mistakes(self, jobs: list[Job]) -> None:
        if found := violations(self._site, jobs):
            raise together(found)

    def most_shards(self, sizes: Sizes) -> int:
        """Return how many shards the user may have in the queue."""
        estimate = sizes.of_shard(sizes.shards() or 1, self._site.cluster, slurm.cluster_name())
        self._refuse_mistakes([job := self._shard_job(_RULE, estimate)])
        most, _ = self._site.job_limit(self._site.resolve(job).partition, job.request.gpus)
        return int(max(1, min(_MOST_SHARDS, most - _OTHER_JOBS)))

    def _jobs(self, work: WorkFolder, plan: Plan) -> list[Job]:
        if work.receipt.exists():
            return []
        sizes, count = Sizes(work.model, plan.task, plan.lines, plan.text_bytes), len(plan.shards)
        keys, cluster_name = self._site.cluster, slurm.cluster_name()
        estimate, jobs = sizes.of_shard(count or 1, keys, cluster_name), []
        for number in work.unfinished(plan):
            progress = work.progress_file(number).relative_to(work.root)
            job = self._shard_job(f"{_RULE}-{number}-of-{count}", estimate, progress)
            options = "--shard", str(number), "--threads", str(job.request.threads)
            jobs.append(_with_command(job, plan, *options))
        reads = {str(work.progress_file(n + 1).relative_to(work.root)) for n in range(count)}
        after = [job.name for job in jobs]
        join = _job(_JOIN, _JOIN, sizes.of_join(plan, keys, cluster_name), after=after, reads=reads)
        # A join that has ended meanwhile has removed the shards, which then seemed to be missing.
        return [] if work.receipt.exists() else [*jobs, _with_command(join, plan)]

    @again_if_a_dependency_ends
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


def work_folder(output: Path, is_folder: bool = False) -> WorkFolder:
    """Return the work folder of an output. Raise an error if that cannot be written."""
    if output.suffix == ".zip":
        raise UserError(f"nmtflow writes no zip.\nName it {output.stem} or {output.stem}.gz")
    if output.exists() and not (output.is_dir() if is_folder else output.is_file()):
        raise UserError(
            f"--output needs the name of a {'folder' if is_folder else 'file'}, and {output} is "
            "not one.\nWithout --output, the translation of a file goes to standard output."
        )
    if not (real := Path(os.path.realpath(output))).parent.is_dir():
        raise UserError(f"cannot write {output}: there is no folder {real.parent}.\nMake it first.")
    return WorkFolder.of(real)


def _is_begun(work: WorkFolder, plan: Plan) -> bool:
    return not work.receipt.exists() and bool(work.lines_done(plan) or _live_jobs(work))


def kept_model(work: WorkFolder, latest_of: str) -> Path | None:
    """Return the weights with which `--latest` began this output. Newer ones would not match."""
    plan = work.read_plan()
    return work.model if plan and plan.latest_of == latest_of and _is_begun(work, plan) else None


def _refuse_overwriting(work: WorkFolder, order: Order) -> None:
    both = [work.output, order.document.resolve()] if order.document else []
    if any(outer in inner.parents for outer, inner in permutations(both, 2)):
        raise UserError("one of --input and --output is within the other.\nPut them side by side.")
    if not work.output.exists():
        return
    if os.path.samestat(work.output.stat(), os.stat(order.source)):  # noqa: PTH116
        raise UserError(f"{work.output} is the input too.\nGive --output another name.")
    if any(map(work.output.samefile, (p for x in layout.patterns() for p in order.model.glob(x)))):
        raise UserError(f"{work.output} is a file of the model.\nGive --output another name.")
    if not order.force:
        work.refuse_replacing()


@contextmanager
def _in_use(work: WorkFolder) -> Iterator[None]:
    """Lock the folder, and leave nothing behind of a command that began no work."""
    plan_lock = lock(work.plan_file)
    try:
        held = plan_lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"another command is writing {work.output}.\nWait for it. If it was killed on "
            f"another machine, delete {plan_lock.lock_file}"
        ) from None
    try:
        with held:
            try:
                yield
            except UserError:
                plan = work.read_plan()
                if not (plan and (work.receipt.exists() or _is_begun(work, plan))):
                    work.forget()
                raise
    finally:
        with suppress(OSError):  # It is not empty.
            work.root.rmdir()


def _plan(work: WorkFolder, order: Order, queue: FileQueue | None) -> Plan:
    def count(task: Task, lines: int, text_bytes: int) -> int:
        sizes = Sizes(work.model, task, lines, text_bytes)
        return min(sizes.shards(), queue.most_shards(sizes)) if queue else sizes.shards()

    if (plan := work.read_plan()) and _is_begun(work, plan):
        shards.refuse_changes(work, plan, order)
    else:
        plan = shards.afresh(work, order, count)
        if queue and not work.receipt.exists():
            shards.translator_for(work, plan, 1, "cpu")  # It refuses what each job would.
    if not work.receipt.exists():
        work.allow_replacing()
    return plan


def _finished(work: WorkFolder, plan: Plan) -> str:
    unit = "segments" if plan.document else "lines"
    said = f"Finished: {work.output} has the translation of all {plan.lines:,} {unit}."
    if plan.latest_of and work.receipt.exists():
        said += " It is by the weights that were newest when it was begun; delete it to redo it."
    return said


def translate_here(work: WorkFolder, order: Order) -> None:
    _refuse_overwriting(work, order)
    with _in_use(work):
        if not work.receipt.exists() and (ids := _live_jobs(work)):
            raise UserError(
                f"jobs on Slurm are writing {work.output}.\nAdd --slurm to see how far they are, "
                f"or stop them with: scancel {' '.join(ids)}"
            )
        plan = _plan(work, order, None)
        if not work.receipt.exists():
            translator = shards.translator_for(
                work, plan, order.options.threads, order.options.device
            )
            if done := work.lines_done(plan):
                console.log(f"Going on: {done:,} of {plan.lines:,} lines are translated.")
            shards.resume(work, plan, work.unfinished(plan), translator)
            shards.write_output(work, plan)
            work.forget()
    console.log(_finished(work, plan))


def translate_on_slurm(work: WorkFolder, order: Order, queue: FileQueue) -> str:
    """Queue what is missing, and return what to tell the user."""
    _refuse_overwriting(work, order)
    with _in_use(work):
        plan = _plan(work, order, queue)
        done = work.lines_done(plan)
        if not (queued := queue.submit(work, plan)):
            return _finished(work, plan)
    then = "is replaced" if work.output.exists() else "appears"
    return (
        f"{done:,} of {plan.lines:,} lines are translated. {work.output} {then} when all are.\n\n"
        f"{queued}"
    )
