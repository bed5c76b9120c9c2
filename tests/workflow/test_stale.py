"""No stale result passes as current, and no finished work is repeated for its name or its date."""

import shutil

import pytest
from projects import BRIEF_TRAINING, MINUTE_MODEL, Project

pytestmark = pytest.mark.usefixtures("quick_trainer")

TRAIN = BRIEF_TRAINING | {"options": MINUTE_MODEL | {"valid_steps": 1}, "steps": 12}


def experiments(reverse):
    made = {"back_translate": "news.en", "with": reverse, "drop_loops": False}
    return {
        reverse: {"source": "en", "target": "et"},
        "mixed": {"corpora": ["demo/corpus", made]},
    }


@pytest.fixture(scope="module")
def _back_translated(tmp_path_factory, trainer):
    project = Project.demo(tmp_path_factory.mktemp("stale"))
    lines = (project.folder / "demo/corpus.en").read_text().splitlines(keepends=True)
    (project.folder / "news.en").write_text("".join(lines[-30:]))
    project.shorten()
    project.configure(train=TRAIN, experiments=experiments("backwards"))
    project.run("--cores", "1")
    return project


@pytest.fixture
def made(_back_translated, tmp_path):
    return _back_translated.copy_to(tmp_path)


def test_a_clean_up_and_a_new_experiment_translate_no_text_again(made):
    made.run("nmtflow", "clean", "--snapshots")
    made.configure(experiments={"other": {"bpe": {"merges": 100}}})
    assert not made.would_run() & {"synthesize", "join_synthetic"}


def test_a_renamed_model_keeps_its_training_and_what_it_has_translated(made):
    made.configure(experiments=None)
    made.configure(experiments=experiments("reverse"))
    jobs = made.jobs("plan")
    assert jobs["train-reverse"]["training"] == "reused"
    costly = {name for name, job in jobs.items() if job["needed"] and "reverse" not in name}
    assert costly <= {"compare", "report"}

    made.run("--cores", "1")
    old, new = (made.results / "models" / name / "test.hyp" for name in ("backwards", "reverse"))
    assert old.read_bytes() == new.read_bytes()
    assert made.would_run() == set()


def test_a_training_replaces_the_one_whose_name_it_takes(made):
    before = (made.results / "models/backwards/test.hyp").read_bytes()
    made.configure(experiments=None)
    made.configure(experiments={"mixed": experiments("backwards")["backwards"]})
    assert made.jobs("plan")["train-mixed"]["training"] == "reused"
    made.run("results/models/mixed/test.hyp", "--cores", "1")
    assert (made.results / "models/mixed/test.hyp").read_bytes() == before
    assert list(made.results.glob("replaced/mixed-*/model/model.json"))


def test_other_weights_under_the_same_name_do_translate_again(made):
    weights = "ctranslate2/model.bin"
    (own := made.results / "models/backwards" / weights).unlink()
    shutil.copyfile(made.results / "models/mixed" / weights, own)
    assert "synthesize" in made.would_run()


def test_a_new_draw_is_announced_and_the_earlier_sets_are_saved(made):
    for code in ("et", "en"):
        (made.folder / f"more.{code}").write_text("".join(f"{code} {n}.\n" for n in range(50)))
    made.configure(corpora=["demo/corpus", {"path": "more", "hold_out": False}])
    assert "drawn anew" not in made.run("nmtflow", "plan")

    made.configure(corpora=["demo/corpus", "more"])
    said = made.run("nmtflow", "plan")
    assert "cannot be compared" in said and "`test: kept/test`" in said
    before = (made.results / "data/split/test.en").read_bytes()
    made.run("results/data/stats.json", "--cores", "1")
    assert [path.read_bytes() for path in made.results.glob("replaced/sets-*/test.en")] == [before]


def test_an_edit_to_a_file_that_an_option_names_trains_anew(project, trainer):
    project.shorten()
    vectors = project.folder / "vectors.txt"
    options = {"both_embeddings": "vectors.txt", "embeddings_type": "GloVe", "save_data": "vectors"}
    project.configure(train=BRIEF_TRAINING | {"options": MINUTE_MODEL | options})
    target, weights = "results/training/baseline/trained.json", []
    for value in ("0.5", "-0.5"):
        vectors.write_text(f". {' '.join([value] * 16)}\n")
        assert project.jobs("plan")["train-baseline"]["training"] == "afresh"
        project.run(target, "--cores", "1")
        weights.append(
            (project.results / "training/baseline/snapshots/model_step_5.pt").read_bytes()
        )
    assert weights[0] != weights[1]
    assert project.would_run(target) == set()


@pytest.mark.parametrize("more", [{}, {"decay_method": "none"}, {"decay_method": "noam"}])
def test_a_plain_rate_is_not_taken_for_a_noam_factor(project, more):
    project.configure(train={"options": {"optim": "adam", "learning_rate": 0.001} | more})
    assert ("Noam" in project.run("nmtflow", "plan")) == (not more)
    if not more:
        assert "decay_method: none" in project.fails("--cores", "1")
        assert not project.results.exists()
