"""The server with a release's model, which has no `copy_through`, given a second direction."""

import asyncio
import shutil
import tarfile
from pathlib import Path

import pytest

from nmtflow import UserError, tokenizers
from nmtflow.config.search import Search
from nmtflow.model import layout, server
from nmtflow.model.translator import Options

DIRECTIONS = [("et", "en"), ("et", "fi")]


@pytest.fixture
def model(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release/18310cd.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "trained/results/models/baseline"
    manifest = layout.read_manifest(folder)
    for name, (place, _) in tokenizers.files_of(manifest.tokenizer, DIRECTIONS).items():
        if not (folder / name).exists():
            shutil.copyfile(folder / manifest.tokenizer_files[place], folder / name)
    several = tuple(layout.Direction(*each, layout.Template()) for each in DIRECTIONS)
    (folder / layout.MANIFEST).unlink()
    manifest._replace(directions=several).write(folder)
    return folder


def test_html_keeps_its_tags_in_the_one_direction_that_is_chosen(model):
    [(languages, engine)] = server._directions([model], Options(target="en")).items()
    assert languages == ("et", "en")
    line = "Ma <g1>ei</g1> tea."
    [plain], [tagged] = (asyncio.run(e.results([line], 0)) for e in (engine, engine.for_html))
    assert "</g1>" in tagged.translation and "</g1>" not in plain.translation


def test_a_glossary_must_name_its_languages_to_serve_several_directions(model, tmp_path):
    (path := tmp_path / "terms.tsv").write_text("koer\thound\nkass\tfeline\n")
    with pytest.raises(UserError, match="does not say which languages"):
        server._directions([model], Options(glossary=path))
    path.write_text("et\ten\tfi\nkoer\thound\tkoira\nkass\tfeline\tkissa\n")
    engines = server._directions([model], Options(glossary=path)).values()
    assert [e._translator.text.search.glossary[0][1] for e in engines] == ["hound", "koira"]


def test_each_direction_keeps_its_terms_until_they_are_removed(model):
    terms = (("koer", "koira"),)
    layout.write_search(model, Search(), {".et-fi": terms})
    assert [Options(target=code).search(model).glossary for code in ("en", "fi")] == [(), terms]
    layout.write_search(model, Search())
    assert not Options(target="fi").search(model).glossary
