import os

from nmtflow.model.archive import ModelArchive
from nmtflow.runtime.paths import Output


def test_models_are_kept_where_there_are_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    archive = ModelArchive(Output(str(tmp_path)), "m")
    for content in ("first", "second"):  # Within one second, so that their names would collide.
        (tmp_path / "new").write_text(content)
        archive.put(tmp_path / "new", "model.pt")
        (archive.model / "notes.txt").write_text("the user's own")
        (archive.model / "model.pt").unlink()  # As Snakemake does before a re-run.
        archive.retire_training()
    kept = sorted(path.read_text() for path in tmp_path.glob("replaced/*/model/model.pt"))
    assert kept == ["first", "second"]
    assert [path.name for path in archive.model.iterdir()] == ["notes.txt"]


def test_a_training_that_saved_nothing_is_not_kept(tmp_path):
    archive = ModelArchive(Output(str(tmp_path)), "m")
    archive.training.checkpoints.mkdir(parents=True)
    archive.retire_training()
    assert not (tmp_path / "replaced").exists()
