"""Answers a public name that cannot be used with the nearest ones that can."""

from collections.abc import Sequence
from difflib import get_close_matches

from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError

_SHOWN = 5


def unknown_name(
    scheme: str, name: str, why: str, right: Sequence[str], languages: Languages
) -> UserError:
    """Return the error for a name. `why` is empty if its catalogue does not have it at all."""
    by_lower, wanted = {each.lower(): each for each in right}, name.lower()
    near = get_close_matches(wanted, by_lower, n=len(by_lower) or 1, cutoff=0)
    near.sort(key=lambda each: wanted not in each)
    problem = f"{scheme}{name} {why or 'is not in the catalogue'}"
    pair = f"`{languages.source}` to `{languages.target}`"
    if not near:
        return UserError(f"{problem}.\nIt has nothing for {pair}: name files of your own.")
    shown = "".join(f"\n  {scheme}{by_lower[each]}" for each in near[:_SHOWN])
    return UserError(f"{problem}.\nThe nearest names for {pair} are:{shown}")
