"""Adapts OpenNMT-py's model, loss, optimizer and transforms to the trainer's `Model`."""

from argparse import Namespace
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from onmt.constants import CorpusTask, DefaultTokens
from onmt.inputters.inputter import vocabs_to_dict
from onmt.inputters.text_utils import numericalize, process, tensorify
from onmt.model_builder import build_model
from onmt.train_single import prepare_transforms_vocabs
from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms
from onmt.utils.loss import LossCompute
from onmt.utils.optimizers import Optimizer
from onmt.utils.parse import ArgumentParser
from torch.nn.utils.rnn import pad_sequence

from nmtflow.trainer import r_drop
from nmtflow.trainer.backend import Arrays, Collator, Model
from nmtflow.trainer.parent import rows_for
from nmtflow.trainer.settings import schedule_index

Snapshot = dict[str, Any]


def _collate(
    vocabs: dict[str, Any], transforms: Any, training: bool, pairs: list[tuple[bytes, bytes]]
) -> Arrays | None:
    """Put pairs of lines through OpenNMT's transforms, and return their padded token ids."""
    name, examples = "corpus_1" if training else "valid", []
    for number, pair in enumerate(pairs):
        source, target = (line.decode().split(" ") for line in pair)
        example = {"src": source, "tgt": target, "cid": name, "cid_line_number": number}
        example |= {"src_original": source.copy(), "tgt_original": target.copy()}
        examples.append((example, transforms, name))
    if not (kept := process(CorpusTask.TRAIN if training else CorpusTask.VALID, examples)):
        return None
    tensors = tensorify(vocabs, [(numericalize(vocabs, example), 0) for example in kept], "cpu")
    return {key: tensors[key].numpy() for key in ("src", "srclen", "tgt")}


def _with_vocabulary(snapshot: Snapshot, vocabulary: list[str]) -> Snapshot:
    """Return a parent's weights with the rows of its subwords in the order of the child's."""
    known = {subword: number for number, subword in enumerate(snapshot["vocab"]["src"])}
    return {
        part: {
            name: rows_for(vocabulary, known, w) if part == "generator" or "emb_luts" in name else w
            for name, w in snapshot[part].items()
        }
        for part in ("model", "generator")
    }


class OpenNmtModel(Model):
    """An OpenNMT-py model, whose snapshots and checkpoints stock OpenNMT-py can read."""

    def __init__(
        self, options: Namespace, device: Any, scaler: Any, r_drop: float, parent: Snapshot | None
    ) -> None:
        self._r_drop = r_drop
        ArgumentParser.validate_prepare_opts(options)
        vocabs = prepare_transforms_vocabs(options, get_transforms_cls(options._all_transform))
        self._options, self._vocabs, self._device = options, vocabs, device
        # `options` name no GPU, so all of this is built on the CPU, and alike in every process.
        self.module = build_model(options, options, vocabs, None, -1)
        if parent:
            self.restore(_with_vocabulary(parent, vocabs["src"].ids_to_tokens))
        self._loss = LossCompute.from_opts(options, self.module, vocabs["tgt"])
        # Without this, dev's perplexity would be that of the smoothed loss.
        unsmoothed = Namespace(**vars(options) | {"label_smoothing": 0.0})
        self._dev_loss = LossCompute.from_opts(unsmoothed, self.module, vocabs["tgt"])
        self.module.to(device)
        self.optimizer = Optimizer.from_opt(self.module, options)
        if scaler.is_enabled():
            self.optimizer._fp16, self.optimizer._scaler = "amp", scaler

    def collator(self, training: bool) -> Collator:
        names = self._options.transforms
        made = make_transforms(self._options, get_transforms_cls(names), self._vocabs)
        transforms = TransformPipe.build_from([made[name] for name in names])
        return partial(_collate, self._vocabs, transforms, training)

    def loss(self, batch: Arrays, update: int | None) -> tuple[Any, list[float]]:
        options = self._options
        if update and len(options.dropout_steps) > 1:
            stage = schedule_index(options.dropout_steps, update)
            self.module.update_dropout(options.dropout[stage], options.attention_dropout[stage])
        # The encoder's mask is as wide as the longest source, so any further padding must go.
        batch = batch | {"src": batch["src"][:, : batch["srclen"].max()]}
        tensors = {key: torch.from_numpy(rows).to(self._device) for key, rows in batch.items()}
        if update and self._r_drop:
            return self._twice(tensors)
        output, attention = self.module(tensors["src"], tensors["tgt"], tensors["srclen"])
        loss, found = (self._loss if update else self._dev_loss)(tensors, output, attention)
        return loss, [found.loss, found.n_words, found.n_correct]

    def _twice(self, tensors: dict[str, Any]) -> tuple[Any, list[float]]:
        twice = {key: torch.cat([rows, rows]) for key, rows in tensors.items()}
        output, _ = self.module(twice["src"], twice["tgt"], twice["srclen"])
        target = twice["tgt"][:, 1:, 0]
        real = target != self._vocabs["tgt"][DefaultTokens.PAD]
        logits, smoothing = self.module.generator(output[real]), self._options.label_smoothing
        return r_drop.loss(logits, target[real], smoothing, self._r_drop)

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        vocab, decoder = self._vocabs["tgt"], self.module.decoder
        rows = [torch.tensor(self._vocabs["src"](source)) for source in sources]
        padded = pad_sequence(rows, batch_first=True, padding_value=vocab[DefaultTokens.PAD])
        source = padded[:, :, None].to(self._device)
        lengths = torch.tensor(list(map(len, rows)), device=self._device)
        encoded, final, lengths = self.module.encoder(source, lengths)
        decoder.init_state(source, encoded, final)
        last = torch.full_like(lengths, vocab[self._vocabs["decoder_start_token"]])
        ended, chosen = torch.zeros_like(lengths, dtype=torch.bool), []
        for step in range(3 * source.size(1) // 2 + 5):
            output, _ = decoder(last[:, None, None], encoded, step=step, src_len=lengths)
            chosen.append(last := self.module.generator(output[:, 0]).argmax(-1))
            if (ended := ended | (last == vocab[DefaultTokens.EOS])).all():
                break
        written = (map(vocab.lookup_index, ids) for ids in torch.stack(chosen, 1).tolist())
        return [list(takewhile(DefaultTokens.EOS.__ne__, subwords)) for subwords in written]

    def snapshot(self) -> Snapshot:
        weights = self.module.state_dict()
        return {
            "model": {name: w for name, w in weights.items() if not name.startswith("generator.")},
            "generator": dict(self.module.generator.state_dict()),
            "vocab": vocabs_to_dict(self._vocabs),
            "opt": self._options,
            "optim": None,
        }

    def restore(self, snapshot: Snapshot) -> None:
        generator = {f"generator.{name}": w for name, w in snapshot["generator"].items()}
        # OpenNMT's own method replaces tensors, which the optimizer and the trainer hold on to.
        torch.nn.Module.load_state_dict(self.module, snapshot["model"] | generator)
