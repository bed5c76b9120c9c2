"""Translates a file or documents in shards, on this machine or on Slurm, and resumes after a kill.

The folder `OUTPUT.nmtflow/` holds the translation until it is whole. It has its own copy of the
input and of the model, so a job that waits in the queue keeps what it was submitted with.
"""

import hashlib
import os
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from pydantic import BaseModel, Field

from nmtflow.config.search import Search
from nmtflow.data.archives import packed
from nmtflow.model import documents, layout
from nmtflow.model.confidence import Calibration
from nmtflow.model.decoder import parse_device
from nmtflow.model.files import batches, write_translations
from nmtflow.model.translator import LINES_AT_ONCE, LineTranslator, Options
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import (
    digest,
    publish,
    read_json,
    read_lines,
    sha256,
    write_json,
    write_text,
)
from nmtflow.runtime.locations import user_state

FORMAT = 1
_ENDING = ".nmtflow"

# More lines at once fill the batches better. A kill loses them, so they should not take long.
_FIRST_LINES, _SECONDS_AT_ONCE = 500, 15


class Task(BaseModel, frozen=True):
    """All that decides the output. The text and the model are known by their checksums."""

    text: str
    model: str
    search: Search
    n_best: int | None
    device: str
    jsonl: bool = False
    direction: tuple[str, str] | None = Field(default=None, exclude_if=lambda each: not each)
    """The one that is asked for, of a model that has several."""

    def differences(self, other: Self) -> list[str]:
        """Return in words what is different in the other task."""
        options = zip(self.search._fields, self.search, other.search, strict=True)
        searches = (each for each in options if each[0] != "glossary")  # Too long to show.
        compared = [
            ("input", self.text, other.text),
            ("model", self.model, other.model),
            ("direction", self.direction, other.direction),
            *((f"`{name}` ({old}, not {new})", old, new) for name, old, new in searches),
            ("glossary", self.search.glossary, other.search.glossary),
            ("--n-best", self.n_best, other.n_best),
            ("--format", self.jsonl, other.jsonl),
            ("--device", self.device, other.device),
        ]
        return [words for words, old, new in compared if old != new]


class Shard(NamedTuple):
    before: int
    """How many lines of the input come before it."""
    lines: int
    offset: int
    """The byte at which it starts in the folder's copy of the input."""


class Plan(BaseModel):
    """The content of `plan.json`."""

    format: int = FORMAT
    task: Task
    shards: list[Shard]
    text_bytes: int
    latest_of: str | None = None
    """The experiment whose newest weights were taken, with `--latest`."""
    document: str | None = None
    """The name of the document, or of their folder, whose segments the lines are."""
    reading: tuple[float, float] = (0, 0)
    """The megabytes and the seconds that reading the documents took. The join reads them again."""

    @property
    def lines(self) -> int:
        return sum(shard.lines for shard in self.shards)

    @property
    def digest(self) -> str:
        return digest([self.task.model_dump(), self.shards])


class Progress(NamedTuple):
    """How much of a shard is safely on the disk."""

    step: int = 0
    """The lines that are translated. The recovery job looks for progress under this name."""
    size: int = 0
    """The bytes of their translation."""


def _checksum(path: Path) -> str:
    if not path.is_dir():
        return sha256(path)
    return digest([(name, sha256(file)) for name, file in documents.files_of(path).items()])


class WorkFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.output = root, root.with_name(root.name.removesuffix(_ENDING))
        self.plan_file, self.receipt = root / "plan.json", root / "finished.json"
        self.source, self.model, self.shards = root / "source", root / "model", root / "shards"
        self.documents, self.draft = root / "documents", root / "draft"
        self._to_replace = root / "replaces.json"

    @classmethod
    def of(cls, output: Path) -> Self:
        return cls(output.with_name(output.name + _ENDING))

    def translation(self, shard: int) -> Path:
        """Return the file that a shard's job appends to. Shards are counted from 1."""
        return self.shards / f"{shard}.txt"

    def progress_file(self, shard: int) -> Path:
        return self.shards / f"{shard}.json"

    def progress(self, shard: int) -> Progress:
        """Return how far a shard is. One whose files are damaged starts again."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            found = Progress(**read_json(self.progress_file(shard)))
            if found.size <= self.translation(shard).stat().st_size:
                return found
        return Progress()

    def lines_done(self, plan: Plan) -> int:
        return sum(self.progress(n).step for n in range(1, len(plan.shards) + 1))

    def unfinished(self, plan: Plan) -> list[int]:
        return [n for n, each in enumerate(plan.shards, 1) if self.progress(n).step < each.lines]

    def read_plan(self) -> Plan | None:
        if not self.plan_file.exists():
            return None
        with suppress(ValueError):
            if (plan := Plan.model_validate_json(self.plan_file.read_bytes())).format == FORMAT:
                return plan
        raise UserError(
            f"{self.plan_file} is damaged, or was written by a later nmtflow.\n"
            "Upgrade, or delete its folder to start again."
        )

    def keep_model(self, folder: Path) -> None:
        """Take the files that translating needs. A project replaces a file, and never edits it."""
        Calibration.read(folder)  # A damaged file is refused before any job is queued.
        (self.model / layout.CONFIDENCE).unlink(missing_ok=True)
        fitted = [layout.CONFIDENCE] * (folder / layout.CONFIDENCE).exists()
        for name in (*layout.read_manifest(folder, False).files, *fitted):
            with publish(self.model / name) as draft:
                draft.unlink(missing_ok=True)
                try:
                    os.link((folder / name).resolve(), draft)
                except OSError:  # It is on another file system, or is another user's.
                    shutil.copyfile(folder / name, draft)
        layout.write_search(self.model, layout.read_search(folder))

    @property
    def _remembered(self) -> Path:
        """A copy of the receipt that outlives this folder."""
        return user_state() / "translations" / f"{digest(self.output)}.json"

    def _note_output(self, note: Path) -> None:
        write_json(note, {"format": FORMAT, "sha256": _checksum(self.output)})

    def _is_noted_in(self, note: Path) -> bool:
        with suppress(OSError, ValueError, KeyError):
            return bool(read_json(note)["sha256"] == _checksum(self.output))
        return False

    def allow_replacing(self) -> None:
        """Let the translation replace the output as that is now, but not after a change."""
        if self.output.exists():
            self._note_output(self._to_replace)

    def refuse_replacing(self) -> None:
        """Raise an error if the output holds text that nmtflow neither wrote nor may replace."""
        files = documents.files_of(self.output).values() if self.output.exists() else ()
        has_text = any(file.stat().st_size for file in files)
        notes = self._to_replace, self.receipt, self._remembered
        if has_text and not any(map(self._is_noted_in, notes)):
            raise UserError(
                f"{self.output} exists, and nmtflow did not write it, or it has been edited.\n"
                "Give --output another name, or add --force to replace it."
            )

    def note_finished(self) -> None:
        self._note_output(self.receipt)
        with suppress(OSError):  # Without a home folder, a second run needs --force.
            self._note_output(self._remembered)
        self._free()

    def has_finished(self) -> bool:
        """Return whether the output is the very file that this folder's plan has made."""
        return self._is_noted_in(self.receipt)

    def _free(self) -> None:
        self._to_replace.unlink(missing_ok=True)
        self.source.unlink(missing_ok=True)
        for folder in (self.model, self.shards, self.documents, self.draft):
            shutil.rmtree(folder, ignore_errors=True)

    def forget(self) -> None:
        """Remove the plan and all that was made for it. The logs of jobs stay."""
        self.plan_file.unlink(missing_ok=True)
        self.receipt.unlink(missing_ok=True)
        self._free()


class Order(NamedTuple):
    """What a command asks for."""

    model: Path
    options: Options
    source: int | Path
    """The input, or its descriptor."""
    latest_of: str | None = None
    force: bool = False
    document: Path | None = None
    """The input, if that is a document or a folder."""


def _read(order: Order, copy: BinaryIO | None) -> tuple[str, int]:
    """Return the checksum of the input, and the number of its lines or segments."""
    checksum, count, blocks = hashlib.sha256(), 0, batches(order.source, order.options.n_best)
    if order.document:
        checksum.update(_checksum(order.document).encode())
        blocks = documents.segments(order.document, order.options.manifest(order.model))
    for lines in blocks:
        text = "".join(f"{line}\n" for line in lines).encode()
        checksum.update(text)
        count += len(lines)
        if copy:
            copy.write(text)
    return checksum.hexdigest(), count


def _task(order: Order, copy: BinaryIO | None) -> tuple[Task, int]:
    """Return the task and its number of lines. The model comes first, since it is quick."""
    manifest = layout.read_manifest(order.model)
    model = digest([sha256(order.model / name) for name in manifest.files])
    options, search = order.options, order.options.search(order.model)
    (text, lines), (device, _) = _read(order, copy), parse_device(options.device)
    n_best, jsonl, own = options.n_best, options.jsonl, manifest.towards(*options.direction)
    return Task(
        text=text,
        model=model,
        search=search,
        n_best=n_best,
        device=device,
        jsonl=jsonl,
        direction=(own.source, own.target) if own.directions else None,
    ), lines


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


