"""Makes a model folder from a training: from its best weights, their average, or its newest."""

import json
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import torch
import yaml
from sacrebleu import BLEU

from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.model.layout import Direction, Template
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines, write_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.tokenizers import MAX_SUBWORDS, files_of, tokenizer_class
from nmtflow.train import checkpoints, progress
from nmtflow.train.backend import Backend, Pairs, Sentences, load_backend
from nmtflow.train.datasets import Dataset
from nmtflow.train.parent import refuse_changed_parent

# With greedy search and `MAX_SUBWORDS`, this keeps the job short for any model and any dev set.
_MOST_DEV_LINES, _LEAST_OF_A_DIRECTION = 1000, 50
_BATCH_SUBWORDS = 1024
_MEASURE = (
    "the BLEU of a greedy search on up to 1,000 tokenized lines of dev, "
    "which differs from that in scores.json"
)

Join = Callable[[list[str]], str]


def _sample(path: Path, most: int) -> Sentences:
    """Return evenly spaced lines as subwords, since a user's own dev set may be sorted by topic."""
    stride = -(-sum(1 for _ in read_lines(path)) // most) or 1
    return [line.split(" ") for line in islice(read_lines(path), 0, None, stride)]


def dev_sample(paths: Iterable[str], most: int = _MOST_DEV_LINES) -> Pairs:
    """Return the pairs on which a converted model is tried, from the two files of dev."""
    sides = zip(*(_sample(Path(path), most) for path in paths), strict=True)
    return [(source[:MAX_SUBWORDS], target) for source, target in sides]


def bleu(hypotheses: Sentences, references: Sentences, join: Join) -> float:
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


def save_mean(training: Path, updates: list[int], backend: str) -> None:
    """Write the mean of these snapshots, for `nmtflow clean` to keep in their place."""
    torch.set_num_threads(1)
    load_backend(backend)  # It lets torch load the toolkit's own classes.
    folder = TrainingFolder(training)
    mean = average(checkpoints.files_to_average(folder, updates))
    checkpoints.save(mean, checkpoints.mean_of(folder, updates))


def _template(options: dict[str, Any], dataset: Dataset) -> Template:
    """Return the tokens that a pretrained model has for a direction, or else our own tag."""
    about = options.get("parent", {}).get("about", {})
    stored = about.get("templates", {}).get(dataset.tag) or about.get("template")
    return Template(**stored) if stored else Template(dataset.tag.split())


def _samples(datasets: list[Dataset]) -> list[tuple[Dataset, Pairs]]:
    validated = [each for each in datasets if each.dev]
    most = max(_LEAST_OF_A_DIRECTION, _MOST_DEV_LINES // len(validated))
    return [(each, dev_sample(each.dev, most)) for each in validated]


def _tagged(samples: list[tuple[Dataset, Pairs]]) -> Pairs:
    """Return the pairs of all directions as the trainer has them."""
    return [(each.tag.split() + s, t) for each, pairs in samples for s, t in pairs]


def _complete(
    draft: Path,
    options: dict[str, Any],
    datasets: list[Dataset],
    tokenizer: str,
    tokenizer_files: list[Path],
    split_unknown: bool,
) -> None:
    """Give converted weights the other files that translating needs."""
    own = [Direction(e.source, e.target, _template(options, e), not e.train) for e in datasets]
    for file, name in zip(tokenizer_files, files_of(tokenizer, [e[:2] for e in own]), strict=True):
        shutil.copyfile(file, draft / name)
    source, target, template, _ = own[0]
    several = tuple(own) if own[1:] else ()
    layout.Manifest(source, target, tokenizer, split_unknown, template, several).write(draft)


def _translated(translator: Any, sources: Sentences, template: Template) -> Sentences:
    """Return a converted model's greedy translation of each source."""
    results = translator.translate_batch(
        list(map(template.source, sources)),
        target_prefix=[template.forced] * len(sources) if template.forced else None,
        beam_size=1,
        batch_type="tokens",
        max_batch_size=_BATCH_SUBWORDS,
        max_decoding_length=2 * max(map(len, sources)) + 10,
        disable_unk=True,
    )
    return [result.hypotheses[0][len(template.forced) :] for result in results]


@dataclass(frozen=True)
class _Exporter:
    """Converts weights to drafts of a model folder, in the folder `scratch`."""

    toolkit: Backend
    options: dict[str, Any]
    scratch: Path
    samples: list[tuple[Dataset, Pairs]]

    def _bleu(self, draft: Path, join: Join, threads: int) -> float:
        """Return the mean over the directions."""
        translator = ctranslate2.Translator(
            str(draft / layout.CTRANSLATE2),
            compute_type="int8",
            inter_threads=threads,
            intra_threads=1,
        )
        scores = []
        for dataset, pairs in self.samples:
            sources, references = (list(side) for side in zip(*pairs, strict=True))
            hypotheses = _translated(translator, sources, _template(self.options, dataset))
            scores.append(bleu(hypotheses, references, join))
        return round(fmean(scores), 2)

    def as_it_is(self) -> tuple[Path, dict[str, Any]]:
        """Return a draft that holds the parent, and what `training.json` says of it."""
        refuse_changed_parent(self.options)
        found = self.toolkit.convert(
            None, self.options, _tagged(self.samples), self.scratch / "parent"
        )
        return self.scratch / "parent", {"format": progress.FORMAT, "step": 0} | found

    def best(self, trained: Path, join: Join, threads: int) -> tuple[Path, dict[str, Any]]:
        """Return the draft of the candidate with the higher BLEU, and its `training.json`."""
        folder, result = TrainingFolder(trained.parent), read_json(trained)
        dev, candidates, scores, found = _tagged(self.samples), result["candidates"], {}, {}
        # A language model would take a CPU hours to translate dev twice. Its loss decides.
        is_prompted = _template(self.options, self.samples[0][0]).prompt
        kinds = ["best"] if is_prompted else ["average", "best"]
        for kind in kinds:
            draft = self.scratch / kind
            paths = checkpoints.files_to_average(folder, candidates[kind])
            found[kind] = self.toolkit.convert(average(paths), self.options, dev, draft)
            if len(kinds) > 1:
                scores[kind] = self._bleu(draft, join, threads)
                console.log(f"The {kind}, of steps {candidates[kind]}: {scores[kind]}, {_MEASURE}")
        kind = max(scores, key=scores.__getitem__, default="best")  # The first wins a tie.
        console.log(f"Exporting the {kind}")
        chosen = {"kind": kind, "steps": candidates[kind], "dev_bleu": scores}
        added = {"exported": chosen | {"dev_bleu_is": _MEASURE}, "devices": result["devices"]}
        added |= {"directions": shares} if (shares := result.get("directions")) else {}
        return self.scratch / kind, read_json(folder.progress) | added | found[kind]


def export(
    trained: list[Path],
    tokenizer: str,
    tokenizer_files: list[Path],
    datasets: list[Dataset],
    threads: int,
    manifest: Path,
    backend: str,
    split_unknown: bool,
    choices: str,
    data: list[Path],
) -> None:
    """Put the better of a training's two candidates beside `manifest`.

    `data` has the YAML file that names the parent, if there is one. With nothing in `trained`, that
    parent is taken as it is. `choices` is JSON, and says what was chosen for the training.
    """
    torch.set_num_threads(threads)
    toolkit, subwords = load_backend(backend), tokenizer_class(tokenizer)
    archive, options = ModelArchive.of(manifest.parent), {}
    for path in data:
        options = yaml.safe_load(path.read_bytes())
    archive.training.root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=archive.training.root, prefix=".export-") as scratch:
        exporter = _Exporter(toolkit, options, Path(scratch), _samples(datasets))
        if trained:
            draft, record = exporter.best(trained[0], subwords.join, threads)
        else:
            draft, record = exporter.as_it_is()
        _complete(draft, options, datasets, tokenizer, tokenizer_files, split_unknown)
        record |= {"parent": options["parent"]["about"]} if data else {}
        record["auto"] = json.loads(choices)
        record["versions"] = {name: version(name) for name in ("torch", toolkit.package)}
        write_json(draft / layout.TRAINING, record)
        archive.retire_model()
        names = [str(file.relative_to(draft)) for file in draft.rglob("*") if file.is_file()]
        for name in sorted(names, key=layout.MANIFEST.__eq__):
            archive.put(draft / name, name)


def export_latest(
    training: Path,
    weights: Path,
    tokenizer: str,
    tokenizer_files: list[Path],
    datasets: list[Dataset],
    backend: str,
    split_unknown: bool,
    model: Path,
) -> None:
    """Make the model folder `model` of a checkpoint or a snapshot. The training is only read."""
    torch.set_num_threads(1)
    toolkit = load_backend(backend)
    options = yaml.safe_load(TrainingFolder(training).options.read_bytes())
    if not checkpoints.is_intact(weights):
        raise UserError(f"{weights} is damaged.\nTry again when the training has saved once more.")
    # Mapped, the optimizer's two thirds of a checkpoint never take up memory.
    snapshot = torch.load(weights, map_location="cpu", mmap=True) | {"optim": None}
    toolkit.convert(snapshot, options, _tagged(_samples(datasets)), model)
    (model / layout.WEIGHTS).unlink(missing_ok=True)
    for name in (layout.HUGGINGFACE, layout.ADAPTER):
        shutil.rmtree(model / name, ignore_errors=True)
    _complete(model, options, datasets, tokenizer, tokenizer_files, split_unknown)
