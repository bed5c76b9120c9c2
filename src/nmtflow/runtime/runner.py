"""Runs one function of the package as a job, from the words `MODULE:FUNCTION --log FILE ...`.

Each parameter of the function is an option. `Path`, `str`, `int`, `float`, `bool` and
`Path | None` take one word, a list of the first four takes any number, and every other type takes
JSON. A job's command thus holds all of its settings, and reads no config. `--stored FILE` adds the
options in that file.
"""

import argparse
import errno
import inspect
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.imports import load
from nmtflow.runtime.meter import measured

OPTIONS_FORMAT = 1
_WORDS = (Path, str, int, float)


def _reader(kind: Any) -> dict[str, Any]:
    """Return the argparse keywords that read an option of this type."""
    if kind in _WORDS:
        return {"type": kind}
    if kind == Path | None:
        return {"type": Path}
    if kind is bool:
        return {"type": {"True": True, "False": False}.__getitem__}
    if get_origin(kind) is list and get_args(kind)[0] in _WORDS:
        return {"type": get_args(kind)[0], "nargs": "*", "action": "extend"}
    from pydantic import TypeAdapter  # Slow to import, and most steps do without.

    return {"type": TypeAdapter(kind).validate_json}


def _arguments(function: Callable[..., object], words: Sequence[str]) -> dict[str, Any]:
    """Return the function's keyword arguments, parsed from the words of a command."""
    parser = argparse.ArgumentParser(prog=function.__name__, allow_abbrev=False)
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            required=parameter.default is parameter.empty,
            default=argparse.SUPPRESS,
            **_reader(parameter.annotation),
        )
    return vars(parser.parse_args(words))


def _explain(error: OSError) -> UserError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return UserError(
            f"the disk is full, or your quota is used up ({error}).\n"
            "Free some space, or set `output` to a larger disk, and run again."
        )
    return UserError(f"{error}.\nMend that and run again; finished steps are kept.")


def _stored(path: Path) -> list[str]:
    if not path.exists() or (stored := read_json(path))["format"] != OPTIONS_FORMAT:
        raise UserError(f"this job's options, {path}, are gone or of another version.\nRun again.")
    return [word for name, values in stored["options"].items() for word in (f"--{name}", *values)]


def _run(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("function")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--stored", type=Path)
    own, rest = parser.parse_known_args(words)
    # An exception, unlike the default action, lets `publish` remove its draft.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # NumPy would start an idle thread for each core of the node, whatever the job was given.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A thread that comes back from NumPy or an unpacker waits this long for one that runs Python.
    sys.setswitchinterval(0.0002)
    try:
        console.log_to(own.log)
        function = load(own.function)
        function(**_arguments(function, [*rest, *(_stored(own.stored) if own.stored else ())]))
    except UserError as error:
        console.tell(error.report())
    except OSError as error:
        console.tell(_explain(error).report())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    else:
        return 0
    return 1


def main(words: Sequence[str]) -> int:
    """Run a step, record what it used, and return its exit status."""
    with measured() as record:
        status = 1
        try:
            status = _run(words)
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            raise
        finally:
            record["status"] = status
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
