"""The folder `OUTPUT.nmtflow/`, which holds a file's translation until it is whole.

It has its own copy of the input and of the model, so a job that waits in the queue keeps what it
was submitted with. Such a job may wait through an upgrade, so a change here needs a new format.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from nmtflow.model import layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, publish, read_json, sha256, write_json
from nmtflow.runtime.locations import user_state

FORMAT = 1
_ENDING = ".nmtflow"


class Task(BaseModel, frozen=True):
    """All that decides the output. The text and the model are known by their checksums."""

    text: str
    model: str
    search: layout.Search
    n_best: int | None
    device: str

    def differences(self, other: Self) -> list[str]:
        """Return in words what is different in the other task."""
        searches = zip(self.search._fields, self.search, other.search, strict=True)
        compared = [
            ("input", self.text, other.text),
            ("model", self.model, other.model),
            *((f"`{name}` ({old}, not {new})", old, new) for name, old, new in searches),
            ("--n-best", self.n_best, other.n_best),
            ("--device", self.device, other.device),
        ]
        return [words for words, old, new in compared if old != new]


class Shard(NamedTuple):
    before: int
    """How many lines of the input come before it."""
    lines: int
    offset: int
    """The byte at which it starts in the folder's copy of the input."""


class Plan(BaseModel, frozen=True):
    """The content of `plan.json`."""

    format: int = FORMAT
    task: Task
    shards: list[Shard]
    text_bytes: int
    latest_of: str | None = None
    """The experiment whose newest weights were taken, with `--latest`."""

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


class WorkFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.output = root, root.with_name(root.name.removesuffix(_ENDING))
        self.plan_file, self.receipt = root / "plan.json", root / "finished.json"
        self.source, self.model, self.shards = root / "source", root / "model", root / "shards"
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
        for name in layout.files_to_translate(layout.read_manifest(folder, False).tokenizer):
            with publish(self.model / name) as draft:
                draft.unlink(missing_ok=True)
                try:
                    os.link((folder / name).resolve(), draft)
                except OSError:  # It is on another file system, or is another user's.
                    shutil.copyfile(folder / name, draft)
        layout.read_search(folder).write(self.model)

    @property
    def _remembered(self) -> Path:
        """A copy of the receipt that outlives this folder."""
        return user_state() / "translations" / f"{digest(self.output)}.json"

    def _note_output(self, note: Path) -> None:
        write_json(note, {"format": FORMAT, "sha256": sha256(self.output)})

    def _is_noted_in(self, note: Path) -> bool:
        with suppress(OSError, ValueError, KeyError):
            return bool(read_json(note)["sha256"] == sha256(self.output))
        return False

    def allow_replacing(self) -> None:
        """Let the translation replace the output as that is now, but not after a change."""
        if self.output.exists():
            self._note_output(self._to_replace)

    def refuse_replacing(self) -> None:
        """Raise an error if the output holds text that nmtflow neither wrote nor may replace."""
        has_text = self.output.exists() and self.output.stat().st_size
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
        for folder in (self.model, self.shards):
            shutil.rmtree(folder, ignore_errors=True)

    def forget(self) -> None:
        """Remove the plan and all that was made for it. The logs of jobs stay."""
        self.plan_file.unlink(missing_ok=True)
        self.receipt.unlink(missing_ok=True)
        self._free()
