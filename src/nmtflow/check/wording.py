"""Parts of the checks' messages."""

from collections.abc import Collection

from nmtflow.plan.project import Project

_LINES_SHOWN = 12
_NAMES_SHOWN = 3


def whose(names: Collection[str], project: Project) -> str:
    """Return the start of a message about some experiments, or nothing if it is about all."""
    if len(names) in (0, len(project.experiments)):
        return ""
    first = [name for name in project.experiments if name in names][:_NAMES_SHOWN]
    more = f" and {len(names) - len(first)} more" if len(names) > len(first) else ""
    return f"experiment{'s' * (len(names) > 1)} {', '.join(first)}{more}: "


def last_lines(output: str) -> str:
    """Return the end of some output, indented to stand inside a message."""
    lines = [line for line in output.splitlines() if line.strip()]
    return "".join(f"  {line[:300]}\n" for line in lines[-_LINES_SHOWN:])


def error_in(output: str) -> str | None:
    """Return the message of the `UserError` with which a process ended."""
    _, found, message = f"\n{output}".rpartition("\nerror: ")
    return message.strip() if found else None
