"""Raw parallel text to a trained, scored translation model."""

from nmtflow.locations import bundled

__all__ = ["snakefile"]


def snakefile() -> str:
    """The path of the installed workflow, for a project's Snakefile to include."""
    return str(bundled("Snakefile"))
