"""A run never removes or overwrites anything that it did not make."""

import os
import random
import shutil
from itertools import product

import pytest
from projects import Project

SIDES = ("et", "en")
# Where the corpus really lies, from the output folder, and whether a run writes there.
PLACES = {
    "../mine/a": False,
    "a": False,
    "data/a": False,
    "data/wmt-2018/a": False,
    "data/split/test": True,
    "data/split/train": True,
    "data/work/corpus/a": True,
}
RELATIONS = ("the same", "inside", "around", "linked", "linked data")
NAMINGS = ("plainly", "by dots", "by a linked file", "by a linked folder", "by a hard link")


def write_corpus(prefix, pairs=40):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    files = [prefix.with_name(f"{prefix.name}.{side}") for side in SIDES]
    for side, file in zip(SIDES, files, strict=True):
        file.write_text("".join(f"{prefix.name} {side} line {n} .\n" for n in range(pairs)))
    return files


def place_output(project, relation):
    """Returns the value of `output`."""
    folder, elsewhere = project.folder, project.folder.parent / "elsewhere/deep"
    elsewhere.mkdir(parents=True)
    if relation == "linked":
        (folder / "out").symlink_to(elsewhere)
    if relation == "linked data":
        (folder / "out").mkdir()
        (folder / "out/data").symlink_to(elsewhere)
    return {"the same": ".", "around": "..", "inside": "demo/out"}.get(relation, "out")


def name_corpus(project, prefix, naming):
    """Returns the path for the config."""
    alias = project.folder.parent.parent / "alias"
    if naming == "by a linked folder":
        alias.symlink_to(prefix.parent)
    elif naming in ("by a linked file", "by a hard link"):
        alias.mkdir()
        link = os.symlink if naming == "by a linked file" else os.link
        for side in SIDES:
            link(f"{prefix}.{side}", alias / f"{prefix.name}.{side}")
    else:
        return (
            str(prefix)
            if naming == "plainly"
            else f"demo/../{os.path.relpath(prefix, project.folder)}"
        )
    return str(alias / prefix.name)


def drawn_cases():
    """Every relation meets every naming, and the rest is drawn."""
    draw = random.Random(11)
    return [
        (*pair, draw.choice(list(PLACES)), draw.choice(["test", "corpora"]), draw.random() < 0.3)
        for pair in product(RELATIONS, NAMINGS)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("relation", "naming", "place", "role", "ran_before"), drawn_cases())
def test_no_input_ever_changes(tmp_path, relation, naming, place, role, ran_before):
    project = Project.demo(tmp_path / "a/b")
    project.shorten()
    output = place_output(project, relation)
    project.configure(output=output)
    command = (f"{output}/data/stats.json", "--cores", "1")
    if ran_before:
        project.run(*command)
    prefix = (project.folder / output).resolve() / place
    files = write_corpus(prefix.parent.resolve() / prefix.name)
    named = name_corpus(project, files[0].with_suffix(""), naming)
    project.configure(**{role: named if role == "test" else ["demo/corpus", named]})
    inputs = [project.folder / f"{named}.{side}" for side in SIDES]
    inputs += (project.folder / "demo").glob("corpus.*")
    before = [file.read_bytes() for file in inputs]

    # A hard link keeps the text when a run replaces a result of its own.
    if PLACES[place] and not (naming == "by a hard link" and ran_before):
        said = project.fails(*command)
        assert "is an input, but a run writes" in said or "which nmtflow did not make" in said
    else:
        assert "Relative file path" not in project.run(*command)
    assert [file.read_bytes() for file in inputs] == before


def test_a_result_cannot_be_named_as_an_input(finished):
    test = finished.results / "data/split/test.en"
    before = test.read_bytes()
    finished.configure(test="results/data/split/test")
    assert "Copy it to a folder of your own" in finished.fails("--cores", "1")
    assert test.read_bytes() == before


@pytest.mark.parametrize(
    "name",
    [
        "data/split/test.en",
        "report.html",
        "logs/split.log",
        "models/baseline/model.pt",
        "training/baseline/a",
    ],
)
def test_a_file_that_is_no_input_is_kept_too(project, name):
    (mine := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("Mine.\n")
    project.configure(output=".")
    assert "which nmtflow did not make" in project.fails("--cores", "1")
    assert mine.read_text() == "Mine.\n"
    assert not (project.folder / "data/work").exists()


def test_other_files_may_lie_among_the_results(finished):
    mine = [finished.results / "notes.txt", finished.results / "data/split/README"]
    for file in mine:
        file.write_text("Mine.\n")
    finished.configure(seed=2)
    finished.run("results/data/stats.json", "--cores", "1")
    assert [file.read_text() for file in mine] == ["Mine.\n"] * 2


def test_a_copy_with_new_dates_is_finished_and_then_notices_changes(finished, tmp_path):
    copy = Project(shutil.copytree(finished.folder, tmp_path / "copy", copy_function=shutil.copy))
    for step, path in enumerate(["models", "training", "data/bpe-500", "data"]):
        for file in (copy.results / path).rglob("*"):  # The worst order that `cp -r` could take.
            os.utime(file, (file.stat().st_mtime + step / 1000,) * 2)
    assert {job["state"] for job in copy.jobs("status").values()} == {"done"}
    assert copy.would_run() == set()
    with (copy.results / "data/bpe-500/codes").open("a") as codes:
        codes.write("x y\n")
    assert {"apply_bpe", "train"} <= copy.would_run()


def test_an_opennmt_config_of_the_users_own_is_no_sign_of_a_run(project):
    for name in ("data/wmt/onmt.yaml", "data/split/test.en"):
        (mine := project.folder / name).parent.mkdir(parents=True)
        mine.write_text("Mine.\n")
    project.configure(output=".")
    for arguments in (("data",), ("--delete-all-output",)):
        assert "replace data/split/test.en, which" in project.fails(*arguments, "--cores", "1")
    assert mine.read_text() == "Mine.\n"


@pytest.mark.parametrize("date", [None, (0, 0)])
def test_a_file_that_has_taken_the_place_of_a_result_is_saved(finished, date):
    (mine := finished.results / "data/split/test.en").write_text("Mine.\n")
    os.utime(mine, date)
    finished.configure(seed=2)
    assert "It is saved as" in finished.run("results/data/stats.json", "--cores", "1")
    saved = (finished.results / "replaced").rglob("data/*/*")
    assert [(file.name, file.read_text()) for file in saved] == [("test.en", "Mine.\n")]


def test_a_glob_inside_the_output_folder_drops_nothing_in_silence(project):
    for folder in ("raw", "filtered"):
        write_corpus(project.folder / "data" / folder / "a")
    project.configure(output=".", corpora=["data/*/*.et"])
    assert "data/filtered/a.et is an input" in project.fails("-n")


def test_deleting_all_output_keeps_the_model_even_if_it_was_swapped(finished):
    ours = (finished.model / "model.pt").read_bytes()
    (finished.model / "model.pt").unlink()
    (finished.model / "model.pt").write_bytes(b"Another model.")
    finished.run("--delete-all-output", "--cores", "1")
    assert not (finished.results / "report.html").exists()
    assert {f.read_bytes() for f in finished.results.rglob("model.pt")} == {ours, b"Another model."}
