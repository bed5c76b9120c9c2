"""Refuses mistakes in --set-resources and --set-threads, which Snakemake ignores or trips over."""

import re
from difflib import get_close_matches
from typing import Any

from nmtflow.runtime.errors import UserError

# The field of a request that each of Snakemake's resources sets.
FIELDS = {
    **dict.fromkeys(["mem_mb", "mem", "mem_mib"], "mem_mb"),
    **{"runtime": "minutes", "gpu": "gpus", "nodes": "nodes"},
}
_WORD = r"(?!attempt$|threads$)[\d.]* ?[A-Za-z][\w:]*"
# Snakemake takes a value for Python, so Slurm's 8-0 would be eight minutes.
_MISREAD = {
    "runtime": (r"\d+[-:][\d:]+|[A-Za-z]+", "minutes, or a time such as 90m, 2h or 8d"),
    "mem_mb": (_WORD, "a number of MB, or write mem=4G"),
    **dict.fromkeys(["gpu", "nodes", "threads"], (_WORD, "a number")),
}


def refuse_misread_values(workflow: Any) -> None:
    settings = workflow.resource_settings
    given = [(rule, "threads", value) for rule, value in settings.overwrite_threads.items()]
    for rule, resources in settings.overwrite_resources.items():
        given += [(rule, name, value) for name, value in resources.items()]
    for rule, name, value in given:
        written = str(getattr(value, "raw", value))
        if name in _MISREAD and re.fullmatch(_MISREAD[name][0], written):
            raise UserError(
                f"`{name}` of the rule {rule} is `{written}`.\nGive {_MISREAD[name][1]}."
            )


def refuse_unknown_names(workflow: Any) -> None:
    """Refuse rules and resources that Snakemake would ignore, so that the job failed again."""
    settings, rules = workflow.resource_settings, [rule.name for rule in workflow.rules]
    for name in {*settings.overwrite_resources, *settings.overwrite_threads} - {*rules}:
        near = get_close_matches(name.split("-")[0], rules, n=1, cutoff=0)[0]
        raise UserError(f"there is no rule `{name}` to set a request for. Did you mean `{near}`?")
    for name, resources in settings.overwrite_resources.items():
        for resource in {*resources.keys()} - {*FIELDS, "tmpdir"}:
            raise UserError(
                f"--set-resources {name}:{resource} would have no effect.\n"
                "Use mem_mb, runtime or gpu; --set-threads for CPUs; and the `cluster` keys."
            )
