"""Keeps a run from removing or overwriting any file that no run has made.

`output` may be a folder that the user has other files in. A file there counts as a run's if the job
that writes it has left its usage or Snakemake's record, and the file's date is from that time.
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nmtflow.model.archive import save_edited
from nmtflow.runtime import usage
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_note
from nmtflow.runtime.paths import Output

_NAMES_SHOWN = 5
# A node's clock may differ from the file server's, and a killed job's usage may be a minute old.
_CLOCKS_SECONDS, _UNRECORDED_SECONDS = 3600, 120
FORMAT = 1
_LATE_SECONDS = 10


class JobFiles(NamedTuple):
    """What one job that has to run will write."""

    outputs: list[Path]
    others: list[Path]
    """Its log, and the folder of a training."""
    usage: Path
    recorded: float | None
    """When Snakemake recorded its outputs. This is 0 if it never ended, and None with no record."""


def _with_links_inside(place: Path) -> Iterator[Path]:
    """Yield where a place really is, and where each link to a folder inside it leads."""
    yield place.parent.resolve() / place.name
    yield Path(os.path.realpath(place))
    for parent, folders, _ in os.walk(place):
        links = filter(os.path.islink, (Path(parent, name) for name in folders))
        yield from (Path(os.path.realpath(link)) for link in links)


def _names_of(path: Path) -> Iterator[Path]:
    """Yield the real place of each link on the way to an existing file, and of the file."""
    yield (path := path.parent.resolve() / path.name)
    if path.is_symlink():
        yield from _names_of(path.parent / path.readlink())


def refuse_inputs_among_results(
    output: Output, models: Collection[str], inputs: Iterable[Path]
) -> None:
    """Raise an error if a file that the run reads lies where a run writes."""
    places = {real: place for place in output.written(models) for real in _with_links_inside(place)}
    for path in filter(Path.exists, inputs) if places else ():
        for name in _names_of(path):
            if inside := next((each for each in (name, *name.parents) if each in places), None):
                raise UserError(
                    f"{path} is an input, but a run writes to {places[inside]} and would replace "
                    "it.\nCopy it to a folder of your own and name the copy, or set `output` "
                    "elsewhere. Nothing was changed."
                )


def _is_taken(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)


def refusals(jobs: Iterable[JobFiles]) -> list[UserError]:
    """Return an error if a job that has never run here would replace something."""
    new = (job for job in jobs if job.recorded is None and not usage.read(job.usage))
    paths = (path for job in new for path in (*job.outputs, *job.others, job.usage))
    if not (taken := list(map(str, filter(_is_taken, paths)))):
        return []
    more = f" and {len(taken) - _NAMES_SHOWN} more" if len(taken) > _NAMES_SHOWN else ""
    return [
        UserError(
            f"this run would replace {', '.join(taken[:_NAMES_SHOWN])}{more}, which nmtflow "
            "did not make.\nSet `output` to a folder of its own, or move what is yours away."
        )
    ]


def _changed_by_hand(job: JobFiles, copied: float) -> Iterator[Path]:
    used = usage.read(job.usage)
    first = used.started - _CLOCKS_SECONDS if used else 0
    last = max(job.usage.stat().st_mtime if used else 0, job.recorded or 0, copied)
    if not (job.recorded and used and used.finished):
        last += _UNRECORDED_SECONDS
    return (p for p in job.outputs if p.is_file() and not first <= p.stat().st_mtime <= last)


def protect(jobs: Collection[JobFiles], output: Output, copied: float) -> None:
    """Raise any of the `refusals`, and save in `replaced/` each result that the user has changed.

    `copied` is the time by which a copy had given all files new dates.
    """
    for error in refusals(jobs):
        raise error
    for path in (path for job in jobs for path in _changed_by_hand(job, copied)):
        save_edited(path, output)


def last_copied(output: Output) -> float:
    """Return when the last copy was first noticed, or 0. Only later dates mean anything.

    A copy may give every file a new date, in any order, and Snakemake would run much of the project
    again. Each usage file says inside when it was written, so a later date on it shows the copy.
    """
    noticed = 0.0
    with suppress(*usage.DAMAGE):
        noticed = float(read_json(output.copied)["noticed"])
    for used in usage.read_all(output.usage):
        with suppress(OSError):  # A job may just have replaced it, or the folder is read-only.
            date = output.usage_of(used.name).stat().st_mtime
            if date > max(noticed, used.started + used.seconds + _LATE_SECONDS):
                noticed = max(time.time(), date)
                write_note(output.copied, json.dumps({"format": FORMAT, "noticed": noticed}))
    return noticed
