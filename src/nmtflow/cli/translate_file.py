"""`nmtflow translate --output FILE`, from the checks of its files to the finished output."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from nmtflow.cli import shard_planning
from nmtflow.cli.shard_jobs import FileQueue, live_jobs
from nmtflow.cli.shard_planning import Order
from nmtflow.cli.shard_sizes import MOST_SHARDS
from nmtflow.model import layout
from nmtflow.model.shards import shards
from nmtflow.model.shards.work import Plan, WorkFolder
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import lock


def work_folder(output: Path) -> WorkFolder:
    """Return the work folder of an output. Raise an error if that cannot be written."""
    if output.suffix in (".gz", ".xz", ".bz2", ".zst", ".zip"):
        raise UserError(
            f"{output} would be plain text.\nName it {output.stem}, and pack it afterwards."
        )
    if output.exists() and not output.is_file():
        raise UserError(
            f"--output needs the name of a file, and {output} is not one.\n"
            "Without --output, the translation goes to standard output."
        )
    if not (real := Path(os.path.realpath(output))).parent.is_dir():
        raise UserError(f"cannot write {output}: there is no folder {real.parent}.\nMake it first.")
    return WorkFolder.of(real)


def _is_begun(work: WorkFolder, plan: Plan) -> bool:
    return not work.receipt.exists() and bool(work.lines_done(plan) or live_jobs(work))


def kept_model(work: WorkFolder, latest_of: str) -> Path | None:
    """Return the weights with which `--latest` began this output. Newer ones would not match."""
    plan = work.read_plan()
    return work.model if plan and plan.latest_of == latest_of and _is_begun(work, plan) else None


def _refuse_overwriting(work: WorkFolder, order: Order) -> None:
    if not work.output.exists():
        return
    if os.path.samestat(work.output.stat(), os.fstat(order.source)):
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
    if (plan := work.read_plan()) and _is_begun(work, plan):
        shard_planning.refuse_changes(work, plan, order)
    else:
        most_shards = queue.most_shards if queue else lambda _: MOST_SHARDS
        plan = shard_planning.afresh(work, order, most_shards)
        if queue and not work.receipt.exists():
            shards.translator_for(work, plan, 1, "cpu")  # It refuses what each job would.
    if not work.receipt.exists():
        work.allow_replacing()
    return plan


def _finished(work: WorkFolder, plan: Plan) -> str:
    said = f"Finished: {work.output} has the translation of all {plan.lines:,} lines."
    if plan.latest_of and work.receipt.exists():
        said += " It is by the weights that were newest when it was begun; delete it to redo it."
    return said


def translate_here(work: WorkFolder, order: Order) -> None:
    _refuse_overwriting(work, order)
    with _in_use(work):
        if not work.receipt.exists() and (ids := live_jobs(work)):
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
            with console.progress("translate", plan.lines - done, "lines") as advance:
                for number in work.unfinished(plan):
                    shards.resume(work, plan, number, translator, advance)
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
