"""Adapts OpenNMT-py's model, loss, optimizer and transforms to the trainer's `Model`."""

import math
from argparse import Namespace
from itertools import takewhile
from typing import Any

import torch
from onmt.constants import DefaultTokens
from onmt.inputters.inputter import vocabs_to_dict
from onmt.model_builder import build_model
from onmt.modules.position_ffn import PositionwiseFeedForward
from onmt.train_single import prepare_transforms_vocabs
from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms
from onmt.utils.loss import LossCompute
from onmt.utils.optimizers import Optimizer
from onmt.utils.parse import ArgumentParser
from torch.nn.utils.rnn import pad_sequence

from nmtflow.config.trainer_options import MUON
from nmtflow.model.architecture import Architecture
from nmtflow.train import optimizer
from nmtflow.train.backend import Arrays, Model, PassLimit, Precision, Tensors
from nmtflow.train.backends.opennmt import forward
from nmtflow.train.backends.opennmt.batches import ON_CPUS, ON_GPUS, Collator
from nmtflow.train.loss import Objective
from nmtflow.train.parent import rows_for
from nmtflow.train.settings import TrainingSettings, schedule_index

Snapshot = dict[str, Any]


def _with_fused(state: dict[str, Any], fused: bool | None) -> dict[str, Any]:
    groups = [group | {"fused": fused} for group in state["optimizer"]["param_groups"]]
    return state | {"optimizer": state["optimizer"] | {"param_groups": groups}}


class _FusedAdam(Optimizer):  # type: ignore[misc]
    """Its checkpoints do not say that it is fused, so they are those of stock OpenNMT-py."""

    def state_dict(self) -> dict[str, Any]:
        return _with_fused(super().state_dict(), None)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(_with_fused(state, True))


def _optimizer_for(module: Any, options: Namespace, scaler: Any) -> Any:
    """Return OpenNMT-py's optimizer, with Adam's update of all weights fused into one kernel."""
    is_adam = options.optim == "adam"
    optimizer = (_FusedAdam if is_adam else Optimizer).from_opt(module, options)
    if is_adam:
        plain = optimizer._optimizer
        settings = plain.defaults | {"fused": True}
        optimizer._optimizer = torch.optim.Adam(plain.param_groups[0]["params"], **settings)
    if scaler.is_enabled():
        optimizer._fp16, optimizer._scaler = "amp", scaler
    return optimizer


