"""Plans the translation of a file, or finds the plan that an earlier command left unfinished."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nmtflow.cli.shard_sizes import Sizes
from nmtflow.model import layout
from nmtflow.model.options import Options, parse_device
from nmtflow.model.shards.work import Plan, Shard, Task, WorkFolder
from nmtflow.model.stream import batches
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, publish, sha256, write_text


class Order(NamedTuple):
    """What a command asks for."""

    model: Path
    options: Options
    source: int
    """The descriptor of the input."""
    latest_of: str | None = None
    force: bool = False


def _read(source: int, copy: BinaryIO | None) -> tuple[str, int]:
    """Return the checksum and the number of the lines that standard input would give."""
    checksum, count = hashlib.sha256(), 0
    for lines in batches(source):
        text = "".join(f"{line}\n" for line in lines).encode()
        checksum.update(text)
        count += len(lines)
        if copy:
            copy.write(text)
    return checksum.hexdigest(), count


def _task(order: Order, copy: BinaryIO | None) -> tuple[Task, int]:
    """Return the task and its number of lines. The model comes first, since it is quick."""
    names = layout.files_to_translate(layout.read_manifest(order.model).tokenizer)
    model = digest([sha256(order.model / name) for name in names])
    options, search = order.options, order.options.search(order.model)
    (text, lines), (device, _) = _read(order.source, copy), parse_device(options.device)
    return Task(text=text, model=model, search=search, n_best=options.n_best, device=device), lines


def cut(source: Path, count: int) -> list[Shard]:
    """Cut a file into at most `count` shards of whole lines, with about as many bytes each."""
    total, shards = source.stat().st_size, list[Shard]()
    before = lines = start = end = 0
    with source.open("rb") as file:
        for line in file:
            lines, end = lines + 1, end + len(line)
            if end * count >= total * (len(shards) + 1):
                shards.append(Shard(before, lines, start))
                before, lines, start = before + lines, 0, end
    return shards


def refuse_changes(work: WorkFolder, plan: Plan, order: Order) -> None:
    """Raise an error unless the order asks for the very output that the plan has begun."""
    if different := plan.task.differences(_task(order, None)[0]):
        raise UserError(
            f"{work.output} was begun with another {' and another '.join(different)}, and has "
            f"{work.lines_done(plan):,} of its {plan.lines:,} lines.\nTo go on, give the same as "
            f"then. To start again, stop any jobs that work on it, and delete {work.root}"
        )


def _is_same(plan: Plan, task: Task, order: Order) -> bool:
    """A command with `--latest` that only looks how far its jobs are may find newer weights."""
    is_of_one_training = order.latest_of and order.latest_of == plan.latest_of
    return plan.task.differences(task) in ([], ["model"] if is_of_one_training else [])


def afresh(work: WorkFolder, order: Order, most_shards: Callable[[Sizes], int]) -> Plan:
    """Return a new plan, or the folder's own if that has finished this very task."""
    earlier = work.read_plan()
    with publish(work.source) as draft, draft.open("wb") as copy:
        task, lines = _task(order, copy)
        if not (is_made := earlier and _is_same(earlier, task, order) and work.has_finished()):
            work.forget()
    if earlier and is_made:
        work.source.unlink()
        return earlier
    work.keep_model(order.model)
    size = work.source.stat().st_size
    sizes = Sizes(work.model, task, lines, size)
    shards = cut(work.source, min(sizes.shards(), most_shards(sizes)))
    plan = Plan(task=task, shards=shards, text_bytes=size, latest_of=order.latest_of)
    write_text(work.plan_file, plan.model_dump_json(indent=2))
    return plan
