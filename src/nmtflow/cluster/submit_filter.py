"""This module learns a site's own rules for jobs from `sbatch --test-only`.

A site's submit filter may choose the partition itself, and may refuse jobs that are small or short.
Slurm does not publish such rules, so the only way to learn them is to try requests.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from itertools import zip_longest

from nmtflow.cluster import slurm
from nmtflow.runtime.request import Request

SOME_DAY = slurm.Start("some day", "")
"""This is the start of a job that Slurm accepts but cannot place now. It sorts after every date."""

_USUAL_MINIMUMS = {
    "minutes": (15, 30, 60, 120, 240, 720),
    "mem_mb": (1024, 2048, 4096, 8192, 16384),
    "threads": (2, 4, 8, 16, 32),
}


def at_least(request: Request, least: Mapping[str, int]) -> Request:
    """Return the request with each field raised to its figure in `least`, if it is below that."""
    return replace(request, **{name: max(n, getattr(request, name)) for name, n in least.items()})


def _answer(*arguments: str) -> slurm.Start | slurm.Refused:
    try:
        return slurm.would_start(*arguments)
    except slurm.Refused as refused:
        return refused


def _ladder(field: str, asked: int, most: float) -> list[int]:
    """Return the figures to try for a field, from the lowest up."""
    return sorted({int(min(n, most)) for n in _USUAL_MINIMUMS[field] if asked < min(n, most)})


def _search(
    request: Request, most: Mapping[str, float], accepts: Callable[[Request], bool]
) -> dict[str, int] | None:
    """Raise all fields together until the request is accepted, and then lower each one again."""
    ladders = {f: _ladder(f, getattr(request, f), most.get(f, 0)) for f in _USUAL_MINIMUMS}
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


class SubmitFilter:
    """This asks Slurm about jobs without queueing them, and remembers the answers."""

    def __init__(self) -> None:
        self._answer = cache(_answer)  # Many jobs ask for the same.
        self._cures: dict[object, dict[str, int] | None] = {}

    def start(self, *arguments: str) -> slurm.Start | slurm.Refused:
        """Return when Slurm would start a job with these arguments, or why it never would."""
        said = self._answer(*arguments)
        if not isinstance(said, slurm.Refused):
            return said
        # Slurm says this of nodes that are only down, too.
        return SOME_DAY if said.transient or "not available" in str(said) else said

    def accepts(self, *arguments: str) -> bool:
        return not isinstance(self.start(*arguments), slurm.Refused)

    def too_large(self, arguments: list[str], smallest: list[str]) -> slurm.Refused | None:
        """Return Slurm's words if it has no place for a job, though it has for the `smallest` one.

        This tells nodes that are too small from nodes that are down, where a site hides its nodes.
        """
        said = self._answer(*arguments)
        if isinstance(said, slurm.Refused) and "configuration" in str(said):
            return None if isinstance(self._answer(*smallest), slurm.Refused) else said
        return None

    def routes(self, arguments: list[str], likely: str) -> bool:
        """Return whether the site insists on choosing the partition for a job that names none.

        It does if the job may not name even the partition that it would get. `likely` stands for
        that partition where Slurm does not say which it is.
        """
        said = self.start(*arguments)
        if isinstance(said, slurm.Refused):
            return False
        return not self.accepts(f"--partition={said.partition or likely}", *arguments)

    def minimums(
        self,
        request: Request,
        partition: str,
        most: Mapping[str, float],
        arguments: Callable[[Request], list[str]],
    ) -> dict[str, int] | None:
        """Return the figures to which a request must be raised, or None if no raise helps.

        `most` has the highest value of each field that may be raised. `arguments` turns a request
        into sbatch's arguments for this partition.
        """
        if not isinstance(said := self.start(*arguments(request)), slurm.Refused):
            return {}

        def accepts(raised: Request) -> bool:
            return self.accepts(*arguments(raised))

        # The last job that met this refusal here shows what to try first, or that nothing helps.
        key = (str(said), partition, request.gpus, frozenset(most))
        if (cure := self._cures.get(key, {})) is None:
            return None
        if not (all(n <= most[f] for f, n in cure.items()) and accepts(at_least(request, cure))):
            cure = self._cures[key] = _search(request, most, accepts)
        return cure and {name: n for name, n in cure.items() if n > getattr(request, name)}
