"""What OpenNMT-py 3.5.1 needs in order to run without its requirements, on a later torch."""

import argparse
import logging
import sys
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import torch

OPENNMT_VERSION = "3.5.1"

# Imported at start-up by transforms that no preset uses.
_OPTIONAL = {"spacy": (), "fasttext": (), "ahocorasick": (), "rapidfuzz": ("fuzz", "process")}


class _Absent(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.__name__} is not installed in the trainer's environment")


def prepare() -> None:
    """Call before importing onmt."""
    for name, members in _OPTIONAL.items():
        if name not in sys.modules and find_spec(name) is None:
            sys.modules[name] = _Absent(name)
            for member in members:
                setattr(sys.modules[name], member, _Absent(name))
    # Checkpoints hold their options, which torch.load refuses since torch 2.6.
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([argparse.Namespace, set])
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"onmt\.|contextlib")
    # nmtflow has one training corpus, and so no use for weights.
    logging.getLogger("onmt").addFilter(lambda said: "weight should be given" not in str(said.msg))


def self_test() -> str | None:
    """Why this Python cannot train, if it cannot."""
    import ctranslate2.converters  # noqa: F401
    import onmt.bin.train  # noqa: F401
    import tqdm  # noqa: F401 (only a terminal would show that it is missing)

    found = version("OpenNMT-py")
    return None if found == OPENNMT_VERSION else f"it has OpenNMT-py {found}, not {OPENNMT_VERSION}"
