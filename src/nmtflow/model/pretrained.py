"""The files of a published model that nmtflow reads. No code is among them."""

from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from nmtflow.model import layout
from nmtflow.runtime.files import digest

CONFIG, CARD = "config.json", "README.md"
LICENCES = ("LICENSE*", "LICENCE*", "NOTICE*", "COPYING*")
_SMALL = (CONFIG, CARD, *LICENCES, "generation_config.json", "*token*.json", "vocab.json")
_TOKENIZERS = ("*.spm", "*.model")
# transformers takes the first of these kinds that a model has.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")


def matching(names: Iterable[str], *patterns: str) -> list[str]:
    """Return the names, outside any subfolder, that match one of the patterns."""
    return sorted(n for n in names if "/" not in n and any(fnmatch(n, p) for p in patterns))


def weights(names: list[str]) -> list[str]:
    return next(filter(None, (matching(names, kind) for kind in _WEIGHTS)), [])


def needed(names: list[str]) -> list[str]:
    """Return those of a model's files that training, converting and crediting it need."""
    return [*matching(names, *_SMALL, *_TOKENIZERS), *weights(names)]


def names_in(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir() if file.is_file()]


def published_in(folder: Path) -> Path:
    """Return where the files of transformers are, which one of our model folders has inside."""
    return folder / layout.HUGGINGFACE if (folder / layout.MANIFEST).exists() else folder


def state_of(folder: Path) -> str:
    """Return a value that changes when the model in a folder is replaced, without reading it."""
    names = names_in(folder) if folder.is_dir() else []
    telling = [layout.MANIFEST, layout.WEIGHTS] if layout.MANIFEST in names else needed(names)
    found = ((folder / name).stat() for name in telling if name in names)
    return digest([[each.st_size, each.st_mtime_ns] for each in found])
