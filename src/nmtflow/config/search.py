"""The options of the search, declared once for the config, the command and `Translator`.

The trainer's Python imports this module, so it does without pydantic.
"""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from nmtflow.runtime.errors import UserError

SAMPLED_BLOCK = 2000
"""Sampling is seeded anew for each block of so many lines, so a shard holds only whole blocks."""


class Option(NamedTuple):
    help: str
    least: float | None = None
    most: float | None = None


class Search(NamedTuple):
    """Each field is a `translate` key, a flag, and a field of a model's `search.json`.

    Add a new one at the end, since the plan of a large file stores them in this order.
    """

    beam: Annotated[int, Option("The width of the beam search.", least=1)] = 4
    length_penalty: Annotated[
        float, Option("A higher one favours longer translations.", least=0, most=5)
    ] = 1
    split_sentences: Annotated[
        bool, Option("Whether each sentence of a line is translated by itself.")
    ] = True
    copy_through: Annotated[
        bool,
        Option(
            "Whether URLs, addresses, placeholders, long numbers and wordless lines are copied."
        ),
    ] = True
    match_case: Annotated[
        bool,
        Option("Whether capitals and Title Case are translated as plain text, and then restored."),
    ] = True
    drop_loops: Annotated[
        bool, Option("Whether repetitions that the source does not have are removed.")
    ] = True


OPTIONS: dict[str, tuple[type, Option]] = {
    name: get_args(hint) for name, hint in get_type_hints(Search, include_extras=True).items()
}


def check(values: Mapping[str, Any]) -> None:
    """Raise a `UserError` unless each of these options of the search can take its value."""
    for name, value in values.items():
        if name not in OPTIONS:
            raise UserError(f"the search has no option `{name}`.\nChoose of: {', '.join(OPTIONS)}.")
        kind, (_, least, most) = OPTIONS[name]
        if kind is bool:
            needs, fits = "true or false", value in (True, False)
        else:
            needs = "a whole number" if kind is int else "a number"
            needs += f" from {least}" + (f" to {most}" if most else "")
            is_number = isinstance(value, Integral if kind is int else Real)
            fits = is_number and least <= value <= (most or value)
        if not fits:
            raise UserError(f"`{name}` needs {needs}, not {value!r}.")
