"""When a recorded choice holds, and when today's is taken."""

from dataclasses import replace
from pathlib import Path

import pytest

from nmtflow.config.presets import PRESETS
from nmtflow.config.schema import Config
from nmtflow.config.section import CHANGES_NO_RESULT
from nmtflow.plan import choices, recipes
from nmtflow.plan.forecast import earlier_training
from nmtflow.plan.project import Project
from nmtflow.plan.resolve import KEYS
from nmtflow.plan.sizing import formula
from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import SPLIT, TRAIN, TRANSLATE
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_text

pytestmark = pytest.mark.usefixtures("corpus")


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pairs in {"a": 30_000, "b": 20_000}.items():
        for code in ("et", "en"):
            Path(f"{name}.{code}").write_text("".join(f"{code} {n}\n" for n in range(pairs)))


def opened(has_gpus=False, **keys):
    least = {"source": "et", "target": "en", "corpora": "a"}
    return Project(least | keys, "", has_gpus=lambda _: has_gpus)


def ran(**keys):
    project = opened(**keys)
    project.choices.record({d for each in project.everything for d in each.digests.values()})
    return project


def baseline(**keys):
    return opened(**keys).experiments["baseline"]


@pytest.fixture
def new_patience(monkeypatch):
    return lambda: monkeypatch.setattr(recipes, "_PATIENCE", 99)


@pytest.fixture
def new_version():
    raised = []

    def of(stage):
        raised.append((stage, stage.version))
        object.__setattr__(stage, "version", stage.version + 1)

    yield of
    for stage, version in raised:
        object.__setattr__(stage, "version", version)


def test_every_key_that_decides_a_result_is_in_the_digest_of_a_stage():
    deciding = {k for k, f in Config.model_fields.items() if CHANGES_NO_RESULT not in f.metadata}
    by_their_text = {"source", "target", "corpora", "extra_tests", "systems", "experiments"}
    by_their_text.add("directions")
    assert deciding - by_their_text == {*KEYS}


def test_a_changed_default_changes_the_digest_of_a_new_project(monkeypatch):
    before = baseline(train={"preset": "small"}).digests[TRAIN]
    monkeypatch.setitem(PRESETS, "small", replace(PRESETS["small"], heads=8))
    assert baseline(train={"preset": "small"}).digests[TRAIN] != before


def test_a_changed_formula_changes_requests_and_no_digest(monkeypatch):
    before = opened()
    asked = before.requests.estimate(before.top, STEPS["train"]).least_mb
    monkeypatch.setattr(formula, "_SUBWORDS_PER_BYTE", 2.0)
    monkeypatch.setitem(formula.fitted()["train"]["mb"], "base", 9000)
    after = opened()
    assert after.requests.estimate(after.top, STEPS["train"]).least_mb > asked
    assert after.experiments["baseline"].digests == before.experiments["baseline"].digests


@pytest.mark.parametrize(
    ("changes", "holds"),
    [
        ({"train": {"steps": 5, "seed": 2}}, True),
        ({"translate": {"beam": 1}, "bpe": {"merges": 100}}, True),
        ({"train": {"gpus": 0}}, True),
        ({"has_gpus": True}, True),
        ({"train": {"gpus": 1}}, False),
        ({"corpora": "b"}, False),
        ({"dev": 10}, False),
    ],
)
def test_a_choice_holds_until_what_it_follows_from_changes(new_patience, changes, holds):
    ran()
    new_patience()
    assert (baseline(**changes).config.train.options["early_stopping"] == 6) == holds


def test_gpus_follow_the_machine_and_the_recipe_does_not():
    first = ran(has_gpus=True).experiments["baseline"]
    moved = ran().experiments["baseline"]
    assert (first.config.train.gpus, moved.config.train.gpus) == (1, 0)
    assert first.digests == moved.digests == baseline(train={"gpus": 2}).digests
    assert baseline(train={"gpus": 0}).digests[TRAIN] != first.digests[TRAIN]


def test_tiny_gets_no_gpu_unless_it_is_asked_for():
    assert baseline(has_gpus=True, train={"preset": "tiny"}).config.train.gpus == 0


def test_a_new_experiment_on_the_same_text_is_comparable_with_the_old(new_patience):
    ran()
    new_patience()
    runs = {"baseline": {}, "seed": {"train": {"seed": 2}}, "other": {"corpora": "b"}}
    found = opened(experiments=runs).experiments.values()
    assert [each.config.train.options["early_stopping"] for each in found] == [6, 6, 99]


def test_a_new_version_repeats_translating_but_nothing_costly(new_version):
    before = [*ran().experiments["baseline"].digests.values()]
    for stage in (SPLIT, TRAIN, TRANSLATE):
        new_version(stage)
    project = opened()
    after = [*project.experiments["baseline"].digests.values()]
    assert after[:-1] == before[:-1] and after[-1] != before[-1]
    assert "`split`, `train`" in project.choices.notice()
    assert baseline(train={"steps": 10**6}).versions[TRAIN] == TRAIN.version - 1

    project.choices.forget(None)
    refreshed = [*baseline().digests.values()]
    assert refreshed[0] == before[0] and not {*refreshed[1:]} & {*before}
    assert not opened().choices.notice()


