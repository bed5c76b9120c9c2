"""Reads a config as it was typed, into a `Config` or an error that says how to mend it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nmtflow.config import migrations
from nmtflow.config.cluster import Cluster
from nmtflow.config.experiments import merged
from nmtflow.config.presets import FOR_CPUS, PRESETS
from nmtflow.config.schema import Config
from nmtflow.config.section import Section
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import user_config

_S = TypeVar("_S", bound=Section)
MOST_BYTES, MOST_VALUES = 4_000_000, 200_000
_TEXT = "tag:yaml.org,2002:str"
_KEPT_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "merge")}
_PLAIN = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d*[1-9])?", re.IGNORECASE)
# The values under these keys are part of digests and of runs' names, in the form that YAML gives.
_READ_AS_YAML = ("options", "sweep")
_NAMES = ("config.yaml", "config.yml")


class _Site(Section):
    cluster: Cluster


def load(raw: Mapping[str, Any], origin: str = "the config") -> Config:
    """Return the validated config. The site file supplies `cluster` keys that `raw` leaves out."""
    raw = migrations.config(raw, origin)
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
    if "options" in known and key in PRESETS[FOR_CPUS].options():
        return f"Did you mean `options: {{{key}: ...}}`?"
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


def _count_values(node: yaml.Node, path: Path, counted: dict[yaml.Node, int | None]) -> int:
    """Return how many values a node holds once its aliases are written out.

    Raise an error for an anchor that is used inside itself, or for a repeated key. YAML readers
    keep the last of two `train:` blocks, and silently drop the first.
    """
    if node in counted:
        if known := counted[node]:
            return known
        raise UserError(
            f"{path}, line {node.start_mark.line + 1}: this anchor is used inside itself.\n"
            "Write the value out."
        )
    counted[node], total = None, 1
    lines: dict[str, int] = {}
    for item in node.value if isinstance(node, yaml.CollectionNode) else ():
        if isinstance(node, yaml.MappingNode):
            key, item = item
            total += _count_values(key, path, counted) - 1
            name, line = str(key.value) if total <= MOST_VALUES else "", key.start_mark.line + 1
            if name and name in lines:
                raise UserError(
                    f"{path}: `{name}` stands twice, on lines {lines[name]} and {line}.\n"
                    "Merge the two, or remove one."
                )
            lines[name] = line
        total += _count_values(item, path, counted)
    counted[node] = total
    return total


def _as_typed(node: yaml.Node) -> yaml.Node:
    """Return the tree with text in place of each value that YAML would change.

    YAML reads `0123` as 83, `2026.10` as 2026.1 and `no` as false. The config's types make a number
    or a truth value of such text wherever they need one.
    """
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_as_typed, node.value)), node.start_mark)
    if isinstance(node, yaml.MappingNode):
        items = [
            (_as_typed(k), v if k.value in _READ_AS_YAML else _as_typed(v)) for k, v in node.value
        ]
        return yaml.MappingNode(node.tag, items, node.start_mark)
    kept = node.tag in _KEPT_TAGS or _PLAIN.fullmatch(node.value)
    return node if kept else yaml.ScalarNode(_TEXT, node.value, node.start_mark)


def _parse(text: str, path: Path) -> Any:
    loader = yaml.SafeLoader(text)
    if not (root := loader.get_single_node()):
        return None
    if _count_values(root, path, {}) > MOST_VALUES:
        raise UserError(
            f"{path} holds more than the limit of {MOST_VALUES:,} values, with its aliases "
            "written out.\nUse fewer levels of aliases, or name many corpora by their folder."
        )
    with suppress(json.JSONDecodeError):  # Snakemake takes JSON too, in which 1e-3 is a number.
        return json.loads(text)
    return loader.construct_document(_as_typed(root))


def read_yaml(path: Path, if_unreadable: str = "Check its permissions.") -> Any:
    """Return the content of a YAML file, or raise an error that says where the fault is."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(
                f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB for a config.\n"
                "Check that it is one. Many corpora can be named by their folder or a glob."
            )
        return _parse(path.read_text(encoding="utf-8"), path)
    except OSError as error:
        raise UserError(
            f"cannot read {path.absolute()}: {error.strerror}.\n{if_unreadable}"
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not in UTF-8. Save it again as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Check that it is a config.") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: "
            f"{getattr(error, 'problem', error)}.\n"
            "Indent with spaces, put a space after each colon, and quote a value that starts "
            "with `*`."
        ) from None


def read_config(path: Path) -> dict[str, Any]:
    """Return the keys of a project's config file."""
    advice = "Write one with `source`, `target` and `corpora`, or name another with --configfile."
    if not isinstance(written := read_yaml(path, advice), dict):
        raise UserError(f"{path} needs keys and values: at least `source`, `target` and `corpora`.")
    return written


def site_file() -> Path | None:
    """Return the path of the user's site file, or None if there is none.

    Raise an error for a file that its writer would expect to be read, but that would be ignored.
    """
    try:
        folder = user_config()
        files = sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml"))
    except (OSError, RuntimeError):  # A compute node may not see the home folder.
        return None
    ours = [path for path in files if path.name in _NAMES]
    if len(ours) > 1:
        raise UserError(f"{folder} has both {' and '.join(_NAMES)}.\nMerge them into the first.")
    if files and not ours:
        raise UserError(f"{files[0]} would not be read.\nRename it to {_NAMES[0]}, or move it.")
    return ours[0] if ours else None


def site_keys(path: Path) -> Any:
    """Return the `cluster` keys in a site file. The file may leave out the `cluster` heading."""
    written = read_yaml(path)
    if written is None:
        return {}
    if not isinstance(written, dict):
        raise UserError(f"{path} needs keys and values, such as `cluster: {{account: NAME}}`.")
    if "cluster" in written:
        misplaced = [key for key in written if key != "cluster"]
    else:
        misplaced = [key for key in written if key in Config.model_fields]
    for key in misplaced:
        advice = (
            "Indent it under `cluster`."
            if key in Cluster.model_fields
            else "A setting that can change a result belongs in a project's config.yaml."
        )
        raise UserError(f"{path} holds only `cluster` keys, and `{key}` is not under it.\n{advice}")
    keys = written.get("cluster", written)
    return {} if keys is None else keys
