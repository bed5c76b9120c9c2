"""What each job asked for, and what it used."""

import re
from pathlib import Path

from nmtflow.sizing.usage import Usage, read_all

_PER_MODEL = {"train", "export", "translate", "score"}
_PER_MERGES = {"learn_bpe", "apply_bpe", "preprocess"}


def jobs(folder: Path, models: list[str], data_jobs: list[str], compared: bool) -> list[Usage]:
    """Those of today's config: the folder also has the records of experiments since removed."""
    skipped = {"report"} if compared else {"report", "compare"}

    def current(usage: Usage) -> bool:
        ending = usage.name.removeprefix(usage.name.partition("-")[0])
        if usage.rule in _PER_MODEL:
            return ending[1:] in models
        if usage.rule in _PER_MERGES:
            return f"bpe{ending}" in data_jobs
        variant = re.match(r"-[0-9a-f]{8}\b", ending)
        return usage.rule not in skipped and (not variant or f"data{variant[0]}" in data_jobs)

    found = [usage for usage in read_all(folder) if usage.finished and current(usage)]
    rules = list(dict.fromkeys(usage.rule for usage in found))
    return sorted(found, key=lambda usage: rules.index(usage.rule))


def memory_share(found: list[Usage]) -> float | None:
    """Of the memory asked for, weighted by time."""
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
