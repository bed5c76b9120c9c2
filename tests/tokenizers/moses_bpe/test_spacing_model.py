import json

import pytest

from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer

# Released models hold files like this one. It must go on opening, and meaning the same.
VERSION_1 = {
    "version": 1,
    "language": "fr",
    "lower_case_lines": 0.05,
    "quotes": [{"fields": ["mark", "state"], "rules": {"close ” none": "open"}}],
    "capitals": [{"fields": ["marks"], "rules": {"keep :": "capital"}}],
    "spaces": [
        {"fields": ["right_mark"], "rules": {"join ?": "space", "join :": "space"}},
        {"fields": ["left_shape", "right_mark"], "rules": {"space 00 €": "join"}},
        {"fields": ["left_word", "right"], "rules": {"space quoi ?": "join"}},
    ],
}


def opened(folder, content):
    path = folder / "restore.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return Detokenizer(path)


def test_version_1_keeps_its_meaning(tmp_path):
    output = "prix : un ” bon ” à 20 € , 5 € ? quoi ?"
    text = opened(tmp_path, VERSION_1).detokenize(output.split())
    assert text == "Prix : Un ”bon” à 20€, 5 € ? Quoi?"


@pytest.mark.parametrize(
    "content",
    [{"version": 2}, VERSION_1 | {"spaces": [{"fields": ["not_invented_yet"], "rules": {}}]}],
)
def test_a_later_format_is_refused(tmp_path, content):
    with pytest.raises(UserError, match=r"(?s)restore\.json comes from a later release.*Upgrade"):
        opened(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"version": 1, "lang',
        [],
        {"version": 1},
        VERSION_1 | {"spaces": [{"fields": ["left"]}]},
        VERSION_1 | {"lower_case_lines": "few"},
    ],
)
def test_a_damaged_file_is_named(tmp_path, content):
    with pytest.raises(UserError, match=r"restore\.json is damaged"):
        opened(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"restore\.json is missing"):
        Detokenizer(tmp_path / "restore.json")
