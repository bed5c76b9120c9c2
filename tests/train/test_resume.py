"""However a training is interrupted, its model is that of an unbroken one, bit for bit."""

import os
import time

import pytest
from trainings import TOY

LATER = time.time() + 10**6
NEVER_TRAINS = "updater.Updater.update = None"
# No step changes the weights, so no validation is better than the first.
STUCK = {"learning_rate": 0, "valid_steps": 4, "early_stopping": 3}


def time_is_up_at(step):
    return {"first": f"at({step}, lambda: time_passes(10**6))", "deadline": LATER}


def test_it_stops_before_each_deadline_and_goes_on(training, unbroken):
    # At step 10 a validation is due, and at 27 there are snapshots to average.
    for step in (3, 10, 27):
        done = training.attempt(**time_is_up_at(step))
        assert done.status == os.EX_TEMPFAIL
        assert f"at step {step} of 30" in done.said
        assert training.read("progress.json")["step"] == step
    assert "Going on from step 27" in training.train()
    assert training.outcome() == unbroken.expected
    assert (training.model / "model.pt").read_bytes() == (unbroken.model / "model.pt").read_bytes()
    assert not (training.folder / "results/replaced").exists()


@pytest.mark.parametrize("options", [{"model_dtype": "bf16"}, {"decay_method": "noam"}])
def test_so_does_one_in_bf16_or_with_opennmts_optimizer(training, other, options):
    other.train(options=options)
    assert training.attempt(options=options, **time_is_up_at(13)).status == os.EX_TEMPFAIL
    assert "Going on from step 13" in training.train(options=options)
    assert training.outcome() == other.outcome()


def test_a_slow_validation_stops_for_the_deadline_too(training, unbroken):
    slow = (
        "real = updater.Updater.validate\n"
        "updater.Updater.validate = lambda *given: time_passes(10**6) or real(*given)"
    )
    for _ in range(2):
        assert training.attempt(first=slow, deadline=LATER).status == os.EX_TEMPFAIL
        progress = training.read("progress.json")
        assert (progress["step"], progress["dev"]) == (10, [])
    training.train()
    assert training.outcome() == unbroken.expected


def test_a_job_that_can_take_no_step_ends_the_chain(training):
    assert "Give it longer jobs" in training.fails(deadline=time.time() + 5)


def test_it_goes_on_after_kills(training, unbroken):
    while_saving = "at(19, lambda: setattr(os, 'fsync', lambda _: kill()))"
    for first in ("at(5, kill)", while_saving, "at(29, kill)"):
        assert training.attempt(first=first).status == -9
    assert "Going on from step 20" in training.train()
    assert training.outcome() == unbroken.expected
    assert not list(training.files.rglob("*.partial"))


def test_the_clock_saves_too(training, unbroken):
    first = "at(7, lambda: time_passes(loop.SAVE_EVERY_SECONDS)); at(9, kill)"
    training.attempt(first=first)
    assert "Going on from step 7" in training.train()
    assert training.outcome() == unbroken.expected


