"""What each job asked for, and what it used."""

from collections.abc import Collection
from pathlib import Path

from nmtflow.runtime.usage import Usage, read_all


def jobs(folder: Path, names: Collection[str]) -> list[Usage]:
    """Return the finished jobs that have these names, grouped by rule."""
    found = [job for job in read_all(folder) if job.finished and job.name in names]
    rules = list(dict.fromkeys(usage.rule for usage in found))
    return sorted(found, key=lambda usage: rules.index(usage.rule))


def memory_share(found: list[Usage]) -> float | None:
    """Return the share of the requested memory that was used, weighted by time."""
    asked = sum(usage.asked.mem_mb * usage.seconds for usage in found)
    return sum(usage.peak_mb * usage.seconds for usage in found) / asked if asked else None


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes / 60:.1f} h" if minutes < 48 * 60 else f"{minutes / 1440:.1f} days"


def size(megabytes: float) -> str:
    return f"{megabytes:,.0f} MB" if megabytes < 10_240 else f"{megabytes / 1024:,.1f} GB"
