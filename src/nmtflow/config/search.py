"""The options of the search, declared once for the config, the command and `Translator`.

The trainer's Python imports this module, so it does without pydantic.
"""

from collections.abc import Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Annotated, Any, NamedTuple, Self, get_args, get_type_hints

import regex

from nmtflow.runtime.errors import UserError

SAMPLED_BLOCK = 2000
"""Sampling is seeded anew for each block of so many lines, so a shard holds only whole blocks."""

Terms = tuple[tuple[str, str], ...]
"""Each term of a glossary, with its translation."""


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
        Option("Whether codes, tags, numbers and what the model cannot write are carried over."),
    ] = True
    match_case: Annotated[
        bool,
        Option("Whether capitals and Title Case are translated as plain text, and then restored."),
    ] = True
    drop_loops: Annotated[
        bool, Option("Whether repetitions that the source does not have are removed.")
    ] = True
    protect: Annotated[
        tuple[str, ...], Option("Regular expressions for further codes, which are copied.")
    ] = ()
    glossary: Annotated[
        Terms, Option("A table or a TBX file with the terms that the translation must use.")
    ] = ()

    def as_tuples(self) -> Self:
        """Return it as it is declared, so that it equals itself whichever way it was stored."""
        terms = tuple((source, target) for source, target in self.glossary)
        return self._replace(protect=tuple(self.protect), glossary=terms)


OPTIONS: dict[str, tuple[type, Option]] = {
    name: get_args(hint) for name, hint in get_type_hints(Search, include_extras=True).items()
}


def are_expressions(values: Any) -> bool:
    try:  # In a group, since that is how they are used.
        return not isinstance(values, str) and all(regex.compile("(?:" + v + ")") for v in values)
    except (TypeError, regex.error):
        return False


def _are_terms(pairs: Any) -> bool:
    try:
        return all(source.strip() and target.strip() for source, target in pairs)
    except (TypeError, ValueError, AttributeError):
        return False


def check(values: Mapping[str, Any]) -> None:
    """Raise a `UserError` unless each of these options of the search can take its value."""
    for name, value in values.items():
        if name not in OPTIONS:
            raise UserError(f"the search has no option `{name}`.\nChoose of: {', '.join(OPTIONS)}.")
        kind, (_, least, most) = OPTIONS[name]
        if kind is bool:
            needs, fits = "true or false", value in (True, False)
        elif name == "protect":
            needs, fits = "a list of regular expressions", are_expressions(value)
        elif name == "glossary":
            pairs = value.items() if isinstance(value, Mapping) else value
            needs, fits = "a file, or terms", isinstance(value, str | PathLike) or _are_terms(pairs)
        else:
            needs = "a whole number" if kind is int else "a number"
            needs += f" from {least}" + (f" to {most}" if most else "")
            is_number = isinstance(value, Integral if kind is int else Real)
            fits = is_number and least <= value <= (most or value)
        if not fits:
            raise UserError(f"`{name}` needs {needs}, not {value!r}.")
