"""The `train` step, which runs once on each node and sets up each of that node's processes."""

import os
import sys
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import yaml

from nmtflow import tokenizers
from nmtflow.config import migrations
from nmtflow.runtime import console, meter
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json, write_text
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.runtime.request import LaunchContext
from nmtflow.tokenizers import MARKS, PLACEHOLDERS, TAG, Tokenizer, mark_subwords
from nmtflow.tokenizers.vocabulary import Segmenter, read_vocabulary
from nmtflow.train import checkpoints, corpus, cpu_layers, devices, distributed, failures
from nmtflow.train.augment import Augmenter, Lexicon
from nmtflow.train.backend import Backend, load_backend
from nmtflow.train.batches import BatchSampler, DataPosition, UpdateLoader
from nmtflow.train.checkpoints import TrainerState
from nmtflow.train.corpus import ParallelCorpus
from nmtflow.train.distributed import ProcessGroup, Watchdog
from nmtflow.train.loop import JobTimer, TrainingLoop
from nmtflow.train.mixture import Mixture
from nmtflow.train.parent import parent_identity, refuse_changed_parent
from nmtflow.train.progress import DevSample, ProgressReporter
from nmtflow.train.record import FORMAT, FinishedTraining, TrainingRecord, identity
from nmtflow.train.settings import TrainingSettings
from nmtflow.train.topology import Topology
from nmtflow.train.updater import Updater


@dataclass(frozen=True)
class StartPoint:
    """The corpora, and the update to resume from. The first node sends this to the others."""

    train: ParallelCorpus
    dev: ParallelCorpus
    update: int


@dataclass(frozen=True)
class TrainingResult:
    """How a job's training ended. `record.json` and `trained.json` store these fields by name."""

    step: int
    stopped_early: bool
    candidates: dict[str, list[int]] | None
    """The snapshots that `export` chooses from, or None if time ran out."""
    devices: str
    gpu_peak_mb: int | None


