"""Raw parallel text to a trained, scored translation model."""

from typing import TYPE_CHECKING

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import bundled

if TYPE_CHECKING:
    from nmtflow.model.translator import Translator

__all__ = ["Translator", "UserError", "snakefile"]


def snakefile() -> str:
    """Return the path of the installed workflow, for a project's Snakefile to include."""
    return str(bundled("Snakefile"))


def __getattr__(name: str) -> object:
    # Every step imports this package, also in the trainer's Python, which lacks the tokenizer.
    if name == "Translator":
        from nmtflow.model.translator import Translator

        return Translator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
