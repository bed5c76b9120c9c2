"""`python gpu_check_step.py OPTIONS DEVICE` looks at single updates, and prints what it finds.

It compares the loss and the gradients with those of the toolkit's own code in fp32. On a GPU, it
also counts the waits in an update, and measures the memory of the worst batch.
"""

import gc
import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import torch
import trainer_runs  # noqa: F401 (this puts nmtflow on the path)
import yaml

from nmtflow.train import corpus, devices
from nmtflow.train.backend import DEFAULT, PUBLISHED, PassLimit, Precision, load_backend
from nmtflow.train.batches import BatchSampler, DataPosition, Stream, UpdateLoader
from nmtflow.train.distributed import ProcessGroup
from nmtflow.train.updater import Updater

_MOST_DIFFERENCE = {torch.float32: 0.005, torch.float16: 0.05, torch.bfloat16: 0.05}
_TIMES_UNTIL_A_GRAPH_IS_REPLAYED = 3
_LOSS_SCALE = 2.0**14  # For fp16, in which small gradients would else be lost.


class OneProcess:
    """A model and its updater, set up as a training sets them up."""

    def __init__(self, options, device):
        toolkit = load_backend(PUBLISHED if "parent" in options else DEFAULT)
        self.settings, self.group = toolkit.settings(options), ProcessGroup(0, 1, device)
        dtype = devices.configure(self.group, 1, self.settings)[0].dtype
        scaler = torch.amp.GradScaler(device.type, _LOSS_SCALE, enabled=dtype == torch.float16)
        self.precision = Precision(dtype, scaler)
        torch.manual_seed(1)
        self.model = toolkit.build(options, device, self.precision, [])
        self.updater = Updater(self.model, self.group, self.precision, self.settings)
        text = corpus.index_corpora(options["data"], Path("no cache"))["corpus_1"]
        self._sampler = BatchSampler([Stream(text)], self.settings, self.settings.batch_size)

    def batches(self):
        loader = UpdateLoader(self._sampler, self.model, True, self.group)
        return loader.training(0, DataPosition(), 0)

    def first_batch(self):
        return next(self.batches())

    def worst_batch(self):
        """Return one batch of the longest pairs that training takes."""
        longest = min(self.settings.tgt_seq_length, self.settings.batch_size)
        line = b" ".join(["▁w0".encode()] * (longest - 2))
        pairs = [(line, line)] * (self.settings.batch_size // longest)
        return replace(self.first_batch(), passes=[self.model.collator(True)(pairs)], joined=1)

    def gradients(self):
        trained = (each for each in self.model.module.parameters() if each.requires_grad)
        return torch.cat([each.grad.flatten() for each in trained])

    def _plain_loss(self, arrays):
        inputs = {name: torch.from_numpy(a).to(self.group.device) for name, a in arrays.items()}
        if hasattr(self.model, "stock_loss"):
            return self.model.stock_loss(inputs, 1)[0]
        labels = inputs.pop("labels").flatten()
        inputs["input_ids"] = inputs["input_ids"].clamp_min(0)  # A language model's padding.
        logits = self.model.module(**inputs, use_cache=False).logits.flatten(0, 1).float()
        smoothing = {"label_smoothing": self.model.objective.smoothing}
        return torch.nn.functional.cross_entropy(logits, labels, reduction="sum", **smoothing)

    def differences(self):
        """Return how far an update's loss and gradients are from the plain ones, as shares."""
        self.model.module.eval()  # The two would drop different values.
        self.model.optimizer.step = lambda: None
        for _ in range(_TIMES_UNTIL_A_GRAPH_IS_REPLAYED):
            loss, *_, scale = self.updater.update(1, self.first_batch()).tolist()
        gradients, limit = self.gradients() / scale, self.model.pass_limit
        self.model.pass_limit = PassLimit()
        self.model.module.zero_grad(set_to_none=False)
        batch, plain = self.first_batch(), 0
        if not hasattr(self.model, "stock_loss"):
            self.model.module.float().set_attn_implementation("eager")
        for arrays in batch.passes:
            ((own := self._plain_loss(arrays)) / batch.divisor).backward()
            plain += own.item()
        self.model.pass_limit = limit
        del self.model.optimizer.step
        self.model.module.train()
        apart = (gradients - self.gradients()).double().norm() / self.gradients().double().norm()
        return {"loss_differs_by": abs(loss / plain - 1), "gradients_differ_by": apart.item()}


def _on_a_gpu(process):
    for _ in range(_TIMES_UNTIL_A_GRAPH_IS_REPLAYED):
        process.updater.update(1, batch := process.first_batch())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        process.group.all_gather_floats([], process.updater.update(1, batch))
        torch.cuda.set_sync_debug_mode("default")
    waits = sum("called a synchronizing" in str(each.message) for each in caught)
    return {"waits_in_a_step": waits, "passes_in_a_step": len(batch.passes)}


def main(path, kind):
    options, found = yaml.safe_load(Path(path).read_bytes()), {}
    process = OneProcess(options, torch.device("cuda", 0) if kind == "cuda" else torch.device(kind))
    if kind == "cuda":
        process.updater.update(1, process.first_batch())  # The optimizer makes its state.
        torch.cuda.reset_peak_memory_stats()
        process.updater.update(1, process.worst_batch())
        found = {"worst_batch_gpu_mb": torch.cuda.max_memory_allocated() // 2**20}
        found |= _on_a_gpu(process)
        del process
        gc.collect()  # Freeing its graphs while another is being recorded would spoil that one.
        process = OneProcess(options, torch.device("cuda", 0))  # Its graphs have no dropout yet.
    found |= (differences := process.differences())
    if not all(each <= _MOST_DIFFERENCE[process.precision.dtype] for each in differences.values()):
        sys.exit(f"the fast update is not the plain one: {found}")
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
