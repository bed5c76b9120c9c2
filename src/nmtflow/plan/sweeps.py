"""Makes the requests of a sweep agree where that costs little, so that they form an array."""

from collections.abc import Iterable
from dataclasses import replace

from nmtflow.runtime.request import Estimate, Request

# How much more than its own estimate a run may ask for. Time is only a limit; memory is held.
_MORE_MEMORY = 1.25
_MORE_TIME = 2


def _covers(large: Request, small: Request) -> bool:
    return (
        replace(small, mem_mb=large.mem_mb, minutes=large.minutes) == large
        and small.mem_mb <= large.mem_mb <= small.mem_mb * _MORE_MEMORY
        and small.minutes <= large.minutes <= small.minutes * _MORE_TIME
    )


def _larger(first: Request, second: Request) -> Request:
    mem_mb, minutes = max(first.mem_mb, second.mem_mb), max(first.minutes, second.minutes)
    return replace(first, mem_mb=mem_mb, minutes=minutes)


def common_requests(requests: Iterable[Request]) -> dict[Request, Request]:
    """Return, for each request of a sweep's runs, the one that it shares with its group."""
    groups: list[tuple[Request, list[Request]]] = []
    for request in sorted(dict.fromkeys(requests), key=lambda each: each.mem_mb):
        for place, (shared, members) in enumerate(groups):
            wider = _larger(shared, request)
            if all(_covers(wider, member) for member in [*members, request]):
                groups[place] = wider, [*members, request]
                break
        else:
            groups.append((request, [request]))
    return {member: shared for shared, members in groups for member in members}


def raised(own: Estimate, shared: Request) -> Estimate:
    if shared == own.request:
        return own
    return replace(own, request=shared, source=f"{own.source}, raised to its sweep's")
