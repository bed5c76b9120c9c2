"""The `probe` step, which checks several sets of training options with one import of torch."""

from pathlib import Path

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.train.backend import DEFAULT, Backend, load_backend

# A backend requires the options that name the data, but opens no file to check them.
_DATA = {"data": {}, "src_vocab": "vocab", "share_vocab": True}


def _fault(backend: Backend, options: dict[str, object]) -> str | None:
    try:
        backend.settings(_DATA | options)
    except UserError as error:
        return str(error)
    except Exception as error:  # A parser raises all sorts for a value of the wrong shape.
        return f"train.options: {error or type(error).__name__}.\nMend the config and run again."
    return None


def probe(settings: Path, faults: Path, backend: str = DEFAULT) -> None:
    """Write a JSON list with the fault, or null, of each set of options in the list `settings`."""
    toolkit = load_backend(backend)
    write_json(faults, [_fault(toolkit, each) for each in read_json(settings)])
