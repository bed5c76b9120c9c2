"""The `nmtflow` command. Each subcommand is a thin module that calls the package."""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from nmtflow.config import search
from nmtflow.runtime.errors import UserError

_SNAKEMAKE_FLAGS = {
    "--config": "KEY=VALUE",
    "--set-resources": "RULE:RESOURCE=VALUE",
    "--set-threads": "RULE=THREADS",
}
_SMALL_COMMANDS = ("check", "plan", "cancel", "refresh")
_OWN_OPTIONS = ("as_json", "wait", "name", "names", "dry_run", "snapshots")
_OWN_OPTIONS += ("style", "wide", "against", "metric")  # type: ignore[assignment]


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
    from nmtflow.data.names import Languages

    codes = [code for code in (given.source, given.target) if code is not None]
    if len(codes) == 1 or (codes and given.demo):
        raise UserError("give both --source and --target, or --demo, or none of them.")
    print(init(given.folder, given.demo, Languages(*codes) if codes else None))


def _translate(given: argparse.Namespace) -> None:
    from nmtflow.cli.translate import run

    run(given)


def _on_project(given: argparse.Namespace) -> None:
    from nmtflow.runtime.runner import collect_less_garbage

    collect_less_garbage()
    from nmtflow.cli.target import Target  # Slow to import.

    options = vars(given)
    passed = [word for flag in _SNAKEMAKE_FLAGS if options[flag] for word in (flag, *options[flag])]
    own = {name: options[name] for name in _OWN_OPTIONS if name in options}
    name = given.command
    where = f"commands:run_{name}" if name in _SMALL_COMMANDS else f"{name}:run"
    run = resolve_name(f"nmtflow.cli.{where}")
    sys.exit(run(Target(given.configfile, passed), **own))


def _add_snakemake_flags(command: argparse.ArgumentParser, *flags: str) -> None:
    like: dict[str, Any] = {"nargs": "+", "default": [], "help": "as for snakemake"}
    command.add_argument("--configfile", metavar="FILE", **like)
    for flag in flags:
        form = _SNAKEMAKE_FLAGS[flag]
        command.add_argument(flag, dest=flag, metavar=form, type=_shaped_like(form), **like)


def _project_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    parsers = {
        "check": add("check", help="check the config, the data and the requests, and rehearse"),
        "plan": add("plan", help="show each job's request, and where its figures come from"),
        "status": add("status", help="show each job's state, and why it waits or failed"),
        "scores": add(
            "scores", help="print a table of the scores, with seeds as mean and deviation"
        ),
        "cancel": add("cancel", help="stop this project's jobs on Slurm"),
        "clean": add("clean", help="free the disk of what no result needs, and say how much"),
        "refresh": add("refresh", help="forget the recorded choices, and take today's defaults"),
    }
    parsers["refresh"].add_argument(
        "names", metavar="NAME", nargs="*", help="only these experiments or sweeps"
    )
    parsers["clean"].add_argument("-n", "--dry-run", action="store_true", help="only say how much")
    parsers["clean"].add_argument(
        "--snapshots", action="store_true", help="also keep only the mean of the averaged snapshots"
    )
    styles = ["text", "csv", "markdown", "latex"]
    parsers["scores"].add_argument("--format", dest="style", choices=styles, default="text")
    option = parsers["scores"].add_argument
    option(
        "--wide", action="store_true", help="one table, with a column for each direction and set"
    )
    option("--against", metavar="NAME", help="with --wide: test each system against this one")
    option("--metric", metavar="NAME", help="with --wide: this one of `metrics`, not the first")
    parsers["cancel"].add_argument("name", nargs="?", help="only this experiment or sweep")
    parsers["status"].add_argument(
        "--wait", action="store_true", help="follow the run; exit 0 only if all of it succeeded"
    )
    for name, command in parsers.items():
        if name in ("plan", "status"):
            command.add_argument("--json", dest="as_json", action="store_true", help="as JSON")
        _add_snakemake_flags(command, *_SNAKEMAKE_FLAGS)
        command.set_defaults(run=_on_project, command=name)


def _add_model_options(command: argparse.ArgumentParser) -> None:
    option, as_scored = command.add_argument, "By default, as the model was scored."
    option("--from", dest="source", metavar="LANG", help="where the model has several sources")
    option("--to", dest="target", metavar="LANG", help="where it has several targets")
    option("--latest", action="store_true", help="use the newest weights of a running training")
    for name, (kind, about) in search.OPTIONS.items():
        flag, text = f"--{name.replace('_', '-')}", f"{about.help} {as_scored}"
        if kind is bool:
            option(flag, action=argparse.BooleanOptionalAction, help=text)
        elif name == "protect":
            option(flag, metavar="REGEX", action="append", help=text)
        elif name == "glossary":
            option(flag, metavar="FILE", help=f"{text} Give '' for none.")
        else:
            option(flag, metavar="N", type=kind, help=text)
    option("--threads", metavar="N", type=_positive, help="default: the CPUs at hand, up to 4")
    option("--device", default="cpu", help="cpu (the default), cuda or cuda:NUMBER")


def _translate_command(add: Callable[..., argparse.ArgumentParser]) -> None:
    command = add("translate", help="translate lines, a document or a folder of documents")
    option = command.add_argument
    option("model", metavar="MODEL", help="a model folder, or an experiment's name")
    option("--input", metavar="FILE", type=Path, help="or a folder; default: standard input")
    option("--output", metavar="FILE", type=Path, help="the same command resumes it after a kill")
    option("--force", action="store_true", help="replace an output that nmtflow did not write")
    option("--slurm", action="store_true", help="queue the file as jobs, or say how far they are")
    option("--n-best", metavar="N", type=_positive, help="write LINE, SCORE and TEXT of the best N")
    option(
        "--format", choices=["text", "jsonl"], help="jsonl adds each line's confidence and flags"
    )
    _add_model_options(command)
    _add_snakemake_flags(command, "--config", "--set-resources")
    command.set_defaults(run=_translate)


def _serve_command(add: Callable[..., argparse.ArgumentParser]) -> None:
    command = add("serve", help="answer LibreTranslate's HTTP API, with a page to try it")
    option = command.add_argument
    option("models", metavar="MODEL", nargs="+", help="model folders, or experiments' names")
    option("--host", default="127.0.0.1", help="by default, only this machine can connect")
    option("--port", metavar="N", type=int, default=5000, help="default: 5000; 0 takes a free one")
    option("--api-key", metavar="KEY", help="default: $NMTFLOW_API_KEY, or else a new key")
    _add_model_options(command)
    _add_snakemake_flags(command, "--config")
    command.set_defaults(run=lambda given: resolve_name("nmtflow.cli.serve:run")(given))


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
    command.add_argument("--source", metavar="LANG", help="the language to translate from")
    command.add_argument(
        "--target", metavar="LANG", help="and into; the config then lists the public corpora"
    )
    command.add_argument("--demo", action="store_true", help="with the demo's corpus and config")
    command.set_defaults(run=_init)

    _project_commands(commands.add_parser)
    _translate_command(commands.add_parser)
    _serve_command(commands.add_parser)
    return parser


def main() -> None:
    # End quietly, as other filters do, under `| head` or Ctrl-C.
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    parser = _parser()
    given, rest = parser.parse_known_args()
    if rest:
        hint = "; give a file as: --input FILE" if given.run is _translate else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    try:
        given.run(given)
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nMend that, and run the command again.").report())
