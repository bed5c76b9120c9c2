import pytest

from nmtflow.config.load import load, read_config
from nmtflow.data.fetch.find import find_corpora, find_monolingual
from nmtflow.data.fetch.pairs import PairSearch
from nmtflow.runtime.locations import bundled


@pytest.mark.parametrize("path", sorted(bundled("examples").iterdir()), ids=lambda path: path.name)
def test_every_corpus_of_an_example_is_known_with_no_file_of_the_users(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top = load(read_config(path))
    pairs = PairSearch(top).corpora(top).values() if top.directions else [find_corpora(top)]
    found = [corpus for each in pairs for corpus in each.users_own()]
    for config, _ in top.runs().values():
        found += [c for e in config.corpora if e.monolingual for c in find_monolingual(e, config)]
    assert found and all(file.url for corpus in found for file in corpus.files)
