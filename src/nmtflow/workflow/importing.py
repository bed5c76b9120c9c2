"""What changes when another workflow imports this one as a `module`."""

from collections.abc import Callable
from typing import Any

from snakemake.path_modifier import PathModifier

_Handler = Callable[[Any], object]


def module_name(workflow: Any) -> str | None:
    """While the Snakefile is read: the name under which it is imported, if it is."""
    return None if workflow.modifier.is_main_snakefile() else str(workflow.modifier.namespace)


def take_over_prefix(workflow: Any) -> Callable[[str], str]:
    """Returns what `prefix:` makes of a path, and leaves the rules' own paths alone.

    Snakemake would put it before the corpora too, but before no param, nor any path in our code.
    """
    prefixed = workflow.modifier.path_modifier.replace_prefix
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return lambda path: str(prefixed(path))


def _put_first(workflow: Any, event: str, ours: _Handler) -> None:
    register = getattr(workflow, event)

    def chain() -> None:
        theirs = getattr(workflow, f"_{event}")
        setattr(workflow, f"_{event}", lambda log: (ours(log), theirs(log)))

    def register_and_chain(handler: _Handler) -> None:
        register(handler)
        if workflow.modifier.is_main_snakefile():  # That has just replaced ours.
            chain()

    chain()
    setattr(workflow, event, register_and_chain)


def keep_hooks(workflow: Any, project: object) -> None:
    """Snakemake ignores a module's hooks. Run them before the importer's, wherever those stand."""
    kept = vars(workflow).setdefault("nmtflow_hooked", [])
    if not module_name(workflow) or project in kept:
        return
    kept.append(project)
    for event in ("onstart", "onsuccess", "onerror"):
        if declared := workflow.globals.get(event):
            _put_first(workflow, event, declared.func)