def afresh(work: WorkFolder, order: Order, count: Callable[[Task, int, int], int]) -> Plan:
    """Return a new plan, or the folder's own if that has finished this very task.

    `count` gives the number of shards for a task of so many lines and bytes.
    """
    earlier, began = work.read_plan(), time.process_time()
    with publish(work.source) as draft, draft.open("wb") as copy:
        task, lines = _task(order, copy)
        if not (is_made := earlier and _is_same(earlier, task, order) and work.has_finished()):
            work.forget()
    if earlier and is_made:
        work.source.unlink()
        return earlier
    work.keep_model(order.model)
    size = work.source.stat().st_size
    shards = cut(work.source, count(task, lines, size))
    plan = Plan(task=task, shards=shards, text_bytes=size, latest_of=order.latest_of)
    if order.document:
        plan.document = "folder" if order.document.is_dir() else order.document.name
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        plan.reading = peak_mb, time.process_time() - began
        for name, file in documents.files_of(order.document).items():
            (kept := work.documents / plan.document / name).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copyfile(file, kept)
    write_text(work.plan_file, plan.model_dump_json(indent=2))
    return plan


def translator_for(
    work: WorkFolder, plan: Plan, threads: int | None, device: str
) -> LineTranslator:
    task = plan.task
    options = Options(None, threads, device, task.jsonl, **task.search._asdict())
    return LineTranslator.load(work.model, options.towards(*task.direction or ("", "")))


def _growing_blocks(remaining: Iterator[str]) -> Iterator[list[str]]:
    size = _FIRST_LINES
    while lines := list(islice(remaining, size)):
        began = time.monotonic()
        yield lines
        if time.monotonic() - began < _SECONDS_AT_ONCE:
            size = min(2 * size, LINES_AT_ONCE)


def resume(work: WorkFolder, plan: Plan, numbers: list[int], translator: LineTranslator) -> None:
    """Translate what is left of some shards, and note their progress after each block of lines."""
    left = sum(plan.shards[n - 1].lines - work.progress(n).step for n in numbers)
    with console.progress("translate", left, "lines") as advance:
        for number in numbers:
            for count in _rest_of_shard(work, plan, number, translator):
                advance(count)


def _rest_of_shard(
    work: WorkFolder, plan: Plan, number: int, translator: LineTranslator
) -> Iterator[int]:
    shard, (done, size) = plan.shards[number - 1], work.progress(number)
    work.shards.mkdir(exist_ok=True)
    with work.source.open("rb") as source, work.translation(number).open("ab") as output:
        output.truncate(size)
        source.seek(shard.offset)
        blocks = _growing_blocks(line[:-1].decode() for line in islice(source, done, shard.lines))
        before, n_best = shard.before + done, plan.task.n_best
        for count in write_translations(translator, blocks, output, before, n_best):
            os.fsync(output.fileno())
            done, size = done + count, os.fstat(output.fileno()).st_size
            write_json(work.progress_file(number), Progress(done, size)._asdict())
            yield count


def write_output(work: WorkFolder, plan: Plan) -> None:
    if missing := work.unfinished(plan):
        raise UserError(
            f"shard {missing[0]} in {work.root} is not whole.\n"
            "Run the command again. If that does not help, delete the folder first."
        )
    lines = chain.from_iterable(
        read_lines(work.translation(n + 1)) for n in range(len(plan.shards))
    )
    (draft := work.draft / work.output.name).parent.mkdir(exist_ok=True)
    if plan.document:
        translated = zip(read_lines(work.source), lines, strict=True)
        manifest = layout.read_manifest(work.model, False).towards(*plan.task.direction or ("", ""))
        documents.write(work.documents / plan.document, manifest, translated, draft)
    else:
        has_cr = next(read_lines(work.source), "").endswith("\r")
        end = "\r\n" if has_cr and not (plan.task.n_best or plan.task.jsonl) else "\n"
        with packed(draft) as output:
            while block := list(islice(lines, LINES_AT_ONCE)):
                output.write(end.join([*block, ""]).encode())
    work.refuse_replacing()  # A file may have been put there since the work began.
    for name, file in documents.files_of(draft).items():
        (work.output / name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(work.output / name)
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
    resume(work, plan, [shard], translator)


def join(plan_digest: str) -> None:
    """Write the output of the work folder in which this job runs."""
    work, plan = _as_submitted(plan_digest)
    if not work.has_finished():  # Slurm may requeue a job that has done its work.
        write_output(work, plan)
    console.log(f"Wrote the translation of {plan.lines:,} lines to {work.output}")
