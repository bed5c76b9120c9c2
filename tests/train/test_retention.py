"""What a finished training keeps. test_resume.py shows that a raised `steps` stays exact."""

from nmtflow.runtime.files import write_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train import checkpoints
from nmtflow.train.record import FinishedTraining

STUCK = {"learning_rate": 0, "valid_steps": 4, "early_stopping": 3}


def keep_only_the_mean(training):
    finished = FinishedTraining.of(TrainingFolder(training.files))
    arguments = f"Path('results/training/m'), {finished.averaged}, 'opennmt'"
    done = training.python(f"from pathlib import Path; export.save_mean({arguments})")
    assert done.status == 0, done.said
    for path in finished.averaged_files():
        path.unlink()


def saved(training):
    folders = (training.files / name for name in ("checkpoints", "snapshots"))
    return tuple(map(checkpoints.updates_in, folders))


def test_it_keeps_one_checkpoint_and_what_export_chooses_from(unbroken):
    assert saved(unbroken) == ([30], [25, 26, 27, 28, 29, 30])


def test_checkpoints_that_the_user_asks_for_stay(training):
    training.train(options={"keep_checkpoint": -1})
    assert saved(training)[0] == [10, 20, 30]


def test_the_best_before_the_last_validation_stays(training):
    # The validation at step 27 is forgotten if the training goes on.
    training.train(steps=27)
    assert training.read("trained.json")["candidates"]["best"] == [27]
    assert saved(training)[1] == [20, *range(22, 28)]


def test_nothing_is_spare_beside_a_damaged_checkpoint_or_later_than_the_end(trained):
    folder = TrainingFolder(trained.files)
    earlier, last, later = (checkpoints.path_in(folder.checkpoints, n) for n in (20, 30, 40))
    for path in (earlier, later, folder.checkpoints / "mine.pt"):
        path.touch()
    assert FinishedTraining.of(folder).spare_files() == [earlier]
    last.write_bytes(last.read_bytes()[:-100])
    assert FinishedTraining.of(folder).spare_files() == []
    write_json(folder.record, {"format": 1, "identity": "of a training that has gone on"})
    assert FinishedTraining.of(folder) is None


def test_the_mean_stands_for_its_snapshots(trained, unbroken, other):
    keep_only_the_mean(trained)
    assert saved(trained) == ([30], [30])
    assert "using it" in trained.train(first="updater.Updater.update = None")
    assert trained.outcome() == unbroken.expected
    assert "Going on from step 30" in trained.train(steps=38)
    other.train(steps=38)
    assert trained.outcome() == other.outcome()
    assert not list(trained.files.glob("snapshots/mean*"))


def test_a_training_that_stopped_early_keeps_its_mean_when_steps_are_raised(training):
    training.train(options=STUCK)
    keep_only_the_mean(training)
    training.train(steps=100, options=STUCK)
    assert training.read("trained.json")["candidates"]["average"] == [13, 14, 15, 16]
