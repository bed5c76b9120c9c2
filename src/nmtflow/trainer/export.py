"""The `export` step, which makes a model folder from the best snapshot or from the average."""

import json
import shutil
from collections.abc import Callable
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from sacrebleu import BLEU

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.paths import TrainingFolder
from nmtflow.runtime.files import read_json, read_lines, write_json
from nmtflow.tokenizers import MAX_SUBWORDS, tokenizer_class
from nmtflow.trainer import checkpoints
from nmtflow.trainer.backend import DEFAULT, load_backend

# With greedy search and `MAX_SUBWORDS`, this keeps the job short for any model and any dev set.
_MOST_DEV_LINES = 1000
_MEASURE = (
    "the BLEU of a greedy search on up to 1,000 tokenized lines of dev, "
    "which differs from that in scores.json"
)

Sentences = list[list[str]]


def _sample(path: Path) -> Sentences:
    """Return evenly spaced lines as subwords, since a user's own dev set may be sorted by topic."""
    stride = -(-sum(1 for _ in read_lines(path)) // _MOST_DEV_LINES)
    return [line.split(" ") for line in islice(read_lines(path), 0, None, stride)]


def bleu(hypotheses: Sentences, references: Sentences, join: Callable[[list[str]], str]) -> float:
    """Return the BLEU of tokenized text, which is not the score that the workflow reports."""
    # "zh" parts Chinese characters, which have no spaces between them, and suits the rest too.
    metric = BLEU(tokenize="zh", force=True)
    found = metric.corpus_score(list(map(join, hypotheses)), [list(map(join, references))])
    return round(float(found.score), 2)


def _distinct_tensors(snapshot: dict[str, Any]) -> list[Any]:
    """Return each tensor once. Tied embeddings have several names, and must be averaged once."""
    values = [v for part in snapshot.values() if isinstance(part, dict) for v in part.values()]
    return list({each.data_ptr(): each for each in values if torch.is_tensor(each)}.values())


def average(paths: list[Path]) -> dict[str, Any]:
    """Return the last snapshot with the mean of all their weights, loading two at a time."""
    for path in paths:
        if not checkpoints.is_intact(path):
            raise UserError(
                f"{path} is missing or damaged.\nRun again with --forcerun train, which makes do "
                "with the other snapshots and takes no step twice."
            )
    mean: dict[str, Any] = torch.load(paths[-1], map_location="cpu")
    for count, path in enumerate(paths[:-1], 2):
        other = torch.load(path, map_location="cpu", mmap=True)
        for ours, theirs in zip(_distinct_tensors(mean), _distinct_tensors(other), strict=True):
            ours.lerp_(theirs, 1 / count)
    return mean


def export(
    trained: Path,
    tokenizer: str,
    tokenizer_files: list[Path],
    source: str,
    target: str,
    threads: int,
    manifest: Path,
    backend: str = DEFAULT,
    split_unknown: bool = False,
    choices: str = "[]",
) -> None:
    """Convert both candidates, and put the one with the higher BLEU on dev beside `manifest`.

    `choices` is JSON, and says what `auto` chose for the training.
    """
    torch.set_num_threads(threads)
    toolkit, subwords = load_backend(backend), tokenizer_class(tokenizer)
    folder, found = TrainingFolder(trained.parent), read_json(trained)
    sources, references = (_sample(Path(path)) for path in found["dev"])
    sources = [line[:MAX_SUBWORDS] for line in sources]
    archive, candidates, scores = ModelArchive.of(manifest.parent), found["candidates"], {}
    console.log(f"Comparing two candidates by {_MEASURE}")
    with TemporaryDirectory(dir=folder.root, prefix=".export-") as scratch:
        for kind in ("average", "best"):  # The first wins a tie.
            draft = Path(scratch, kind)
            paths = [checkpoints.path_in(folder.snapshots, update) for update in candidates[kind]]
            checkpoints.save(average(paths), draft / layout.WEIGHTS)
            toolkit.convert(draft / layout.WEIGHTS, draft / layout.CTRANSLATE2)
            hypotheses = toolkit.translate(draft / layout.CTRANSLATE2, sources, threads)
            scores[kind] = bleu(hypotheses, references, subwords.join)
            console.log(f"The {kind}, of steps {candidates[kind]}: {scores[kind]}")
        kind = max(scores, key=scores.__getitem__)
        console.log(f"Exporting the {kind}")
        draft = Path(scratch, kind)
        for file, name in zip(tokenizer_files, subwords.FILES, strict=True):
            shutil.copyfile(file, draft / name)
        layout.Manifest(source, target, tokenizer, split_unknown).write(draft)
        added = {
            "exported": {
                "kind": kind,
                "steps": candidates[kind],
                "dev_bleu": scores,
                "dev_bleu_is": _MEASURE,
            },
            "auto": json.loads(choices),
            "versions": {name: version(name) for name in ("torch", toolkit.package)},
            "devices": found["devices"],
        }
        write_json(draft / layout.TRAINING, read_json(folder.progress) | added)
        archive.retire_model()
        for name in (layout.TRAINING, *subwords.FILES, *layout.FILES):
            archive.put(draft / name, name)
