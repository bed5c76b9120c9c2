"""The `train` step."""

import json
import shutil
import traceback
from pathlib import Path
from typing import Any

from onmt.bin.train import train as onmt_train

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.files import digest, publish, read_json, sha256, write_json, write_text
from nmtflow.model.shelf import Shelf
from nmtflow.trainer import devices, options
from nmtflow.trainer.watch import watching

FORMAT = 1
AVERAGED_IF_ALL_ARE_KEPT = 5


def _identity(data: dict[str, Any], settings: str) -> str:
    texts = [path for corpus in data["data"].values() for path in corpus.values()]
    return digest([json.loads(settings), [sha256(Path(p)) for p in [*texts, data["src_vocab"]]]])


def _is_whole(record: Path, identity: str) -> bool:
    if not record.exists():
        return False
    found = read_json(record)
    same = (found["format"], found.get("identity")) == (FORMAT, identity)
    return same and all((record.parent / name).exists() for name in found["checkpoints"])


def train(
    data: Path,
    settings: str,
    gpus: int,
    device: str,
    threads: int,
    trained: Path,
    backwards: int = 0,
) -> None:
    """Train beside `trained`, which finally lists the checkpoints for `export` to average.

    `data` is OpenNMT's config for the corpus, and `settings` its other options, in JSON.
    """
    folder, corpus = trained.parent, options.read(data)
    for paths in corpus["data"].values() if backwards else ():
        paths["path_src"], paths["path_tgt"] = paths["path_tgt"], paths["path_src"]
    record = folder / "finished.json"  # Unlike `trained`, Snakemake never deletes it.
    identity = _identity(corpus, settings)
    if _is_whole(record, identity):
        console.tell(f"{folder} holds a training with this very data and these settings: using it.")
    else:
        checkpoints = _train(folder, corpus, settings, gpus > 0 and device != "cpu", threads)
        write_json(record, {"format": FORMAT, "identity": identity, "checkpoints": checkpoints})
    with publish(trained) as draft:
        shutil.copyfile(record, draft)


def _train(
    folder: Path, corpus: dict[str, Any], settings: str, on_gpu: bool, threads: int
) -> list[str]:
    use = devices.use_gpu if on_gpu else devices.use_cpu
    chosen = {
        **corpus,
        **use(threads),
        "save_model": str(folder / "checkpoints" / "model"),
        "tensorboard_log_dir": str(folder / "tensorboard"),
        **json.loads(settings),
    }
    parsed = options.parse(chosen)
    Shelf.of(folder).retire_training()
    write_text(folder / "onmt.yaml", options.as_yaml(chosen))
    try:
        with console.progress("train", parsed.train_steps, "steps") as advance, watching(advance):
            onmt_train(parsed)
    except (UserError, OSError):
        raise
    except Exception as error:
        console.log(traceback.format_exc())
        raise UserError(
            f"OpenNMT-py stopped: {error or type(error).__name__}\n"
            "Look at `train.options` first. This step's log has the details."
        ) from None
    saved = sorted(folder.glob("checkpoints/*.pt"), key=lambda path: int(path.stem.split("_")[-1]))
    # With `keep_checkpoint: -1` the first ones are there too, and would spoil the average.
    last = saved if parsed.keep_checkpoint > 0 else saved[-AVERAGED_IF_ALL_ARE_KEPT:]
    return [str(path.relative_to(folder)) for path in last]
