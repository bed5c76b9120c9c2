"""`nmtflow translate` finds the model, and translates a stream or a file with it.

A model folder and a stream need no config, so all else is imported only where it is used.
"""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nmtflow.config.search import Search
from nmtflow.model import layout
from nmtflow.runtime import console
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, stamp
from nmtflow.runtime.paths import Output

if TYPE_CHECKING:
    from nmtflow.cli.target import Target
    from nmtflow.cli.translate_file import FileQueue
    from nmtflow.model.translator import Options

_RESOURCES = {"translate:mem_mb": "mem_mb", "translate:runtime": "minutes"}


def find_model(name: str, project_output: Callable[[], Output | None]) -> Path:
    """Return the folder that `name` stands for. A model folder of that very name wins.

    `project_output` gives the output of the project at hand, if there is one. It is called only for
    an experiment's name, so that a model folder translates without any config being read.
    """
    if "/" in name or Path(name, layout.MANIFEST).exists() or not (output := project_output()):
        return Path(name)
    return Path(output.model(name))


def experiment_name(folder: Path, output: Output) -> str | None:
    """Return the name of the experiment whose model this folder is, or would be."""
    return folder.name if folder.parent.resolve() == Path(output.models).resolve() else None


def _target(given: argparse.Namespace) -> "Target":
    from nmtflow.cli.target import Target

    settings = vars(given)["--config"]
    return Target(given.configfile, ["--config", *settings] if settings else [])


def _project(given: argparse.Namespace) -> "Target | None":
    return _target(given) if given.configfile or Path("config.yaml").is_file() else None


def _warn_if_out_of_date(target: "Target", folder: Path) -> None:
    """Planning takes seconds, so it is repeated only for another config, corpus or model."""
    files = [*map(Path, target.configfiles or ["config.yaml"]), folder / layout.MANIFEST]
    cache = Cache("current_models", target.for_snakemake, list(map(stamp, files)))
    if (corpora := cache.read()) is not None and all(
        digest(stamp(Path(path))) == known for path, known in corpora.items()
    ):
        return
    from nmtflow.cli import models

    with suppress(UserError, SystemExit):  # The model translates, whatever the config has become.
        if not models.warn_if_out_of_date(graph := target.graph(), folder):
            # A folder's stamp tells of a corpus that was added to it.
            paths = {
                p for each in graph.project.corpus_files for p in (each.path, each.path.parent)
            }
            cache.write({str(path): digest(stamp(path)) for path in paths})


def model_in(given: argparse.Namespace, written: str) -> Path:
    def output() -> Output | None:
        return Output(target.output()) if (target := _project(given)) else None

    folder = find_model(written, output)
    if (folder / layout.MANIFEST).exists() and not given.latest:
        if folder != Path(written):
            _warn_if_out_of_date(_target(given), folder)
        return folder
    if (target := _project(given)) and (name := experiment_name(folder, Output(target.output()))):
        from nmtflow.cli import models

        if given.latest:
            return models.newest_model(target, name)
        raise models.no_model(target, name)
    if given.latest:
        raise UserError(
            f"--latest needs the name of an experiment, and {written} is none here.\n"
            "Go to the project's folder, and name the experiment that is training."
        )
    return folder


def _source(path: Path | None) -> int | Path:
    try:
        if not path:
            os.fstat(0)  # If it is closed, the first file that is opened would take its place.
            return 0
        if path.is_dir():
            return path
        with path.open("rb") as file:
            return path if path.is_file() else os.dup(file.fileno())
    except OSError as error:
        raise UserError(f"cannot read {path or 'standard input'}: {error.strerror}.") from None


def _queue(given: argparse.Namespace, options: "Options") -> "FileQueue":
    from nmtflow.cli.translate_file import FileQueue
    from nmtflow.cluster import slurm
    from nmtflow.model import cublas

    own = {"threads": options.threads} if options.threads else {}
    for word in vars(given)["--set-resources"]:
        name, _, amount = word.partition("=")
        if name not in _RESOURCES or not amount.isdecimal() or not int(amount):
            raise UserError(
                f"--set-resources cannot take {word!r} here.\n"
                "Write translate:mem_mb=MB or translate:runtime=MINUTES, with a whole number."
            )
        own[_RESOURCES[name]] = int(amount)
    if ":" in options.device:
        raise UserError("Slurm chooses each job's GPU.\nWrite --device cuda, with no number.")
    if not slurm.reachable():
        raise UserError("this machine cannot reach Slurm.\nLog in to the cluster, or drop --slurm.")
    keys = _target(given).cluster()
    if options.device == "cuda" and not (keys.placement(1).setup or cublas.is_installed()):
        console.warn(cublas.MISSING)
    return FileQueue(keys, own)


def options_in(given: argparse.Namespace, **fixed: object) -> "Options":
    from nmtflow.model.translator import Options

    names = ("n_best", "threads", "device", "source", "target", *Search._fields)
    own = {name: vars(given).get(name) for name in names}
    return Options(**own | {"jsonl": vars(given).get("format") == "jsonl"} | fixed)  # type: ignore[arg-type]


def _as_document(given: argparse.Namespace, model: Path) -> "Options | None":
    """Return the options for a document, whose markup must be copied, if the input is one."""
    if not (given.input and (given.input.is_file() or given.input.is_dir())):
        return None
    from nmtflow.model.documents import is_document

    wants_records = bool(given.n_best) or given.format == "jsonl"
    found = is_document(given.input, given.output, options_in(given).manifest(model), wants_records)
    return options_in(given, jsonl=True, copy_through=True) if found else None


def _to_file(given: argparse.Namespace, options: "Options", source: int | Path) -> None:
    from nmtflow.cli import translate_file
    from nmtflow.model.shards import Order

    gc.enable()
    work = translate_file.work_folder(given.output, bool(given.input and given.input.is_dir()))
    queue = _queue(given, options) if given.slurm else None
    latest_of = given.model if given.latest else None
    if kept := translate_file.kept_model(work, latest_of) if latest_of else None:
        console.log(f"Keeping to the weights with which {given.output} was begun.")
    own = _as_document(given, model := kept or model_in(given, given.model))
    order = Order(
        model, own or options, source, latest_of, given.force, given.input if own else None
    )
    if queue:
        print(translate_file.translate_on_slurm(work, order, queue))
    else:
        translate_file.translate_here(work, order)


def run(given: argparse.Namespace) -> None:
    # NumPy would start an idle thread for each core of the machine, whatever `threads` is.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()  # Until the model is loaded, which makes many objects and no garbage.
    from nmtflow.model.files import translate_stream

    options = options_in(given)
    if given.slurm and not (given.input and given.output):
        raise UserError("--slurm needs files.\nName them with --input FILE --output FILE.")
    if vars(given)["--set-resources"] and not given.slurm:
        raise UserError("--set-resources is for jobs.\nAdd --slurm, or leave it out.")
    source = _source(given.input)
    if given.output:
        _to_file(given, options, source)
    elif own := _as_document(given, model := model_in(given, given.model)):
        from nmtflow.model.documents import translate

        gc.enable()
        sys.stdout.buffer.write(translate(given.input, model, own))
    else:
        translate_stream(model, options, source)
