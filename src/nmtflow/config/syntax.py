"""This module finds faults in a YAML file that Snakemake reports with no line, or not at all."""

from pathlib import Path
from typing import Any

import yaml

from nmtflow.errors import UserError


def _check_tree(node: yaml.Node, path: Path, above: tuple[yaml.Node, ...] = ()) -> None:
    """Raise an error for a repeated key, or for an anchor that is used inside itself.

    YAML readers keep the last of two `train:` blocks, and silently drop the first.
    """
    if node in above:
        raise UserError(
            f"{path}, line {node.start_mark.line + 1}: this anchor is used inside itself.\n"
            "Write the value out."
        )
    lines: dict[str, int] = {}
    for item in node.value if isinstance(node, yaml.CollectionNode) else ():
        if isinstance(node, yaml.MappingNode):
            key, item = item
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise UserError(
                    f"{path}: `{name}` stands twice, on lines {lines[name]} and {line}.\n"
                    "Merge the two, or remove one."
                )
            lines[name] = line
        _check_tree(item, path, (*above, node))


def read_yaml(path: Path, if_unreadable: str = "Check its permissions.") -> Any:
    """Return the content of a YAML file, or raise an error that says where the fault is."""
    try:
        text = path.read_text(encoding="utf-8")
        value = yaml.safe_load(text)
        if root := yaml.compose(text, yaml.SafeLoader):
            _check_tree(root, path)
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
    return value


def check_syntax(path: Path) -> None:
    """Raise an error unless the file is valid YAML that holds keys and values."""
    advice = "Write one with `source`, `target` and `corpora`, or name another with --configfile."
    if not isinstance(read_yaml(path, advice), dict):
        raise UserError(f"{path} needs keys and values: at least `source`, `target` and `corpora`.")
