"""The `train` step, which runs once on each node and sets up each of that node's processes."""

import os
import sys
from collections.abc import Iterator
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
from nmtflow.train.batches import BatchSampler, DataPosition, Stream, UpdateLoader, validation
from nmtflow.train.checkpoints import TrainerState
from nmtflow.train.corpus import ParallelCorpus
from nmtflow.train.datasets import Dataset, as_data, tags_of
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

    train: list[ParallelCorpus]
    dev: list[ParallelCorpus]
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
    directions: dict[str, tuple[int, float]]
    """If there are several: the pairs of each, and its share of those that were drawn."""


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
    datasets: list[Dataset]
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

    def _streams(self, start: StartPoint) -> Iterator[Stream]:
        settings, segmenter = self.settings, None
        if settings.augment or settings.subword_dropout:
            segmenter = Segmenter(self.tokenizer, read_vocabulary(Path(self.options["src_vocab"])))
        for each, text in zip((e for e in self.datasets if e.train), start.train, strict=True):
            mixture = augmenter = None
            if each.mixture:
                mixture = Mixture.read_from(Path(each.mixture), text.source.lines, each.name)
            if segmenter:
                lexicon = Lexicon(segmenter, text) if settings.augment else None
                augmenter = Augmenter(segmenter, lexicon, settings.subword_dropout, self.marks)
            yield Stream(text, mixture, augmenter, each.tag)

    def _train(self, group: ProcessGroup, watchdog: Watchdog, start: StartPoint) -> TrainingResult:
        folder, settings, topology = self.folder, self.settings, self.topology
        threads = max(1, self.threads // topology.per_node)
        precision, described = devices.configure(group, threads, settings)
        if group.is_main:
            console.log(f"Training on {described}, with torch {torch.__version__}")
        torch.manual_seed(settings.seed)  # Every process starts from the same weights.
        added = mark_subwords(self.tokenizer, self.marks)
        streams = list(self._streams(start))
        added += [TAG] * any(each.mixture and any(each.mixture.tagged) for each in streams)
        added += dict.fromkeys(tags_of(self.datasets))
        model = self.backend.build(self.options, group.device, precision, added)
        if not topology.on_gpu:
            cpu_layers.speed_up(model.module)
        updater = Updater(model, group, precision, settings)
        state = self._resume(updater, start.update) if start.update else TrainerState()

        validated = zip((each for each in self.datasets if each.dev), start.dev, strict=True)
        devs = [Stream(text, tag=each.tag) for each, text in validated]
        dev = validation(devs, settings, model, group)
        sampler = BatchSampler(streams, settings, settings.batch_size)
        drawn = zip(self.datasets, start.train, sampler.shares, strict=False)
        shares = {e.name: (text.source.lines, share) for e, text, share in drawn if streams[1:]}
        per_epoch = max(1, round(sampler.batches_per_epoch() / settings.accum_count[-1]))
        workers = settings.num_workers
        workers = topology.loader_workers(self.threads) if workers is None else workers
        loader = UpdateLoader(sampler, model, training=True, group=group)
        batches = loader.training(state.step, DataPosition(*state.place), workers)

        progress = None
        if group.is_main:
            size = settings.effective_batch
            console.log(
                f"{updater.weight_count:,} weights, "
                f"{sum(e.source.lines for e in start.train):,} pairs. "
                f"{size:,} {settings.batch_type} a step ({size // group.world_size:,} for each "
                f"process), about {per_epoch:,} steps an epoch. {workers} loader workers."
            )
            for name, (pairs, share) in shares.items():
                console.log(f"{name}: {pairs:,} pairs, {share:.1%} of those that are drawn")
            tag = devs[0].tag.split()
            sample = DevSample(
                start.dev[0],
                lambda sources: updater.translate([tag + each for each in sources]),
                self.tokenizer.join,
            )
            progress = ProgressReporter(folder, settings, state, per_epoch, group.device, sample)
        timer = JobTimer(self.context.deadline, 4 * updater.weight_count)
        loop = TrainingLoop(settings, group, updater, state, folder, timer, watchdog, dev, progress)
        with progress or nullcontext():
            finished = loop.run(batches)
        peak = torch.cuda.max_memory_allocated() // 2**20 if topology.on_gpu else None
        chosen = checkpoints.export_candidates(folder, state, settings) if finished else None
        stopped = state.stopped_early(settings)
        return TrainingResult(state.step, stopped, chosen, described, peak, shares)


def _marks(options: dict[str, Any], tokenizer: type[Tokenizer], made_with: dict[str, Any]) -> str:
    """A fine-tuning is too short to teach tags and terms to a parent that does not know them."""
    if "parent" in options:
        has_all = {*mark_subwords(tokenizer)} <= {*read_vocabulary(Path(options["src_vocab"]))}
    else:
        has_all = not migrations.has_the_first_recipe(made_with)
    return MARKS if has_all else PLACEHOLDERS


def train(
    data: Path,
    settings: dict[str, Any],
    gpus: int,
    device: str,
    threads: int,
    trained: Path,
    nodes: int,
    datasets: list[Dataset],
    backend: str,
    data_digest: str,
    made_with: dict[str, Any],
    reuse_only: bool,
    tokenizer: str,
) -> None:
    """Train a model in the folder of `trained`, and name there the snapshots for `export`.

    `data` is the YAML file that names the vocabulary and any parent, and `settings` holds the other
    options. If time runs out first, this exits with EX_TEMPFAIL, and the same command
    goes on from there. With `reuse_only`, the job has no GPU and too little time to train.
    """
    folder, topology = TrainingFolder(trained.parent), Topology(gpus, nodes, device)
    options, toolkit = yaml.safe_load(data.read_bytes()), load_backend(backend)
    options |= (given := dict(settings)) | {"data": as_data(datasets)}
    if tags := tags_of(datasets):
        options["directions"] = given["directions"] = tags
    if mixed := [read_json(Path(each.mixture)) for each in datasets if each.mixture]:
        options["mixture"] = {"file": datasets[0].mixture, "asked": mixed[0]["asked"]}
        given["mixture"] = [mixed[0]["asked"], *(each["sha256"] for each in mixed)]
        given["mixture"] += [each["directions"] for each in mixed if "directions" in each]
    parsed = toolkit.settings(options)
    parsed = replace(parsed, bf16_on_cpus=not migrations.has_the_first_recipe(made_with))
    if folder.without_graphs.exists():
        parsed = replace(parsed, cuda_graphs=False)
    context, subwords = LaunchContext.given(), tokenizers.tokenizer_class(tokenizer)
    marks = _marks(options, subwords, made_with) if parsed.augment else ""
    node = TrainingNode(
        folder, toolkit, options, parsed, topology, threads, context, subwords, datasets, marks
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
        texts, trained_on = list(corpora.values()), sum(bool(each.train) for each in datasets)
        start = StartPoint(texts[:trained_on], texts[trained_on:], record.prepare_to_resume())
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
    write_json(trained, {"format": FORMAT, **result})
