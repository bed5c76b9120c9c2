"""The `nmtflow` command. Each subcommand is a thin module that calls the package."""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nmtflow.errors import UserError
from nmtflow.paths import Output

_SNAKEMAKE_FLAGS = {
    "--config": "KEY=VALUE",
    "--set-resources": "RULE:RESOURCE=VALUE",
    "--set-threads": "RULE=THREADS",
}


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1, not {word!r}")
    return int(word)


def _shaped_like(form: str) -> Callable[[str], str]:
    """Check an argument's form here, since Snakemake answers a wrong one with a traceback."""

    def checked(word: str) -> str:
        if not re.fullmatch(re.sub("[A-Z]+", r"[\\w-]+", form.partition("=")[0]) + "=.+", word):
            nested = "; a nested key is written 'train={steps: 300}'" * (form == "KEY=VALUE")
            raise argparse.ArgumentTypeError(f"needs {form}, not {word!r}{nested}")
        return word

    return checked


# Each command imports its own code, so that `translate` starts quickly.
def _init(given: argparse.Namespace) -> None:
    from nmtflow.cli.init import init

    print(init(given.folder, given.demo))


def _project_output() -> Output | None:
    from nmtflow.cli.target import Target

    return Output(Target([], []).output()) if Path("config.yaml").is_file() else None


def _translate(given: argparse.Namespace) -> None:
    from nmtflow.model.naming import find_model
    from nmtflow.model.stream import translate_stream

    options = {name: vars(given)[name] for name in ("beam", "threads", "device", "split_sentences")}
    translate_stream(str(find_model(given.model, _project_output)), **options)


def _on_project(given: argparse.Namespace) -> None:
    from nmtflow.cli.target import Target  # Slow to import.

    options = vars(given)
    passed = [word for flag in _SNAKEMAKE_FLAGS if options[flag] for word in (flag, *options[flag])]
    own = {name: options[name] for name in ("as_json", "wait", "name") if name in options}
    command = import_module(f"nmtflow.cli.{given.command}")
    sys.exit(command.run(Target(given.configfile, passed), **own))


def _project_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    parsers = {
        "check": add("check", help="check the config, the data and the requests, and rehearse"),
        "plan": add("plan", help="show each job's request, and where its figures come from"),
        "status": add("status", help="show each job's state, and why it waits or failed"),
        "cancel": add("cancel", help="stop this project's jobs on Slurm"),
    }
    parsers["cancel"].add_argument("name", nargs="?", help="only this experiment or sweep")
    parsers["status"].add_argument(
        "--wait", action="store_true", help="follow the run; exit 0 only if all of it succeeded"
    )
    for name, command in parsers.items():
        if name in ("plan", "status"):
            command.add_argument("--json", dest="as_json", action="store_true", help="as JSON")
        like: dict[str, Any] = {"nargs": "+", "default": [], "help": "as for snakemake"}
        command.add_argument("--configfile", metavar="FILE", **like)
        for flag, form in _SNAKEMAKE_FLAGS.items():
            command.add_argument(flag, dest=flag, metavar=form, type=_shaped_like(form), **like)
        command.set_defaults(run=_on_project, command=name)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nmtflow",
        description="Raw parallel text to a trained, scored translation model.",
        epilog="In a project folder, run `snakemake --cores all` or `snakemake --profile slurm`.",
    )
    parser.add_argument("--version", action="version", version=f"nmtflow {version('nmtflow')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = commands.add_parser("init", help="make a project folder")
    command.add_argument("folder", metavar="DIR", type=Path)
    command.add_argument("--demo", action="store_true", help="with the demo's corpus and config")
    command.set_defaults(run=_init)

    _project_commands(commands.add_parser)

    command = commands.add_parser("translate", help="translate standard input, line for line")
    command.add_argument("model", metavar="MODEL", help="a model folder, or an experiment's name")
    command.add_argument("--beam", type=_positive, help="default: what the model was scored with")
    command.add_argument("--threads", type=_positive, help="default: the CPUs at hand, up to 4")
    command.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:NUMBER")
    command.add_argument(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate each sentence of a line by itself; default: as the model was scored",
    )
    command.set_defaults(run=_translate)
    return parser


def main() -> None:
    # End quietly, as other filters do, under `| head` or Ctrl-C.
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    parser = _parser()
    given, rest = parser.parse_known_args()
    if rest:
        hint = "; give a file as: < FILE" if given.run is _translate else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    try:
        given.run(given)
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nMend that, and run the command again.").report())
