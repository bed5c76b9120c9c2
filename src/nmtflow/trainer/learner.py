"""OpenNMT's model, loss and optimizer, taken through one step at a time."""

import math
from argparse import Namespace
from collections import deque
from typing import Any

import torch
from onmt.inputters.inputter import vocabs_to_dict
from onmt.model_builder import build_model
from onmt.utils.loss import LossCompute
from onmt.utils.optimizers import Optimizer

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.trainer.failures import NOT_FINITE, OUT_OF_MEMORY, is_out_of_memory
from nmtflow.trainer.loader import Arrays, Step, seed_for
from nmtflow.trainer.order import scheduled
from nmtflow.trainer.team import Team

_HALF = {"fp16": torch.float16, "bf16": torch.bfloat16}
# The scale starts at 65,536 and halves at each step that overflows.
_SMALLEST_SCALE = 2**-10
_MOST_RETRIES_IN_100_STEPS = 10


def _halves(piece: Arrays) -> list[Arrays]:
    parts = [{key: rows[first::2] for key, rows in piece.items()} for first in (0, 1)]
    # The encoder's mask is as wide as the longest source.
    return [p | {"src": p["src"][:, : p["srclen"].max()]} for p in parts if len(p["src"])]


class Learner:
    def __init__(
        self, options: Namespace, vocabs: dict[str, Any], team: Team, precision: str
    ) -> None:
        self._options, self._vocabs, self._team = options, vocabs, team
        self._half = _HALF.get(precision)
        torch.manual_seed(options.seed)
        # `options` name no GPU, so all of this is built on the CPU, and alike in every process.
        self._model = build_model(options, options, vocabs, None, -1)
        self._loss = LossCompute.from_opts(options, self._model, vocabs["tgt"])
        # Without this, dev's perplexity would be that of the smoothed loss.
        unsmoothed = Namespace(**vars(options) | {"label_smoothing": 0.0})
        self._dev_loss = LossCompute.from_opts(unsmoothed, self._model, vocabs["tgt"])
        self._model.to(team.device)
        self.optimizer = Optimizer.from_opt(self._model, options)
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=precision == "fp16")
        if precision == "fp16":
            self.optimizer._fp16, self.optimizer._scaler = "amp", self._scaler
        # One buffer, so that one call adds up the gradients, even if a process had no batch.
        trained = [weights for weights in self._model.parameters() if weights.requires_grad]
        sizes = [weights.numel() for weights in trained]
        self._gradients = torch.zeros(sum(sizes), device=team.device)
        for weights, gradient in zip(trained, self._gradients.split(sizes), strict=True):
            weights.grad = gradient.view_as(weights)
        self.weight_count = sum(sizes)
        self._retries: deque[bool] = deque(maxlen=100)

    def _pass(self, pieces: list[Arrays], divisor: int | None) -> list[float]:
        """The loss, tokens and correct tokens; with a `divisor`, the gradients too."""
        device, sums = self._team.device, [0.0, 0.0, 0.0]
        for piece in pieces:
            batch = {key: torch.from_numpy(rows).to(device) for key, rows in piece.items()}
            with torch.autocast(device.type, self._half, enabled=self._half is not None):
                output, attention = self._model(batch["src"], batch["tgt"], batch["srclen"])
                loss, found = (self._loss if divisor else self._dev_loss)(batch, output, attention)
            if divisor:
                self.optimizer.backward(loss / divisor)
            figures = (found.loss, found.n_words, found.n_correct)
            sums = [total + figure for total, figure in zip(sums, figures, strict=True)]
        return sums

    def _gradients_of(self, pieces: list[Arrays], divisor: int) -> list[float] | None:
        self._gradients.zero_()
        try:
            return self._pass(pieces, divisor)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        return None

    def train(self, number: int, step: Step) -> list[float]:
        options, team = self._options, self._team
        # Seeding each step leaves no random state to save, for any number of processes.
        seed = seed_for(options.seed, number, team.rank)
        torch.default_generator.manual_seed(seed)
        if team.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        if len(options.dropout_steps) > 1:
            stage = scheduled(options.dropout_steps, number)
            self._model.update_dropout(options.dropout[stage], options.attention_dropout[stage])
        sums = self._gradients_of(step.pieces, step.divisor)
        self._retries.append(sums is None)
        if sums is None and sum(self._retries) < _MOST_RETRIES_IN_100_STEPS:
            console.log(f"Step {number} ran out of GPU memory; taking its batches in halves")
            torch.cuda.empty_cache()
            sums = self._gradients_of([h for p in step.pieces for h in _halves(p)], step.divisor)
        if sums is None:
            raise UserError(f"training failed at step {number}: {OUT_OF_MEMORY}")
        if self._scaler.is_enabled():
            self._scaler.scale(self._gradients[:1])  # It only sets itself up at its first use.
        elif not math.isfinite(sums[0]):
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        team.add_up(self._gradients)
        self.optimizer.step()
        if self._scaler.get_scale() < _SMALLEST_SCALE:
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        if team.device.type == "cuda":
            torch.cuda.synchronize()  # So that a wait for data is one in which the GPU is idle.
        return sums

    def validate(self, step: Step) -> list[float]:
        self._model.eval()
        with torch.no_grad():
            sums = self._pass(step.pieces, None)
        self._model.train()
        return sums

    def snapshot(self) -> dict[str, Any]:
        if not all(weights.isfinite().all() for weights in self._model.parameters()):
            step = self.optimizer.training_step - 1
            raise UserError(f"training failed at step {step}: {NOT_FINITE}")
        weights = self._model.state_dict()
        return {
            "model": {name: w for name, w in weights.items() if not name.startswith("generator.")},
            "generator": dict(self._model.generator.state_dict()),
            "vocab": vocabs_to_dict(self._vocabs),
            "opt": self._options,
            "optim": None,
        }

    def checkpoint(self) -> dict[str, Any]:
        saved = {"optim": self.optimizer.state_dict(), "scaler": self._scaler.state_dict()}
        return self.snapshot() | saved

    def restore(self, checkpoint: dict[str, Any]) -> None:
        generator = {f"generator.{name}": w for name, w in checkpoint["generator"].items()}
        # OpenNMT's own method replaces tensors, which the optimizer and the buffer hold on to.
        torch.nn.Module.load_state_dict(self._model, checkpoint["model"] | generator)
        self.optimizer.load_state_dict(checkpoint["optim"])
        if checkpoint["scaler"]:  # The last job's GPU may have had another precision.
            self._scaler.load_state_dict(checkpoint["scaler"])
