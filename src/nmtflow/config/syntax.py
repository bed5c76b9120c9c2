"""Faults in a config file that Snakemake reports without a line, or not at all."""

from pathlib import Path

import yaml

from nmtflow.errors import UserError


def _refuse_repeated_keys(node: yaml.Node, path: Path) -> None:
    """YAML readers keep the last of two `train:` blocks, and drop the first without a word."""
    if not isinstance(node, yaml.MappingNode):
        return
    lines: dict[str, int] = {}
    for key, value in node.value:
        name, line = str(key.value), key.start_mark.line + 1
        if name in lines:
            raise UserError(
                f"{path}: `{name}` stands twice, on lines {lines[name]} and {line}.\n"
                "Merge the two, or remove one."
            )
        lines[name] = line
        if value.start_mark.index > key.start_mark.index:  # Not an alias, which may loop.
            _refuse_repeated_keys(value, path)


def check_syntax(path: Path) -> None:
    try:
        text = path.read_text(encoding="utf-8")
        yaml.safe_load(text)
    except OSError as error:
        raise UserError(
            f"cannot read {path.absolute()}: {error.strerror}.\n"
            "Write one with `source`, `target` and `corpora`, or name another with --configfile."
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not in UTF-8. Save it again as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: "
            f"{getattr(error, 'problem', error)}.\n"
            "Indent with spaces, put a space after each colon, and quote a value that starts "
            "with `*`."
        ) from None
    root = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} needs keys and values: at least `source`, `target` and `corpora`.")
    _refuse_repeated_keys(root, path)
