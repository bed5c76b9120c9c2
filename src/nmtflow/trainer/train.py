"""The `train` step, which runs once on each node."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.runtime import meter
from nmtflow.runtime.files import write_json, write_text
from nmtflow.runtime.launch_context import LaunchContext
from nmtflow.trainer import corpus, options
from nmtflow.trainer.processes import run_all
from nmtflow.trainer.record import FORMAT, Record
from nmtflow.trainer.shares import Shares
from nmtflow.trainer.worker import End, Start, Worker


def _run(
    folder: Path, chosen: dict[str, Any], shares: Shares, threads: int, start: Start | None
) -> End | None:
    seat = LaunchContext.given()
    if shares.nodes > 1 and not seat.address:
        raise UserError("training on several nodes needs an allocation.\nSet `train.nodes: 1`.")
    with TemporaryDirectory() as scratch:
        # One node's processes meet at a file, and so need no port.
        meeting = f"tcp://{seat.address}" if shares.nodes > 1 else f"file://{scratch}/meeting"
        worker = Worker(folder, chosen, shares, threads, seat, meeting, start)
        end: End | None = run_all(worker, shares.per_node)
    return end


def train(
    data: Path,
    settings: str,
    gpus: int,
    device: str,
    threads: int,
    trained: Path,
    nodes: int = 1,
    backwards: int = 0,
) -> None:
    """Train beside `trained`, which finally names the snapshots for `export` to choose from.

    `data` is OpenNMT's config for the corpus, and `settings` its other options, in JSON. If time
    runs out first, this exits with EX_TEMPFAIL, and the same command goes on from there.
    """
    folder, shares = trained.parent, Shares(gpus, nodes, device)
    chosen = options.read(data, bool(backwards)) | json.loads(settings)
    if LaunchContext.given().node > 0:
        _run(folder, chosen, shares, threads, None)
        return
    parsed = options.parse(chosen)
    corpora = corpus.survey(chosen["data"], folder / "corpus.json")
    record = Record(folder, json.loads(settings), parsed, corpora)
    if result := record.result():
        console.tell(f"{folder} holds a training with this very data and these settings: using it.")
        if nodes > 1:
            _run(folder, chosen, shares, threads, None)  # The other nodes wait to be told.
    else:
        if warning := shares.warning(options.per_step(parsed), parsed.batch_type):
            console.warn(warning)
        by_name = {each.name: each for each in corpora}
        start = Start(by_name["corpus_1"], by_name["valid"], record.make_way())
        corpus.remember(corpora, folder / "corpus.json")
        write_text(folder / "onmt.yaml", options.as_yaml(chosen))
        end = _run(folder, chosen, shares, threads, start)
        assert end
        meter.did((end.step - start.step) / parsed.train_steps)
        if end.candidates is None:
            console.tell(
                f"Training stopped before the job's time limit, at step {end.step:,} of "
                f"{parsed.train_steps:,}. Its next run goes on from there."
            )
            sys.exit(os.EX_TEMPFAIL)
        if end.stopped_early:
            console.tell(
                f"Training stopped at step {end.step:,}: {parsed.early_stopping} validations in a "
                "row brought no new best. To go on, raise `early_stopping` in `train.options`."
            )
        record.finish(result := asdict(end))
    dev = chosen["data"]["valid"]
    write_json(trained, {"format": FORMAT, **result, "dev": [dev["path_src"], dev["path_tgt"]]})
