"""This module turns what the user wrote into a `Config`, or an error that says how to mend it."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nmtflow.config.cluster import Cluster
from nmtflow.config.experiments import merged
from nmtflow.config.schema import Config
from nmtflow.config.section import Section
from nmtflow.config.site import site_file, site_keys
from nmtflow.runtime.errors import UserError

_S = TypeVar("_S", bound=Section)


class _Site(Section):
    cluster: Cluster


def load(raw: Mapping[str, Any], origin: str = "the config") -> Config:
    """Return the validated config. The site file supplies `cluster` keys that `raw` leaves out."""
    if path := site_file():
        site = site_keys(path)
        _validate(_Site, {"cluster": site}, str(path))  # Alone, so that a fault names its file.
        raw = {**raw, "cluster": merged(site, raw.get("cluster"))}
    return _validate(Config, raw, origin)


def _validate(section: type[_S], raw: Mapping[str, Any], origin: str) -> _S:
    try:
        return section.model_validate(dict(raw))
    except ValidationError as error:
        faults = "\n".join(f"  {_describe(fault)}" for fault in error.errors())
        raise UserError(f"{origin} is not valid:\n{faults}\nNothing was run or queued.") from None


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield every key at or below `section`, as its own name and its dotted path."""
    for name, field in section.fields_by_key().items():
        yield name, prefix + name
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")


def _suggest(location: tuple[int | str, ...]) -> str:
    """Return advice for the unknown key at this location, such as the key that was likely meant."""
    section: type[Section] = Config
    if location[0] == "experiments" and len(location) > 3:  # The top level's sections again.
        location = location[2:]
    for part in location[:-1]:
        if field := section.fields_by_key().get(str(part)):
            section = next(_sections_in(field.annotation), section)
    key, known = str(location[-1]).lower(), list(section.fields_by_key())
    if key not in known and (homes := [path for name, path in _keys(Config) if name == key]):
        return f"Did you mean `{homes[0]}`?"
    if ":" in key:
        return "Put a space after the colon."
    if "." in key:
        nested = f"{key.replace('.', ': {')}: ...{'}' * key.count('.')}"
        return f"Each part of that name is a level of the YAML: `{nested}`."
    if near := get_close_matches(key, known, n=1):
        return f"Did you mean `{near[0]}`?"
    options = " The trainer's own go under `options`." * ("options" in known)
    return f"The keys here are: {', '.join(known)}.{options}"


def _where(location: tuple[int | str, ...]) -> str:
    """Return one of pydantic's error locations as a dotted key."""
    # pydantic adds the branch of a union as `<tag>`, and `[key]` for a mapping's key.
    parts = [part for part in location if not str(part).startswith(("<", "["))]
    words = (f" (item {part + 1})" if isinstance(part, int) else f".{part}" for part in parts)
    return "".join(words).lstrip(".")


def _describe(fault: ErrorDetails) -> str:
    where = _where(fault["loc"])
    match fault["type"]:
        case "extra_forbidden":
            problem = f"unknown key. {_suggest(fault['loc'])}"
        case "missing":
            problem = "this key is required."
        case "value_error":
            problem = f"{fault['ctx']['error']}."
        case "int_from_float":
            problem = f"needs a whole number, not {fault['input']}."
        case "int_parsing":
            problem = f"needs a whole number, with no unit, not {fault['input']!r}."
        case "model_type" | "dict_type":
            problem = f"needs keys and values, such as {{key: value}}, not {fault['input']!r}."
        case "list_type" if "sweep" in fault["loc"] and isinstance(fault["input"], dict):
            dotted = ".".join(map(str, [fault["loc"][-1], *list(fault["input"])[:1]]))
            problem = f"under `sweep`, write the key with dots: `{dotted}`."
        case "literal_error" | "int_type" | "float_type" if isinstance(fault["input"], list):
            problem = "takes one value. To try each value, use `sweep` in an experiment."
        case _:
            problem = f"{fault['msg'].replace('Input should', 'should')}, not {fault['input']!r}."
    return f"{where}: {problem}" if where else problem