def test_a_key_that_a_release_adds_repeats_nothing(monkeypatch):
    known = choices._deciding
    with monkeypatch.context() as earlier:
        without = lambda s: {k: v for k, v in known(s).items() if k != "drop_copies"}  # noqa: E731
        earlier.setattr(choices, "_deciding", without)
        before = ran().experiments["baseline"].digests[TRAIN]
    assert baseline().digests[TRAIN] == before
    assert baseline(clean={"drop_copies": False}).digests[TRAIN] != before


def test_one_experiment_can_be_refreshed_alone(new_patience, new_version):
    runs = {"old": {}, "new": {"train": {"seed": 2}}}
    before = ran(experiments=runs).experiments["old"]
    new_patience()
    new_version(SPLIT)
    opened(experiments=runs).choices.forget(["new"])

    for _ in range(2):
        old, new = ran(experiments=runs).experiments.values()
        assert [*old.digests.values()] == [*before.digests.values()]
        assert new.config.train.options["early_stopping"] == 99
        assert old.data(SPLIT).root == "results/data" != new.data(SPLIT).root
        assert new.drawn_before


def test_a_damaged_file_is_named_and_a_deleted_one_is_todays(new_patience):
    file = ran().output.choices
    new_patience()
    file.write_text(file.read_text()[:100])
    with pytest.raises(UserError, match=r"choices\.json.*damaged"):
        opened()
    file.unlink()
    Path("results/usage").mkdir()
    Path("results/usage/split.json").write_text("{}")
    assert baseline().config.train.options["early_stopping"] == 99


def test_an_edited_file_gives_no_result_other_settings():
    file = ran().output.choices
    file.write_text(file.read_text().replace('max_tokens": 100', 'max_tokens": 80'))
    with pytest.raises(UserError, match="edited"):
        opened()


def test_a_copy_without_the_hidden_files_is_not_taken_for_an_old_project():
    before = ran().experiments["baseline"]
    write_text(before.training.options, "")
    Path("results/.format").unlink()
    assert baseline().digests == before.digests


def test_two_commands_at_once_both_leave_their_choices(new_patience):
    runs = {"a": {}, "b": {"corpora": "b"}}
    both = {name: opened(experiments=runs) for name in runs}
    for name, project in both.items():
        project.choices.record(project.experiments[name].digests.values())
    new_patience()
    for name, each in opened(experiments=runs).experiments.items():
        assert each.digests == both[name].experiments[name].digests


def test_a_refresh_keeps_no_choice_that_another_experiment_has_overridden(new_patience):
    runs = {"plain": {}, "patient": {"train": {"options": {"early_stopping": 50}}}}
    before = ran(experiments=runs).experiments["patient"]
    new_patience()
    opened(experiments=runs).choices.forget(None)
    plain, patient = opened(experiments=runs).experiments.values()
    assert plain.config.train.options["early_stopping"] == 99
    assert patient.digests == before.digests


def test_an_experiment_added_to_an_old_project_shares_its_choices():
    write_text(Path("results/training/baseline/onmt.yaml"), "")
    runs = {"seed": {"train": {"seed": 2}}, "baseline": {}}
    seed, old = (project := opened(experiments=runs)).experiments.values()
    assert seed.config.train.options == old.config.train.options
    assert seed.data_digest == old.data_digest
    project.choices.record(())
    assert opened(experiments=runs).experiments["seed"].digests == seed.digests


def trained(**keys):
    for each in (project := ran(**keys)).experiments.values():
        for path in (each.training.record, each.training.trained, each.training.checkpoints / "1"):
            write_text(Path(path), "")
    project.lineage.note_owners()


def goes_on_from(name, **keys):
    project = opened(**keys)
    found = earlier_training(project.experiments[name], project.choices, project.experiments)
    return found.root.name


def test_a_renamed_experiment_finds_its_training_after_a_refresh():
    trained()
    opened(experiments={"new": {}}).choices.forget(None)
    assert goes_on_from("new", experiments={"new": {}}) == "baseline"


def test_an_experiment_that_becomes_the_baseline_keeps_its_training():
    first, second = {}, {"train": {"seed": 2}}
    trained(experiments={"baseline": first, "best": second})
    assert goes_on_from("baseline", **second) == "best"
    assert goes_on_from("baseline", experiments={"baseline": second, "best": first}) == "baseline"
    Path("results/training/best/trained.json").unlink()
    assert goes_on_from("baseline", **second) == "baseline"


def test_a_dry_run_under_another_name_hands_no_training_over():
    trained()
    opened(experiments={"new": {}})
    assert opened(experiments={"new": {}, "baseline": {}}).sharers.keys() == {"baseline"}
