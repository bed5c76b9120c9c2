"""Makes OpenNMT-py 3.5.1 run without its own requirements, and on a later torch and Python.

This file imports nothing of nmtflow. It is also copied into the trainer's environment, where a
`.pth` file calls `before_importing`, so that OpenNMT-py's own commands work there.
"""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

_UNKNOWN = "<unk>"
# These are imported at start-up by transforms that no preset uses.
_OPTIONAL = {"spacy": (), "fasttext": (), "ahocorasick": (), "rapidfuzz": ("fuzz", "process")}


class _Absent(ModuleType):
    """A stand-in for a library that is not installed. It can be imported, but not used."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.__name__} is not installed in the trainer's environment")


class Vocab:
    """What OpenNMT-py uses of pyonmttok's vocabulary, for the Pythons that it has no wheels for."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.ids_to_tokens = list(tokens)
        self.tokens_to_ids = {token: number for number, token in enumerate(self.ids_to_tokens)}
        self._default: int | None = None

    @property
    def default_id(self) -> int:
        usual = self.tokens_to_ids.get(_UNKNOWN, len(self))
        return usual if self._default is None else self._default

    @default_id.setter
    def default_id(self, number: int) -> None:
        self._default = number

    def __len__(self) -> int:
        return len(self.ids_to_tokens)

    def __contains__(self, token: str) -> bool:
        return token in self.tokens_to_ids

    def __call__(self, tokens: Iterable[str]) -> list[int]:
        look_up, default = self.tokens_to_ids.get, self.default_id
        return [look_up(token, default) for token in tokens]

    def lookup_token(self, token: str) -> int:
        return self.tokens_to_ids.get(token, self.default_id)

    __getitem__ = lookup_token

    def lookup_index(self, number: int) -> str:
        return self.ids_to_tokens[number] if number < len(self) else _UNKNOWN

    def add_token(self, token: str) -> None:
        if self.tokens_to_ids.setdefault(token, len(self)) == len(self):
            self.ids_to_tokens.append(token)


def build_vocab_from_tokens(
    tokens: Iterable[str],
    maximum_size: int = 0,
    minimum_frequency: int = 1,
    special_tokens: Iterable[str] | None = None,
) -> Vocab:
    """Return the special tokens and then the others. With a limit, the most frequent come first."""
    counts = dict.fromkeys(special := dict.fromkeys(special_tokens or ()), float("inf"))
    for token in tokens:
        counts[token] = counts.get(token, 0) + 1
    if not maximum_size and minimum_frequency <= 1:
        return Vocab(counts)
    kept = sorted((t for t in counts if counts[t] >= minimum_frequency), key=lambda t: -counts[t])
    return Vocab(kept[: max(maximum_size, len(special))] if maximum_size else kept)


def _stand_in(name: str, **members: object) -> None:
    if name not in sys.modules and find_spec(name) is None:
        sys.modules[name] = _Absent(name)
        vars(sys.modules[name]).update(members)


def prepare() -> None:
    """Do what must precede the import of `onmt`."""
    import argparse  # Every Python of the environment imports this file, and few need these.
    import warnings

    import torch

    for name, members in _OPTIONAL.items():
        _stand_in(name, **dict.fromkeys(members, _Absent(name)))
    _stand_in("pyonmttok", Vocab=Vocab, build_vocab_from_tokens=build_vocab_from_tokens)
    # Checkpoints hold their options, which torch.load refuses since torch 2.6.
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([argparse.Namespace, set])
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"onmt\.|contextlib")


class _Finder:
    """This finds no module. It only notices that `onmt` is about to be imported."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "onmt":
            prepare()


def before_importing() -> None:
    sys.meta_path.insert(0, _Finder)