@pytest.mark.parametrize("damage", ["cut", "one byte"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(training, unbroken, damage):
    training.attempt(**time_is_up_at(29))
    newest = training.files / "checkpoints/model_step_29.pt"
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content[:5000] if damage == "cut" else content)
    said = training.train()
    assert "model_step_29.pt is damaged" in said
    assert "Going on from step 20" in said
    assert training.outcome() == unbroken.expected


def test_schedules_random_transforms_and_loader_workers_carry_over(training, other):
    options = {"transforms": ["tokendrop"], "accum_count": [1, 2], "accum_steps": [0, 5]}
    options |= {"dropout": [0.1, 0.3], "attention_dropout": [0, 0.2], "dropout_steps": [0, 5]}
    other.train(options=options)
    training.attempt(options=options | {"num_workers": 1}, **time_is_up_at(13))
    assert "Going on from step 13" in training.train(options=options | {"num_workers": 2})
    assert training.outcome() == other.outcome()


def test_late_dropout_begins_after_its_step_however_the_training_is_cut(training, other):
    def losses(one):
        return [point["loss"] for point in one.read("progress.json")["train"]]

    options = {"report_every": 1, "dropout": [0.3], "start_dropout_steps": 12}
    other.train(options=options)
    late, unbroken = losses(other), other.outcome()
    training.attempt(options=options, **time_is_up_at(7))
    assert "Going on from step 7" in training.train(options=options)
    assert training.outcome() == unbroken
    other.train(options={"report_every": 1, "dropout": [0], "attention_dropout": [0]})
    assert late[:12] == losses(other)[:12] and late[12] != losses(other)[12]


def test_the_loss_scaler_carries_over(training, other):
    # A scale so high that the first steps overflow, and are skipped.
    high = (
        "import functools\n"
        "torch.amp.GradScaler = functools.partial(torch.amp.GradScaler, init_scale=2.0**23)\n"
    )
    half = {"steps": 16, "options": {"model_dtype": "fp16"}}
    other.train(first=high, **half)
    training.attempt(first=high + time_is_up_at(9)["first"], deadline=LATER, **half)
    training.train(first=high, **half)
    assert training.outcome() == other.outcome()
    saved = "torch.load('results/training/m/checkpoints/model_step_16.pt')['scaler']['scale']"
    assert 2**10 < float(training.python(f"print({saved})").said) < 2**23


def test_early_stopping_carries_over_and_only_more_patience_lifts_it(training):
    training.attempt(options=STUCK, **time_is_up_at(13))
    assert "stopped at step 16" in training.train(options=STUCK)
    outcome = training.outcome()
    assert outcome["stopped_early"]
    assert training.read("trained.json")["candidates"] == {"best": [4], "average": [13, 14, 15, 16]}
    for steps in (100, 20):
        training.train(first=NEVER_TRAINS, steps=steps, options=STUCK)
        assert training.outcome() == outcome
    said = training.train(options=STUCK | {"early_stopping": 4})
    assert "Going on from step 16" in said
    assert "stopped at step 20" in said


def test_a_copied_training_is_not_repeated_and_needs_no_gpu(trained, unbroken):
    assert "using it" in trained.train(first=NEVER_TRAINS, gpus=2, device="auto")
    assert trained.outcome() == unbroken.expected


def test_raised_steps_go_on_and_the_earlier_model_is_kept(training, unbroken):
    training.train(steps=27)
    earlier = training.outcome()["model"]
    assert "Going on from step 27" in training.train()
    assert training.outcome() == unbroken.expected
    [kept] = training.folder.glob("results/replaced/*/model/ctranslate2/model.bin")
    assert kept.read_bytes() == earlier


def test_a_smaller_batch_for_a_smaller_gpu_goes_on(trained):
    options = {"batch_size": 128, "accum_count": 2}
    assert "Going on from step 30" in trained.train(steps=32, options=options)


@pytest.mark.parametrize("change", ["fewer steps", "learning rate", "text", "direction", "damage"])
def test_another_training_starts_afresh_and_deletes_nothing(trained, unbroken, change):
    settings = {
        "fewer steps": {"steps": 3},
        "learning rate": {"options": {"learning_rate": 0.2}},
        "direction": {"datasets": [TOY._replace(train=TOY.train[::-1], dev=TOY.dev[::-1])]},
        "damage": {"steps": 31},
    }.get(change, {})
    if change == "text":  # Of the same size.
        text = trained.folder / "train.tgt"
        text.write_text(text.read_text().replace("w1 ", "w2 ", 1))
    for path in trained.files.glob("checkpoints/*") if change == "damage" else ():
        path.write_bytes(b"")
    assert trained.attempt(first="at(1, kill)", **settings).status == -9
    [replaced] = trained.folder.glob("results/replaced/*")
    assert (replaced / "model/ctranslate2/model.bin").read_bytes() == unbroken.expected["model"]
    assert len(list(replaced.glob("checkpoints/*"))) == 1
