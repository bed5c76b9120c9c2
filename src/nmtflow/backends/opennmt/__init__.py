"""The OpenNMT-py backend, which is the only code that imports `onmt`.

Importing this package makes OpenNMT-py 3.5.1 run without its own requirements, and on a later
torch. That is done here so that it precedes every import of `onmt`, in spawned processes too.
"""

import argparse
import logging
import sys
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import torch

PACKAGE, VERSION = "OpenNMT-py", "3.5.1"

# These are imported at start-up by transforms that no preset uses.
_OPTIONAL = {"spacy": (), "fasttext": (), "ahocorasick": (), "rapidfuzz": ("fuzz", "process")}


class _Absent(ModuleType):
    """A stand-in for a library that is not installed. It can be imported, but not used."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.__name__} is not installed in the trainer's environment")


if version(PACKAGE) != VERSION:
    raise ImportError(f"it has {PACKAGE} {version(PACKAGE)}, not {VERSION}")
for _name, _members in _OPTIONAL.items():
    if _name not in sys.modules and find_spec(_name) is None:
        sys.modules[_name] = _Absent(_name)
        for _member in _members:
            setattr(sys.modules[_name], _member, _Absent(_name))
# Checkpoints hold their options, which torch.load refuses since torch 2.6.
if hasattr(torch.serialization, "add_safe_globals"):
    torch.serialization.add_safe_globals([argparse.Namespace, set])
warnings.filterwarnings("ignore", category=FutureWarning, module=r"onmt\.|contextlib")
# nmtflow has one training corpus, and so no use for weights.
logging.getLogger("onmt").addFilter(lambda said: "weight should be given" not in str(said.msg))
