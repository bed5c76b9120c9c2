"""The `train` step, which runs once on each node."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import yaml

from nmtflow import tokenizers
from nmtflow.runtime import console, meter
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json, write_text
from nmtflow.runtime.launch_context import LaunchContext
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train import corpus
from nmtflow.train.backend import DEFAULT, load_backend
from nmtflow.train.node import StartPoint, TrainingNode
from nmtflow.train.parent import parent_identity, refuse_changed_parent
from nmtflow.train.record import FORMAT, TrainingRecord, identity
from nmtflow.train.retention import FinishedTraining
from nmtflow.train.topology import Topology


def train(
    data: Path,
    settings: str,
    gpus: int,
    device: str,
    threads: int,
    trained: Path,
    nodes: int = 1,
    backwards: int = 0,
    backend: str = DEFAULT,
    data_digest: str = "",
    reuse_only: bool = False,
    tokenizer: str = tokenizers.DEFAULT,
    mixture: list[Path] = [],  # noqa: B006 (never changed)
) -> None:
    """Train a model in the folder of `trained`, and name there the snapshots for `export`.

    `data` is the YAML file that names the corpus and the vocabulary, and `settings` holds the other
    options, in JSON. If time runs out first, this exits with EX_TEMPFAIL, and the same command
    goes on from there. With `reuse_only`, the job has no GPU and too little time to train.
    `mixture` has the file that the step `mix` wrote, if the corpora are mixed.
    """
    folder, topology = TrainingFolder(trained.parent), Topology(gpus, nodes, device)
    options, toolkit = yaml.safe_load(data.read_bytes()), load_backend(backend)
    for paths in options["data"].values() if backwards else ():
        paths["path_src"], paths["path_tgt"] = paths["path_tgt"], paths["path_src"]
    options |= (given := json.loads(settings))
    for path in mixture:
        mixed = read_json(path)
        options["mixture"] = {"file": str(path), "asked": mixed["asked"]}
        given["mixture"] = [mixed["asked"], mixed["sha256"]]
    parsed = toolkit.settings(options)
    context, subwords = LaunchContext.given(), tokenizers.tokenizer_class(tokenizer)
    node = TrainingNode(folder, toolkit, options, parsed, topology, threads, context, subwords)
    if node.context.node > 0:
        node.run(None)
        return
    corpora = corpus.index_corpora(options["data"], folder.corpus_index)
    if parent := parent_identity(options):
        given["parent"] = parent
    known_as = identity(given, parsed, corpora, options["src_vocab"])
    record = TrainingRecord(folder, parsed, known_as, data_digest)
    if result := record.result():
        console.tell(
            f"{folder.root} holds a training with this very data and these settings: using it."
        )
        if nodes > 1:
            node.run(None)  # The other nodes wait to be told.
    elif reuse_only:
        record.withdraw_result()
        raise UserError(
            f"this job was only to reuse the training in {folder.root}, which has changed since.\n"
            "Run again. That asks for what a training needs."
        )
    else:
        refuse_changed_parent(options)
        if warning := topology.warning(parsed.effective_batch, parsed.batch_type):
            console.warn(warning)
        start = StartPoint(corpora["corpus_1"], corpora["valid"], record.prepare_to_resume())
        corpus.save_index(corpora, folder.corpus_index)
        # Stock `onmt_train` accepts this file too, so that users can compare the two.
        write_text(folder.options, yaml.safe_dump(options, allow_unicode=True))
        end = node.run(start)
        assert end
        meter.did((end.step - start.update) / parsed.train_steps)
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
        result = asdict(end)
    record.finish(result)
    if finished := FinishedTraining.of(folder):
        for path in finished.spare_files():
            path.unlink(missing_ok=True)
    dev = corpora["valid"]
    write_json(trained, {"format": FORMAT, **result, "dev": [dev.source.path, dev.target.path]})