def _muon_for(module: Any, options: Namespace, own: TrainingSettings, precision: Precision) -> Any:
    """Return our optimizer, with a rate that rises, holds, and falls as the root of the step."""

    def rate_at(update: int) -> float:
        rising, falling = update / max(1, options.warmup_steps), options.start_decay_steps / update
        return float(options.learning_rate * min(rising, 1, math.sqrt(falling)))

    betas = options.adam_beta1, options.adam_beta2
    given = optimizer.Hyperparameters(rate_at, betas, own.weight_decay, options.max_grad_norm)
    layers = [*module.encoder.modules(), *module.decoder.modules()]
    matrices = [each.weight for each in layers if isinstance(each, torch.nn.Linear)]
    return optimizer.Optimizer(module, given, precision, matrices)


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
        self,
        options: Namespace,
        own: TrainingSettings,
        device: Any,
        precision: Precision,
        parent: Snapshot | None,
    ) -> None:
        ArgumentParser.validate_prepare_opts(options)
        vocabs = prepare_transforms_vocabs(options, get_transforms_cls(options._all_transform))
        self._options, self._own, self._vocabs, self._device = options, own, vocabs, device
        # `options` name no GPU, so all of this is built on the CPU, and alike in every process.
        self.module = build_model(options, options, vocabs, None, -1)
        if parent:
            self.restore(_with_vocabulary(parent, vocabs["src"].ids_to_tokens))
        self._set_activation_dropout()
        self._is_fused, size = forward.can_compute(options), len(vocabs["tgt"])
        self._objective = Objective(size, options.label_smoothing, own.r_drop)
        # Dev's perplexity is that of the loss without smoothing.
        self._stock_losses = [
            LossCompute.from_opts(Namespace(**vars(options) | change), self.module, vocabs["tgt"])
            for change in ({"label_smoothing": 0.0}, {})
        ]
        self.module.to(device)
        if own.optim == MUON:
            self.optimizer = _muon_for(self.module, options, own, precision)
        else:
            self.optimizer = _optimizer_for(self.module, options, precision.scaler)
        self.pass_limit = PassLimit(packs=self._is_fused)
        if device.type == "cuda" and self._is_fused:
            self.pass_limit = self._limit_on_gpu()

    def _limit_on_gpu(self) -> PassLimit:
        options, objective = self._options, self._objective
        sizes = vars(options) | {"hidden_size": options.enc_hid_size}
        shape = Architecture.from_options(sizes, objective.vocabulary)
        gigabytes = torch.cuda.get_device_properties(self._device).total_memory / 2**30
        tokens = shape.tokens_in_a_pass(gigabytes, checkpointing=False) / objective.repeats
        # A CUDA graph could follow neither a schedule of dropout nor a layer that is run again.
        is_scheduled = len(options.dropout_steps) > 1 or self._own.start_dropout_steps
        return PassLimit(tokens, packs=True, is_fixed=not (is_scheduled or options.use_ckpting))

    def _set_activation_dropout(self) -> None:
        for layer in self.module.modules() if self._own.activation_dropout is not None else ():
            if isinstance(layer, PositionwiseFeedForward):
                layer.dropout_1.p = self._own.activation_dropout
                layer.dropout_p = max(layer.dropout_p, layer.dropout_1.p)  # 0 would skip both.

    def collator(self, training: bool) -> Collator:
        names = self._options.transforms
        made = make_transforms(self._options, get_transforms_cls(names), self._vocabs)
        transforms = TransformPipe.build_from([made[name] for name in names]) if names else None
        grid = ON_GPUS if self._device.type == "cuda" else ON_CPUS
        return Collator(self._vocabs, transforms, training, grid if self.pass_limit.packs else None)

    def inputs(self, batch: Arrays) -> Arrays:
        return batch

    def loss(self, inputs: Tensors, update: int | None) -> tuple[Any, Any]:
        options = self._options
        objective = self._objective if update else Objective(self._objective.vocabulary)
        if update and len(options.dropout_steps) > 1:
            stage = schedule_index(options.dropout_steps, update)
            self.module.update_dropout(options.dropout[stage], options.attention_dropout[stage])
            self._set_activation_dropout()
        if update and self._own.start_dropout_steps:
            self.module.train(update > self._own.start_dropout_steps)
        if not self._is_fused:
            return self.stock_loss(inputs, update)
        if objective.r_drop:
            inputs = {name: torch.cat([rows, rows]) for name, rows in inputs.items()}
        labels = inputs["labels"].flatten()
        counted = labels != self._vocabs["tgt"][DefaultTokens.PAD]
        return objective(forward.logits(self.module, inputs), labels, counted)

    def stock_loss(self, inputs: Tensors, update: int | None) -> tuple[Any, Any]:
        """Return what `loss` does, by OpenNMT-py's own code. Each row must hold one pair."""
        lengths = inputs["source_pairs"].sum(1)
        # The encoder's mask is as wide as the longest source, so any further padding must go.
        source = inputs["source"][:, : lengths.max(), None]
        target = torch.cat([inputs["target"][:, :1], inputs["labels"]], 1)[:, :, None]
        output, attention = self.module(source, target, lengths)
        batch = {"src": source, "srclen": lengths, "tgt": target}
        loss, found = self._stock_losses[bool(update)](batch, output, attention)
        return loss, loss.new_tensor([found.loss, found.n_words, found.n_correct])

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
