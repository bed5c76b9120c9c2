import json
import random
import shutil
import subprocess

import pytest
from projects import BIN

from nmtflow.errors import UserError
from nmtflow.files import read_lines
from nmtflow.model.translator import MAX_SUBWORDS, Translator, pieces


@pytest.fixture
def moved(finished_demo, tmp_path):
    return shutil.copytree(finished_demo.model, tmp_path / "elsewhere")


def command(folder, text, *flags):
    arguments = [BIN / "nmtflow", "translate", folder, *flags]
    return subprocess.run(arguments, input=text, capture_output=True, env={"LC_ALL": "C"})


def test_a_model_folder_translates_alone_whatever_the_threads(finished_demo, moved):
    text = (finished_demo.results / "data/split/test.et").read_bytes()
    assert command(moved, text, "--threads", "1").stdout == (moved / "test.hyp").read_bytes()


@pytest.mark.parametrize(
    "text", ["\ufeffTere.\r\n\n   \nHead\u2028aega.", "Tere.\r\r \rHead aega."]
)
def test_each_line_in_gives_one_line_out(moved, text):
    lines = command(moved, text.encode()).stdout.split(b"\n")
    assert [bool(line) for line in lines] == [True, False, False, True, False]


def test_input_that_is_not_utf8_is_refused_by_line(moved):
    assert command(moved, b"Tere.\ncaf\xe9\n").stderr.startswith(b"error: line 2 of the input")


def test_a_long_line_is_translated_to_its_end(finished_demo, moved):
    line = " ".join(read_lines(finished_demo.results / "data/split/test.et"))
    [translation] = Translator(moved, 1, 1).translate([line])
    assert len(line.split()) > 4 * MAX_SUBWORDS
    assert translation


def test_pieces_lose_nothing_and_end_at_the_best_place():
    chance = random.Random(1)
    for kinds in (["a", "b@@", "."], ["a", "b@@"], ["b@@"]):
        subwords = chance.choices(kinds, k=1500)
        *full, last = pieces(subwords)
        assert [subword for piece in [*full, last] for subword in piece] == subwords
        assert all(MAX_SUBWORDS / 2 < len(piece) <= MAX_SUBWORDS for piece in full)
        assert {piece[-1] for piece in full} == {"." if "." in kinds else kinds[0]}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.json", None, "not a model folder"),
        ("model.json", "{", "damaged"),
        ("model.json", json.dumps({"format": 2}), "later nmtflow"),
        ("codes", None, "lacks codes"),
        ("ctranslate2/model.bin", "cut short", "damaged"),
    ],
)
def test_a_broken_folder_is_refused(moved, name, content, words):
    (moved / name).unlink()
    if content:
        (moved / name).write_text(content)
    with pytest.raises(UserError, match=words):
        Translator(moved, 4, 1)
