"""OpenNMT-py exits 0 after most of these. test_processes.py has killed processes."""

import pytest
from trainings import train_words

from nmtflow.runtime.environment import ENTRY

# A stand-in for a GPU with room for so many padded source tokens.
ROOM_FOR = """
from nmtflow.train.backends.opennmt import forward
def cramped(self, batch, logits=forward.logits):
    if batch["source"].numel() > {tokens} and ({when}):
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return logits(self, batch)
forward.logits = cramped
"""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drop_out": 0}, "no option `drop_out`; try `dropout`"),
        ({"optim": "adamm"}, "invalid choice: 'adamm'"),
        ({"encoder_type": "rnn"}, "could be trained, but not exported"),
        ({"max_relative_positions": -1, "position_encoding": False}, "but not exported"),
        ({"pos_ffn_activation_fn": "silu"}, "but not exported"),
        ({"heads": 7}, "must be divisible by the number of heads"),
        ({"valid_steps": 0}, "`valid_steps` must be 1 or more"),
        ({"accum_count": [0]}, "`accum_count` must be 1 or more"),
        ({"dropout": 1}, "`dropout` must be a number from 0 to below 1"),
        ({"dropout": [0.1, 0.3]}, "and `dropout_steps` must be lists of one length"),
        ({"start_dropout_steps": 0.2}, "must be a whole number of steps"),
        ({"accum_count": [1, 2]}, "must match number of accum_steps"),
        ({"src_seq_length": 1}, "has no pair to use"),
        ({"learning_rate": 1e30}, "the loss is no longer a number"),
        ({"learning_rate": 1e30, "model_dtype": "fp16"}, "the loss is no longer a number"),
    ],
)
def test_a_fault_ends_the_job_with_its_cause_and_no_checkpoint(training, options, words):
    assert words in training.fails(options=options)
    assert not list(training.files.glob("checkpoints/*"))


def test_weights_that_the_last_step_spoiled_are_not_saved(training):
    spoil = "torch.optim.Adam.step = lambda self: self.param_groups[0]['params'][0].data.div_(0)"
    said = training.fails(steps=1, first=spoil)
    assert "failed at step 1: the loss is no longer a number" in said
    assert not list(training.files.rglob("*.pt"))


def test_sides_of_different_lengths(training):
    with (training.folder / "train.tgt").open("a") as file:
        file.write("w1")
    assert "train.src has 600 lines but train.tgt has 601" in training.fails()


def test_a_missing_gpu_is_never_replaced_by_the_cpu(training):
    assert "asked for a GPU" in training.fails(gpus=1, device="auto")


KILL_A_LOADER = """
import os, time
def kill():
    time.sleep(1)  # Now it waits to write into a full pipe.
    [worker] = multiprocessing.active_children()
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # The signal is missed.
    worker.kill()
    os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
    signal.signal(signal.SIGCHLD, handler)
at(3, kill)
"""


def test_a_dead_loader(training):
    options = {"num_workers": 1, "valid_steps": 999}
    said = training.fails(first=KILL_A_LOADER, steps=10**4, options=options)
    assert "a process that loads the data died" in said


def test_a_full_disk(training):
    first = (
        "import resource; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))"
    )
    assert "File too large" in training.fails(first=first)


@pytest.mark.parametrize(("tokens", "step"), [(0, 1), (130, 10)])
def test_batches_that_run_out_of_memory_again_and_again(training, tokens, step):
    first = ROOM_FOR.format(tokens=tokens, when="self.training")
    said = training.fails(first=first, options={"accum_count": 3})
    assert f"failed at step {step}: batches do not fit in the GPU's memory" in said


def test_one_batch_that_runs_out_of_memory_is_not_lost(training, other):
    settings = {"steps": 4, "options": {"dropout": [0], "accum_count": 3}}
    other.train(**settings)
    # In the middle of a step, with gradients already added up.
    fifth = "calls = iter(range(999))\n" + ROOM_FOR.format(tokens=0, when="next(calls) == 4")
    training.train(first=fifth, **settings)
    assert "Step 2 ran out of GPU memory" in training.log
    ours, theirs = (each.read("progress.json")["dev"][0]["loss"] for each in (training, other))
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_validation_fits_where_training_does(training):
    first = ROOM_FOR.format(tokens=64, when="True")
    training.train(first=first, steps=2, options={"batch_size": 64, "valid_batch_size": 4096})


def test_huge_and_empty_lines_are_skipped(training):
    for name in ("train.src", "train.tgt", "dev.src", "dev.tgt"):
        with (training.folder / name).open("a") as file:
            file.write("w1 " * 6000 + "w1\n\n")
    training.train()
    assert training.read("progress.json")["epoch"] > 1


def test_a_graph_is_recorded_once_for_a_shape_and_a_failed_recording_is_told_apart(training):
    """torch's graphs need a GPU. This one runs the function again on the recorded inputs."""
    code = """
from contextlib import nullcontext
from nmtflow.train.failures import RecordingFailed
from nmtflow.train.updater import CudaGraphs
calls = []
def doubled(inputs):
    calls.append((inputs, 2 * inputs["x"]))
    return calls[-1][1]
class Graph:
    def pool(self): return None
    def replay(self): torch.mul(calls[-1][0]["x"], 2, out=calls[-1][1])
torch.cuda.CUDAGraph, torch.cuda.graph = Graph, lambda *_, **__: nullcontext()
graphs = CudaGraphs(doubled)
results = [graphs({"x": torch.tensor([n])}) for n in range(4)]
assert [each.item() for each in results] == [0, 2, 4, 6] and len(calls) == 2
def failing(*_, **__): raise RuntimeError("operation not permitted when stream is capturing")
torch.cuda.graph = failing
try:
    [graphs({"x": torch.ones(2)}) for _ in range(2)]
except RecordingFailed as error:
    sys.stderr.write(str(error))
"""
    done = training.python(code)
    assert done.status == 0 and "is capturing." in done.said


@pytest.mark.parametrize("gpus", [0, 2])
def test_after_a_failed_recording_a_new_process_goes_on_without_graphs(training, other, gpus):
    failing = """
from nmtflow.train.failures import RecordingFailed
def fail(): raise RecordingFailed("it is unsound.")
def set_up(self, model, group, precision, settings, real=updater.Updater.__init__):
    if settings.cuda_graphs and group.is_main: at(13, fail)
    real(self, model, group, precision, settings)
updater.Updater.__init__ = set_up
sys.orig_argv = [sys.executable, {entry!r}, *{words!r}]
os.environ["OMP_NUM_THREADS"] = "1"
"""
    settings = {"steps": 16, "gpus": gpus}
    first = failing.format(entry=str(ENTRY), words=train_words(**settings))
    said = training.train(first=first, **settings)
    assert "it is unsound. Going on without CUDA graphs" in said
    assert "Going on from step 10" in said
    other.train(**settings)
    assert training.outcome() == other.outcome()