@dataclass(frozen=True)
class TrainingNode:
    """One node's part in a training. Each of its processes gets a copy of this object."""

    folder: TrainingFolder
    backend: Backend
    options: dict[str, Any]
    settings: TrainingSettings
    topology: Topology
    threads: int
    context: LaunchContext
    tokenizer: type[Tokenizer]
    marks: str
    """Those of the tokenizers' `MARKS` that it teaches."""

    def run(self, start: StartPoint | None) -> TrainingResult | None:
        """Train, and return the result of this node's first process.

        `start` is None on the other nodes, and on the first too if there is nothing to do.
        """
        address, alone = self.context.address, self.topology.nodes == 1
        if not (alone or address):
            raise UserError("training on several nodes needs an allocation.\nSet `train.nodes: 1`.")
        with TemporaryDirectory() as scratch:
            # One node's processes find each other through a file, and so need no port.
            rendezvous = f"file://{scratch}/rendezvous" if alone else f"tcp://{address}"
            work = partial(self._run_process, rendezvous, start)
            try:
                return distributed.run_all(work, self.topology.per_node)
            except UserError:
                # The file may be from another node, which this one has only lost contact with.
                if not (self.settings.cuda_graphs and self.folder.without_graphs.exists()):
                    raise
        console.tell(f"{self.folder.without_graphs.read_text()} Going on without CUDA graphs.")
        console.restart()

    def _run_process(self, url: str, start: StartPoint | None, local: int) -> TrainingResult | None:
        with failures.explained(self.backend.package):
            rank = self.context.node * self.topology.per_node + local
            device = devices.select_device(self.topology, local)
            group = ProcessGroup(rank, self.topology.world_size, device)
            group.init(url)
            watchdog = Watchdog(self.topology.on_gpu and group.is_main and group.world_size > 1)
            with watchdog.during("its first exchange between GPUs"):
                start = group.all_gather_object(start if group.is_main else None)[0]
            try:
                result = self._train(group, watchdog, start) if start else None
            except failures.RecordingFailed as error:
                write_text(self.folder.without_graphs, f"With torch {torch.__version__}, {error}")
                raise
            group.destroy()
            return result

    def _resume(self, updater: Updater, update: int) -> TrainerState:
        checkpoint = torch.load(checkpoints.path_in(self.folder.checkpoints, update), "cpu")
        updater.restore(checkpoint)
        return TrainerState.from_dict(checkpoint["history"], self.settings)

    def _augmenter(self, start: StartPoint) -> Augmenter | None:
        if not (self.settings.augment or self.settings.subword_dropout):
            return None
        segmenter = Segmenter(self.tokenizer, read_vocabulary(Path(self.options["src_vocab"])))
        lexicon = Lexicon(segmenter, start.train) if self.settings.augment else None
        return Augmenter(segmenter, lexicon, self.settings.subword_dropout, self.marks)

    def _train(self, group: ProcessGroup, watchdog: Watchdog, start: StartPoint) -> TrainingResult:
        folder, settings, topology = self.folder, self.settings, self.topology
        threads = max(1, self.threads // topology.per_node)
        precision, described = devices.configure(group, threads, settings)
        if group.is_main:
            console.log(f"Training on {described}, with torch {torch.__version__}")
        torch.manual_seed(settings.seed)  # Every process starts from the same weights.
        added = mark_subwords(self.tokenizer, self.marks)
        mixture = None
        if asked := self.options.get("mixture"):
            mixture = Mixture.read_from(Path(asked["file"]), start.train.source.lines)
            added += [TAG] * any(mixture.tagged)
        model = self.backend.build(self.options, group.device, precision, added)
        if not topology.on_gpu:
            cpu_layers.speed_up(model.module)
        updater = Updater(model, group, precision, settings)
        state = self._resume(updater, start.update) if start.update else TrainerState()

        # A larger batch than training's would run out of memory at the first validation.
        dev_size = min(settings.batch_size, settings.valid_batch_size)
        sampler = BatchSampler(start.dev, replace(settings, sort_by_length=True), dev_size)
        sampler.batches_per_epoch()  # This raises an error if dev has no usable pair.
        dev = UpdateLoader(sampler, model, training=False, group=group).validation()
        augmenter = self._augmenter(start)
        sampler = BatchSampler(start.train, settings, settings.batch_size, augmenter, mixture)
        per_epoch = max(1, round(sampler.batches_per_epoch() / settings.accum_count[-1]))
        workers = settings.num_workers
        workers = topology.loader_workers(self.threads) if workers is None else workers
        loader = UpdateLoader(sampler, model, training=True, group=group)
        batches = loader.training(state.step, DataPosition(*state.place), workers)

        progress = None
        if group.is_main:
            size = settings.effective_batch
            console.log(
                f"{updater.weight_count:,} weights, {start.train.source.lines:,} pairs. "
                f"{size:,} {settings.batch_type} a step ({size // group.world_size:,} for each "
                f"process), about {per_epoch:,} steps an epoch. {workers} loader workers."
            )
            sample = DevSample(start.dev, updater.translate, self.tokenizer.join)
            progress = ProgressReporter(folder, settings, state, per_epoch, group.device, sample)
        timer = JobTimer(self.context.deadline, 4 * updater.weight_count)
        loop = TrainingLoop(settings, group, updater, state, folder, timer, watchdog, dev, progress)
        with progress or nullcontext():
            finished = loop.run(batches)
        peak = torch.cuda.max_memory_allocated() // 2**20 if topology.on_gpu else None
        chosen = checkpoints.export_candidates(folder, state, settings) if finished else None
        return TrainingResult(state.step, state.stopped_early(settings), chosen, described, peak)


def _marks(options: dict[str, Any], tokenizer: type[Tokenizer], made_with: dict[str, Any]) -> str:
    """A fine-tuning is too short to teach tags and terms to a parent that does not know them."""
    if "parent" in options:
        has_all = {*mark_subwords(tokenizer)} <= {*read_vocabulary(Path(options["src_vocab"]))}
    else:
        has_all = migrations.teaches_tags_and_terms(made_with)
    return MARKS if has_all else PLACEHOLDERS


def train(
    data: Path,
    settings: dict[str, Any],
    gpus: int,
    device: str,
    threads: int,
    trained: Path,
    nodes: int,
    backwards: bool,
    backend: str,
    data_digest: str,
    made_with: dict[str, Any],
    reuse_only: bool,
    tokenizer: str,
    mixture: list[Path],
) -> None:
    """Train a model in the folder of `trained`, and name there the snapshots for `export`.

    `data` is the YAML file that names the corpus and the vocabulary, and `settings` holds the other
    options. If time runs out first, this exits with EX_TEMPFAIL, and the same command
    goes on from there. With `reuse_only`, the job has no GPU and too little time to train.
    `mixture` has the file that the step `mix` wrote, if the corpora are mixed.
    """
    folder, topology = TrainingFolder(trained.parent), Topology(gpus, nodes, device)
    options, toolkit = yaml.safe_load(data.read_bytes()), load_backend(backend)
    for paths in options["data"].values() if backwards else ():
        paths["path_src"], paths["path_tgt"] = paths["path_tgt"], paths["path_src"]
    options |= (given := dict(settings))
    for path in mixture:
        mixed = read_json(path)
        options["mixture"] = {"file": str(path), "asked": mixed["asked"]}
        given["mixture"] = [mixed["asked"], mixed["sha256"]]
    parsed = toolkit.settings(options)
    parsed = replace(parsed, bf16_on_cpus=migrations.trains_in_bf16_on_cpus(made_with))
    if folder.without_graphs.exists():
        parsed = replace(parsed, cuda_graphs=False)
    context, subwords = LaunchContext.given(), tokenizers.tokenizer_class(tokenizer)
    marks = _marks(options, subwords, made_with) if parsed.augment else ""
    node = TrainingNode(
        folder, toolkit, options, parsed, topology, threads, context, subwords, marks
    )
    if node.context.node > 0:
        node.run(None)
        return
    corpora = corpus.index_corpora(options["data"], folder.corpus_index)
    if parent := parent_identity(options):
        given["parent"] = parent
    known_as = identity(given, parsed, corpora, options["src_vocab"])
    record = TrainingRecord(folder, parsed, known_as, made_with, data_digest)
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
