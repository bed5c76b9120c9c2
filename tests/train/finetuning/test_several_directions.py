"""A published model learns several directions in one run."""

import pytest
from parents import LEARNING_BY_HEART, SOURCES, TARGETS, into_a_new_language

from nmtflow import Translator
from nmtflow.runtime.files import read_json

pytestmark = pytest.mark.usefixtures("quick_trainer")

_INUKTITUT = {0x13A0 + n: 0x1420 + n for n in range(80)}
EXPECTED = {"chr": TARGETS, "iu": [line.translate(_INUKTITUT) for line in TARGETS]}


def test_nllb_learns_two_new_languages(tmp_path, parents):
    train = {"from": str(parents / "nllb"), "steps": 600}
    train["options"] = LEARNING_BY_HEART | {"decay_steps": 600}
    project = into_a_new_language(tmp_path, target=list(EXPECTED), train=train, check=False)
    for name in ("few", "same"):
        (project.folder / f"{name}.iu").write_text("\n".join([*EXPECTED["iu"], ""]))
    project.run("--cores", "1")
    added = read_json(project.model / "training.json")["parent"]["added_language_codes"]
    assert added == ["chr_Cher", "iku_Cans"]
    for code, lines in EXPECTED.items():
        assert list(Translator(project.model, target=code).translate(SOURCES)) == lines
        assert project.scores()[f"test.en-{code}"]["wrong_language"] == 0
