"""What the `compare` step is told of one system."""

from pathlib import Path

from pydantic import BaseModel


class System(BaseModel):
    """A system is the runs that differ only in their seed, or translations made elsewhere."""

    name: str
    target: str
    folders: list[Path]
    has_seed: bool = True
    sets: list[str] | None = None
    """These are the sets that it has translated, if that is not all of them."""
