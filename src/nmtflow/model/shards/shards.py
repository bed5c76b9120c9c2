"""Translates the shards of a work folder, and joins them. The last two functions are jobs."""

import os
import shutil
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from nmtflow.model.options import Options
from nmtflow.model.shards.work import Plan, Progress, WorkFolder
from nmtflow.model.translator import LINES_AT_ONCE, LineTranslator
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_json

# More lines at once fill the batches better. A kill loses them, so they should not take long.
_FIRST_LINES, _SECONDS_AT_ONCE = 500, 15


def translator_for(
    work: WorkFolder, plan: Plan, threads: int | None, device: str
) -> LineTranslator:
    search = plan.task.search
    options = Options(
        search.beam, search.length_penalty, search.split_sentences, None, threads, device
    )
    return LineTranslator.load(work.model, options)


def resume(
    work: WorkFolder,
    plan: Plan,
    number: int,
    translator: LineTranslator,
    advance: Callable[[int], None],
) -> None:
    """Translate what is left of a shard, and note its progress after each block of lines."""
    shard, (done, size), block = plan.shards[number - 1], work.progress(number), _FIRST_LINES
    work.shards.mkdir(exist_ok=True)
    with work.source.open("rb") as source, work.translation(number).open("ab") as output:
        output.truncate(size)
        source.seek(shard.offset)
        remaining = (line[:-1].decode() for line in islice(source, done, shard.lines))
        while lines := list(islice(remaining, block)):
            began = time.monotonic()
            text = "".join(translator.output(lines, plan.task.n_best, shard.before + done))
            done, size = done + len(lines), size + output.write(text.encode())
            output.flush()
            os.fsync(output.fileno())
            write_json(work.progress_file(number), Progress(done, size)._asdict())
            advance(len(lines))
            if time.monotonic() - began < _SECONDS_AT_ONCE:
                block = min(2 * block, LINES_AT_ONCE)


def write_output(work: WorkFolder, plan: Plan) -> None:
    if missing := work.unfinished(plan):
        raise UserError(
            f"shard {missing[0]} in {work.root} is not whole.\n"
            "Run the command again. If that does not help, delete the folder first."
        )
    with publish(work.output) as draft, draft.open("wb") as output:
        for number in range(1, len(plan.shards) + 1):
            with work.translation(number).open("rb") as shard:
                shutil.copyfileobj(shard, output)
        output.flush()
        os.fsync(output.fileno())  # The shards are about to go.
        work.refuse_replacing()  # A file may have been put there since the work began.
    work.note_finished()


def _as_submitted(digest: str) -> tuple[WorkFolder, Plan]:
    work = WorkFolder(Path.cwd())
    if not (plan := work.read_plan()) or plan.digest != digest:
        raise UserError(f"{work.root} no longer holds what this job was submitted for.")
    return work, plan


def translate(plan_digest: str, shard: int, threads: int) -> None:
    """Translate one shard of the work folder in which this job runs."""
    work, plan = _as_submitted(plan_digest)
    translator = translator_for(work, plan, threads, plan.task.device)
    own, done = plan.shards[shard - 1], work.progress(shard).step
    console.log(f"Translating {own.lines - done:,} lines, from line {own.before + done + 1:,}")
    with console.progress("translate", own.lines - done, "lines") as advance:
        resume(work, plan, shard, translator, advance)


def join(plan_digest: str) -> None:
    """Write the output of the work folder in which this job runs."""
    work, plan = _as_submitted(plan_digest)
    if not work.has_finished():  # Slurm may requeue a job that has done its work.
        write_output(work, plan)
    console.log(f"Wrote the translation of {plan.lines:,} lines to {work.output}")
