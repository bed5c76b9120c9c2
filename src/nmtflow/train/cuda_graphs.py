"""Records a small pass as a CUDA graph, which launches all its kernels with one call.

A modern GPU computes a few thousand tokens in less time than Python needs to launch them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from nmtflow.runtime.errors import UserError
from nmtflow.train.backend import Tensors
from nmtflow.train.failures import WITHOUT_GRAPHS, is_out_of_memory

_MOST_GRAPHS = 128


class _Graph(NamedTuple):
    recorded: Any
    inputs: Tensors
    output: Any


class CudaGraphs:
    """Calls a function of tensors, through a graph for each of their shapes that recurs."""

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
            # The process cannot go on without graphs, since a failed recording leaves CUDA unsound.
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(f"a pass could not be recorded: {cause}.\n{WITHOUT_GRAPHS}") from None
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
