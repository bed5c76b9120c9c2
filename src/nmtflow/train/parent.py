"""What both backends do with a parent: the model from whose weights a training starts.

The option `parent` has its `folder`, the files of its `weights`, and `about`, which the child's
model folder records.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, sha256

_NOISE = 0.1


def checksum(weights: Sequence[Path]) -> str:
    return digest([sha256(path) for path in weights if path.exists()])


def parent_identity(options: dict[str, Any]) -> list[object] | None:
    """Return what of the parent decides a training, wherever its files lie."""
    about = options.get("parent", {}).get("about")
    return [about["sha256"], about.get("templates") or about.get("template")] if about else None


def refuse_changed_parent(options: dict[str, Any]) -> None:
    """Raise an error unless the parent still has the weights that the data was made for."""
    parent = options.get("parent")
    if parent and checksum(list(map(Path, parent["weights"]))) != parent["about"]["sha256"]:
        raise UserError(
            f"{parent['folder']} has changed or gone since the data was made for it.\n"
            "Run again. That takes the model as it is then."
        )


def rows_for(vocabulary: Sequence[object], known: Mapping[Any, int], old: Any) -> Any:
    """Return a tensor with a row of `old` for each subword, where `known` has their old numbers.

    A new subword starts near the mean of the others, where the model gives it no high probability.
    """
    import torch  # The step that makes the data needs only `checksum`.

    places = torch.tensor([known.get(subword, -1) for subword in vocabulary])
    rows, is_new = old[places], places < 0
    noise = torch.randn(rows[is_new].shape, generator=torch.Generator().manual_seed(1))
    rows[is_new] = (old.mean(0) + _NOISE * old.std(0) * noise).to(old.dtype)
    return rows
