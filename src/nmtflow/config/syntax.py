"""Reads a config file as it was typed, and finds the faults that YAML readers pass over."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from nmtflow.runtime.errors import UserError

MOST_BYTES, MOST_VALUES = 4_000_000, 200_000
_TEXT = "tag:yaml.org,2002:str"
_KEPT_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "merge")}
_PLAIN = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d*[1-9])?", re.IGNORECASE)
# The values under these keys are part of digests and of runs' names, in the form that YAML gives.
_READ_AS_YAML = ("options", "sweep")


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
