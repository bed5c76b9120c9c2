"""Takes a backend's model through one update at a time.

All that the backends share is here: seeding, mixed precision, CUDA graphs, the retry after a GPU
runs out of memory, the all-reduce of the gradients, and the checks that the numbers are finite.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.train.backend import Arrays, Model, Precision, Tensors
from nmtflow.train.batches import UpdateBatch, seed_for
from nmtflow.train.distributed import Gradients, ProcessGroup
from nmtflow.train.failures import NOT_FINITE, OUT_OF_MEMORY, RecordingFailed, is_out_of_memory
from nmtflow.train.settings import TrainingSettings

_MOST_GRAPHS = 128

# The scale starts at 65,536 and halves at each update that overflows.
_SMALLEST_SCALE = 2**-10
_MOST_RETRIES_IN_100_UPDATES = 10
# A larger pass keeps the GPU busy by itself, and can overlap with the all-reduce.
_MOST_TOKENS_IN_A_GRAPH = 12_000


class _Graph(NamedTuple):
    recorded: Any
    inputs: Tensors
    output: Any


class CudaGraphs:
    """Calls a function of tensors, through a graph for each of their shapes that recurs.

    A graph launches all its kernels with one call. A modern GPU computes a few thousand tokens in
    less time than Python needs to launch them one by one.
    """

    def __init__(self, function: Callable[[Tensors], Any]) -> None:
        self._function = function
        self._seen: set[object] = set()
        self._graphs: dict[object, _Graph] = {}

    def _record(self, inputs: Tensors) -> _Graph:
        recorded = torch.cuda.CUDAGraph()
        # They can share their memory, since one runs at a time and its output is copied at once.
        pool = next((each.recorded.pool() for each in self._graphs.values()), None)
        try:
            # In the default mode, a call by NCCL's own thread would spoil the recording.
            with torch.cuda.graph(recorded, pool, capture_error_mode="thread_local"):
                output = self._function(inputs)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise RecordingFailed(f"a CUDA graph could not be recorded: {cause}.") from None
        return _Graph(recorded, inputs, output)

    def __call__(self, inputs: Tensors) -> Any:
        shapes = tuple(each.shape for each in inputs.values())
        if shapes not in self._graphs:
            # The first call also sets up the libraries, which cannot be done during a recording.
            if shapes not in self._seen or len(self._graphs) >= _MOST_GRAPHS:
                self._seen.add(shapes)
                return self._function(inputs)
            self._graphs[shapes] = self._record(inputs)
        graph = self._graphs[shapes]
        for name, tensor in inputs.items():
            graph.inputs[name].copy_(tensor)
        graph.recorded.replay()
        return graph.output.clone()


def _split(batches: list[Arrays], parts: int) -> list[Arrays]:
    """Return each batch with its rows dealt out into so many, without the empty ones."""
    dealt = [{k: rows[n::parts] for k, rows in b.items()} for b in batches for n in range(parts)]
    return [each for each in dealt if all(map(len, each.values()))]


class Updater:
    """Trains and validates one process's copy of the model."""

    def __init__(
        self, model: Model, group: ProcessGroup, precision: Precision, settings: TrainingSettings
    ) -> None:
        self.model, self._group, self._seed = model, group, settings.seed
        self._dtype, self._scaler = precision
        self._gradients = Gradients(model.module, group)
        self.weight_count = self._gradients.count
        self._retries: deque[bool] = deque(maxlen=100)
        self._parts = 1
        self._graphs = None
        if group.device.type == "cuda":
            # cuDNN's attention is compiled for each new shape, and nearly every batch has one.
            torch.backends.cuda.enable_cudnn_sdp(False)
            if model.pass_limit.is_fixed and settings.cuda_graphs:
                self._graphs = CudaGraphs(partial(self._backward, 1))

    def _inputs(self, batch: Arrays) -> Tensors:
        arrays = self.model.inputs(batch)
        return {name: self._group.to_device(torch.from_numpy(a)) for name, a in arrays.items()}

    def _forward(self, number: int | None, inputs: Tensors) -> tuple[Any, Any]:
        with torch.autocast(self._group.device.type, self._dtype, self._dtype != torch.float32):
            return self.model.loss(inputs, number)

    def _backward(self, number: int, inputs: Tensors) -> Any:
        """Add the gradients of one pass, and return its figures."""
        loss, figures = self._forward(number, {k: v for k, v in inputs.items() if k != "factor"})
        (loss * inputs["factor"]).backward()
        return figures

    def _suits_a_graph(self, inputs: Tensors) -> bool:
        # The graphs keep their memory, beside that of the other passes.
        most = min(_MOST_TOKENS_IN_A_GRAPH, self.model.pass_limit.tokens / 2)
        return bool(max(each.numel() for each in inputs.values()) <= most)

    def _run(self, passes: list[Arrays], number: int, factor: Any) -> Any:
        """Compute the gradients of `factor` times the loss afresh, and return the figures."""
        self._gradients.clear()
        sums = torch.zeros(3, device=self._group.device)
        for batch in passes:
            inputs = self._inputs(batch) | {"factor": factor}
            if self._graphs and self._suits_a_graph(inputs):
                sums += self._graphs(inputs)
                continue
            if batch is passes[-1]:
                self._gradients.expect_last_pass()
            sums += self._backward(number, inputs)
        return sums

    def _run_within_memory(self, batch: UpdateBatch, number: int, factor: Any) -> Any:
        """Do the same, in smaller passes if the GPU runs out of memory."""
        parts, is_last_try = min(self._parts, batch.joined), False
        while True:
            try:
                sums = self._run(_split(batch.passes, parts), number, factor)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            else:
                self._retries.append(is_last_try)
                return sums
            if is_last_try or self._gradients.are_under_way:
                raise UserError(f"training failed at step {number}: {OUT_OF_MEMORY}")
            # What was done only for speed is given up for good, before the batches are halved.
            if self._graphs:
                self._graphs, remedy = None, "going on without CUDA graphs"
            elif parts < batch.joined:
                self._parts = parts = min(2 * parts, batch.joined)
                remedy = "going on with smaller passes"
            elif sum(self._retries) + 1 < _MOST_RETRIES_IN_100_UPDATES:
                parts, is_last_try, remedy = 2 * parts, True, "taking its batches in halves"
            else:
                raise UserError(f"training failed at step {number}: {OUT_OF_MEMORY}")
            console.log(f"Step {number} ran out of GPU memory; {remedy}")
            torch.cuda.empty_cache()

    def update(self, number: int, batch: UpdateBatch) -> Any:
        """Start one update. Return this process's [loss, tokens, correct tokens, loss scale].

        A GPU may still be working on it. Give the loss and the scale to `check` when it has ended.
        """
        # Seeding each update leaves no random state to save, for any number of processes.
        seed = seed_for(self._seed, number, self._group.rank)
        torch.default_generator.manual_seed(seed)
        if self._group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        scale = self._scaler.scale(torch.ones((), device=self._group.device))
        sums = self._run_within_memory(batch, number, scale / batch.divisor)
        self._gradients.all_reduce()
        self.model.optimizer.step()
        return torch.cat([sums, scale[None]])

    def check(self, number: int, loss: float, scale: float) -> None:
        """Raise a `UserError` if an update shows that the training has diverged."""
        # In fp16 an update may overflow. The scaler then skips it, and lowers the scale.
        if scale < _SMALLEST_SCALE or not (math.isfinite(loss) or self._scaler.is_enabled()):
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.model.module.eval()
        with torch.no_grad():
            yield
        self.model.module.train()

    def validate(self, batch: UpdateBatch) -> Any:
        """Return this process's [loss, tokens, correct tokens] for a batch of dev."""
        sums = torch.zeros(3, device=self._group.device)
        with self._evaluating():
            for each in _split(batch.passes, min(self._parts, batch.joined)):
                sums += self._forward(None, self._inputs(each))[1]
        return sums

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        with self._evaluating():
            return self.model.translate(sources)

    def snapshot(self, number: int) -> dict[str, Any]:
        """Return the weights after update `number`. Raise a `UserError` if any is not finite."""
        finite = [w.isfinite().all() for w in self.model.module.parameters() if w.requires_grad]
        if not torch.stack(finite).all():
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        return self.model.snapshot()

    def checkpoint(self, number: int) -> dict[str, Any]:
        """Return a snapshot together with the state of the optimizer and of the loss scaler."""
        saved = {"optim": self.model.optimizer.state_dict(), "scaler": self._scaler.state_dict()}
        return self.snapshot(number) | saved

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.model.restore(checkpoint)
        self.model.optimizer.load_state_dict(checkpoint["optim"])
        if checkpoint["scaler"]:  # The last job's GPU may have had another precision.
            self._scaler.load_state_dict(checkpoint["scaler"])
