"""The `nmtflow` command."""

import argparse
import signal
import sys
from importlib.metadata import version
from pathlib import Path

from nmtflow.errors import UserError


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1, not {word!r}")
    return int(word)


# Each command imports its own code, so that `translate` starts quickly.
def _init(given: argparse.Namespace) -> None:
    from nmtflow.workflow.init import init

    print(init(given.folder, given.demo))


def _translate(given: argparse.Namespace) -> None:
    from nmtflow.model.stream import translate_stream

    translate_stream(given.model, given.beam, given.threads, given.device)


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

    command = commands.add_parser("translate", help="translate standard input, line for line")
    command.add_argument("model", metavar="MODEL_DIR")
    command.add_argument("--beam", type=_positive, help="default: what the model was scored with")
    command.add_argument("--threads", type=_positive, help="default: the CPUs at hand, up to 4")
    command.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:NUMBER")
    command.set_defaults(run=_translate)
    return parser


def main() -> None:
    # End quietly, as other filters do, under `| head` or Ctrl-C.
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    given = _parser().parse_args()
    try:
        given.run(given)
    except UserError as error:
        sys.exit(error.report())
