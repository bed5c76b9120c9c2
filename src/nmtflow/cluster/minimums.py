"""Finds the least time, memory and CPUs that a site's own submit filter accepts.

Slurm does not publish the rules of such a filter, so this tries larger requests on it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest

from nmtflow.sizing.request import Request

_USUAL = {
    "minutes": (15, 30, 60, 120, 240, 720),
    "mem_mb": (1024, 2048, 4096, 8192, 16384),
    "threads": (2, 4, 8, 16, 32),
}


def at_least(request: Request, least: Mapping[str, int]) -> Request:
    return replace(request, **{name: max(n, getattr(request, name)) for name, n in least.items()})


def search(
    request: Request, most: Mapping[str, float], accepts: Callable[[Request], bool]
) -> dict[str, int] | None:
    """Return the fields that a refused request must be raised in, or None if that does not help.

    `most` has the highest value for each field that may be raised.
    """
    ladders = {
        name: [n for n in steps if getattr(request, name) < n <= most.get(name, 0)]
        for name, steps in _USUAL.items()
    }
    least: dict[str, int] = {}
    for rung in zip_longest(*ladders.values()):
        least |= {name: n for name, n in zip(ladders, rung, strict=True) if n}
        if accepts(at_least(request, least)):
            break
    else:
        return None
    for name in list(least):
        lower = (n for n in (0, *ladders[name]) if accepts(at_least(request, least | {name: n})))
        least[name] = next(lower)
    return {name: n for name, n in least.items() if n}
