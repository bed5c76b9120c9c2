"""Runs one function of the package as a job, from the words `MODULE:FUNCTION --log FILE ...`.

Each parameter of the function is an option. A path, a string or a number takes one word, any other
type takes one word of JSON, and a list takes a word for each item. A job's command thus holds all
of its settings, and reads no config. `--stored FILE` adds the options in that file.
"""

import argparse
import atexit
import errno
import gc
import inspect
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast, get_args, get_origin

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.meter import measured

OPTIONS_FORMAT = 2


def load(name: str) -> Any:
    """Return the function or class `MODULE:NAME` of the package `nmtflow`.

    Importing makes many objects and no garbage. Searching them takes up to half of the time that
    torch needs to start, and again at the exit, so the collector is told to leave them alone.
    """
    gc.disable()
    try:
        return resolve_name(f"nmtflow.{name}")
    finally:
        gc.freeze()
        gc.enable()


def collect_less_garbage() -> None:
    """Looking for it takes a quarter of the time of a plan, and more at the exit. It is little."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _as_word(value: Any) -> str:
    if isinstance(value, str | Path | int | float):
        return str(value)
    if hasattr(value, "model_dump_json"):
        return str(value.model_dump_json())
    return json.dumps(value, sort_keys=True, default=str)


def as_words(arguments: Mapping[str, object]) -> list[str]:
    """Return the options of a command that give a step's function these arguments."""
    words = []
    for name, value in arguments.items():
        option = f"--{name.replace('_', '-')}"
        items = list(map(_as_word, value if isinstance(value, list) else [value]))
        if any(item.startswith("-") for item in items):  # It would be taken for an option.
            words += [f"{option}={item}" for item in items]
        else:
            words += [option, *items]
    return words


def _from_word(kind: Any) -> Callable[[str], object]:
    if kind in (Path, str, int, float):
        return cast(Callable[[str], object], kind)
    if kind == Path | None:
        return Path
    if kind is bool:
        return {"True": True, "False": False}.__getitem__
    if get_origin(kind) is dict:
        return json.loads
    if hasattr(kind, "_fields"):  # A NamedTuple, which the trainer's Python can read too.
        return lambda word: kind(*json.loads(word))
    return cast(Callable[[str], object], kind.model_validate_json)


def _arguments(function: Callable[..., object], words: Sequence[str]) -> dict[str, Any]:
    """Return the function's keyword arguments, parsed from the words of a command."""
    parser = argparse.ArgumentParser(prog=function.__name__, allow_abbrev=False)
    parameters = inspect.signature(function, eval_str=True).parameters
    if "threads" not in parameters:  # Every job is told how many it has.
        parser.add_argument("--threads")
    for name, parameter in parameters.items():
        kind, several = parameter.annotation, dict[str, Any]()
        if get_origin(kind) is list:
            kind, several = get_args(kind)[0], {"nargs": "*", "action": "extend"}
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            required=parameter.default is parameter.empty,
            default=argparse.SUPPRESS,
            type=_from_word(kind),
            **several,
        )
    given = vars(parser.parse_args(words))
    return {name: value for name, value in given.items() if name in parameters}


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
    return list(stored["words"])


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
