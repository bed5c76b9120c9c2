"""The files of a model folder, and of a large file's work folder, as the releases wrote them."""

from nmtflow.config import migrations
from nmtflow.config.search import Search
from nmtflow.model import layout
from nmtflow.model.shards import WorkFolder
from nmtflow.runtime.files import write_json, write_text


def test_a_manifest_with_only_its_languages(tmp_path):
    for name in layout.files_to_translate("moses-bpe"):
        write_text(tmp_path / name, "")
    write_json(tmp_path / "model.json", {"format": 1, "source": "et", "target": "en"})
    assert layout.read_manifest(tmp_path) == layout.Manifest("et", "en", "moses-bpe")


def test_a_search_with_only_a_beam_has_its_switches_off(tmp_path):
    write_json(tmp_path / "search.json", {"format": 1, "beam": 2})
    assert layout.read_search(tmp_path) == Search(2, 1, False, False, False, False)


def test_a_comparison_of_runs_is_one_of_systems():
    runs = {"small": {"against": "baseline", "sets": {}}}
    assert migrations.comparison({"experiments": runs})["systems"] == runs


def test_a_large_file_goes_on_where_it_was(tmp_path):
    work, search = WorkFolder.of(tmp_path / "out"), [2, 1.0, True, False, False, False]
    task = {"text": "a", "model": "b", "search": search, "n_best": None, "device": "cpu"}
    shards = [[0, 2, 0], [2, 3, 9]]
    write_json(work.plan_file, {"format": 1, "task": task, "shards": shards, "text_bytes": 20})
    write_text(work.translation(1), "one\ntwo\n")
    write_json(work.progress_file(1), {"step": 2, "size": 8})
    plan = work.read_plan()
    assert plan.task.search == Search(2, copy_through=False, match_case=False, drop_loops=False)
    assert work.unfinished(plan) == [2]
