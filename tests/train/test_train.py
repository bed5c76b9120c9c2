"""What a training shows, and what `export` makes of it."""

import json
import os
import pty
import subprocess
import termios

import pytest

from nmtflow.runtime.environment import ENTRY


def test_the_log_starts_with_the_devices_and_the_curves_are_written(unbroken):
    assert unbroken.log.startswith("Training on 1 x CPU (1 thread), in fp32")
    progress = unbroken.read("progress.json")
    assert [point["step"] for point in progress["dev"]] == [10, 20, 30]
    assert [point["step"] for point in progress["train"]] == [*range(4, 30, 4), 30]
    assert progress["train"][-1]["loss"] < progress["train"][0]["loss"] - 0.3
    assert progress["epoch"] == pytest.approx(30 / progress["steps_per_epoch"], rel=0.25)
    assert progress["tokens_per_second"] > 0
    assert 0 < progress["computing_share"] <= 1
    board = unbroken.python(
        "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator\n"
        "events = EventAccumulator('results/training/m/tensorboard').Reload()\n"
        "print([event.value for event in events.Scalars('loss/dev')])"
    )
    expected = [point["loss"] for point in progress["dev"]]
    assert json.loads(board.said) == pytest.approx(expected, rel=1e-4)


def test_waiting_for_data_is_measured_and_gets_advice(training):
    # On a clock of the test's own, a step takes 3 seconds and its data 1.
    first = """
now = [0]
time.perf_counter = lambda: now[0]
def taking(seconds, real):
    def slow(*given):
        now[0] += seconds
        return real(*given)
    return slow
updater.Updater.update = taking(3, updater.Updater.update)
batches.UpdateLoader._load = taking(1, batches.UpdateLoader._load)
"""
    assert "waits for its data 25% of the time" in training.train(first=first, steps=56)
    progress = training.read("progress.json")
    assert progress["computing_share"] == 0.75
    assert "num_workers" in progress["advice"]


def test_bf16_trains_as_fp32_does(training, unbroken):
    training.train(first="from nmtflow.train import devices\n" + BF16, steps=10)
    ours, theirs = (each.read("progress.json")["dev"][0]["loss"] for each in (training, unbroken))
    assert ours != theirs
    assert ours == pytest.approx(theirs, rel=0.02)


BF16 = """
assert [devices.best_precision(gpus) for gpus in ([(6, 0)], [(7, 5), (9, 0)], [(8, 0)])] == [
    "fp32", "fp16", "bf16"]
configure = devices.configure
from dataclasses import replace
devices.configure = lambda group, n, given: configure(group, n, replace(given, model_dtype="bf16"))
"""


@pytest.mark.parametrize("preset", ["small", "base", "big"])
def test_each_preset_s_other_options_train(training, preset):
    training.train(preset=preset, steps=1, options={"dec_layers": 1})


@pytest.mark.parametrize(("scores", "kind"), [([2, 1], "average"), ([1, 2], "best")])
def test_export_takes_whichever_scores_higher_on_dev(trained, scores, kind):
    stub = f"s = iter({scores}); export.bleu = lambda *_: next(s)"
    trained.export(first=stub)
    exported = json.loads((trained.model / "training.json").read_text())["exported"]
    assert exported["kind"] == kind
    assert exported["steps"] == {"average": [25, 26, 27, 28, 29, 30], "best": [30]}[kind]
    largest_error = trained.python(f"""
steps = {exported["steps"]}
saved = [torch.load(f"results/training/m/snapshots/model_step_{{n}}.pt") for n in steps]
model = torch.load("results/models/m/model.pt")
print(max(
    (torch.stack([each[part][name] for each in saved]).mean(0) - weights).abs().max().item()
    for part in ("model", "generator") for name, weights in model[part].items()
))""")
    assert float(largest_error.said) < 1e-5


def test_the_best_snapshot_outlives_many_checkpoints(training):
    # Dev is not reversed, so the more the model learns, the worse it does there.
    (training.folder / "dev.tgt").write_text("w0 w0 w0 w0 w0 w0 w0 w0\n" * 80)
    options = {"valid_steps": 2, "save_checkpoint_steps": 2, "early_stopping": 0}
    training.train(options=options)
    best = min(training.read("progress.json")["dev"], key=lambda point: point["loss"])["step"]
    assert best < 20
    assert training.read("trained.json")["candidates"]["best"] == [best]
    assert len(list(training.files.glob("snapshots/*"))) <= 9
    assert len(list(training.files.glob("checkpoints/*"))) == 1


def test_a_damaged_snapshot_is_never_averaged(trained):
    damaged = trained.files / "snapshots/model_step_27.pt"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert "--forcerun train" in trained.export(status=1)
    trained.train()
    assert trained.outcome()["exported"]["steps"] in ([25, 26, 28, 29, 30], [30])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"position_encoding": False, "max_relative_positions": 4, "pos_ffn_activation_fn": "gelu"},
    ],
)
def test_the_converted_model_is_the_one_that_was_trained(training, options):
    training.train(options=options)
    training.export(first="s = iter([1, 2]); export.bleu = lambda *_: next(s)")  # The best wins.
    loss = training.python("""
import ctranslate2
sides = ([line.split() for line in open(f"dev.{side}")] for side in ("src", "tgt"))
scored = ctranslate2.Translator("results/models/m/ctranslate2", intra_threads=1).score_batch(*sides)
print(-torch.tensor([each for line in scored for each in line.log_probs]).mean().item())""")
    best = min(point["loss"] for point in training.read("progress.json")["dev"])
    assert float(loss.said) == pytest.approx(best, rel=1e-3)


def test_on_a_terminal_there_is_a_bar(trainer):
    script = (
        f"import runpy; runpy.run_path({str(ENTRY)!r})\n"
        "import time; from nmtflow.runtime import console\n"
        "with console.progress('train', 2, 'steps') as advance: time.sleep(2.1); advance(1)"
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([trainer.python, "-c", script], stderr=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"train:  50%" in shown.read(1000)


def test_the_faster_dropout_drops_its_share_and_keeps_the_mean(training):
    code = """
from nmtflow.train import cpu_layers
layer = torch.nn.Dropout(0.3)
cpu_layers.speed_up(layer)
values = layer(torch.ones(999, 1001))
print(f"{(values == 0).float().mean():.2f} {values.mean():.2f} {layer.eval()(values) is values}")
"""
    assert training.python(code).said == "0.30 1.00 True\n"
