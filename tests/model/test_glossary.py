"""Reading a glossary, finding its terms, and fitting the confidence."""

import random

import pytest

from nmtflow import UserError
from nmtflow.model.confidence import Calibration, Signs, calibrate
from nmtflow.model.glossary import Glossary, read_glossary

TBX = """<?xml version="1.0"?><{root}><text><body>
<{entry}><{lang} xml:lang="de"><{term}><term>Karre</term>
  <termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></{term}>
  <{term}><term>Wagen</term></{term}></{lang}>
 <{lang} xml:lang="en-US"><{term}><term>car</term></{term}></{lang}></{entry}>
<{entry}><{lang} xml:lang="en"><{term}><term>bus</term></{term}></{lang}></{entry}>
<{entry}><{lang} xml:lang="en"><{term}><term>door</term></{term}></{lang}>
 <{lang} xml:lang="de"><{term}><term>Tür</term></{term}></{lang}></{entry}>
</body></text></{root}>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "\ufeffGerman;English;Note\r\nWagen;car;x\r\n;bus;\r\nTür;door;y\r\n".encode()),
        ("t.tsv", "car\tWagen\ndoor\tTür\n".encode("utf-16")),
        ("t.csv", "German term,English term\nWagen,car\nTür,door\n".encode()),
        (
            "t.tbx",
            TBX.format(root="martif", entry="termEntry", lang="langSet", term="tig").encode(),
        ),
        (
            "t.tbx",
            TBX.format(root="tbx", entry="conceptEntry", lang="langSec", term="termSec").encode(),
        ),
    ],
)
def test_a_glossary_as_users_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_glossary(tmp_path / name, "en", "de") == (("car", "Wagen"), ("door", "Tür"))


def test_a_glossary_that_cannot_be_read(tmp_path):
    with pytest.raises(UserError, match="is not a file"):
        read_glossary(tmp_path / "t.tsv", "en", "de")
    (tmp_path / "t.tsv").write_bytes("car\tWagen\ndoor\tTür\n".encode("cp1252"))
    with pytest.raises(UserError, match="line 2 of the glossary"):
        read_glossary(tmp_path / "t.tsv", "en", "de")
    (tmp_path / "t.tsv").write_text("car\tWagen\ta vehicle\ndoor\tTor\tof a barn\n")
    with pytest.raises(UserError, match="name the two columns `en` and `de` in its first row"):
        read_glossary(tmp_path / "t.tsv", "en", "de")


@pytest.mark.parametrize(
    ("language", "terms", "sentence", "found"),
    [
        ("en", ["car", "key", "car key"], "Two CARS, Car Keys, a card", ["CARS", "Car Keys"]),
        (
            "en",
            ["policy", "operation", "IT"],
            "Policies of it for an IT operator",
            ["Policies", "IT"],
        ),
        ("en", ["C++", "e-mail"], "C, C++ and e-mails", ["C++", "e-mails"]),
        ("fr", ["dossier partagé"], "Les dossiers partagés", ["dossiers partagés"]),
        ("et", ["kaust"], "Ava kaustades", ["kaustades"]),
        ("pl", ["folder"], "W folderze", ["folderze"]),
        ("zh", ["文件夹"], "打开文件夹。", ["文件夹"]),
    ],
)
def test_terms_are_found_in_their_forms_and_the_longest_first(language, terms, sentence, found):
    glossary = Glossary([(each, "x") for each in terms], language, "de")
    assert [sentence[start:end] for start, end, _ in glossary.find(sentence)] == found


def test_the_share_of_terms_used():
    glossary = Glossary([("account", "Konto")], "en", "de")
    written = ["des Kontos", "ein Benutzerkonto", "ein Kontakt", "die Rechnung"]
    assert glossary.count([*(("an account", each) for each in written), ("a", "Konto")]) == (4, 2)


def test_the_confidence_is_fitted_to_the_chrf_of_dev_and_stored(tmp_path):
    draw = random.Random(1)

    def line(likelihood):
        return [Signs("a dog", ("a", "dog"), "ein Hund", likelihood, [["a"], ["a"]])]

    dev = [(line(x := -draw.random()), [], 0.3 + 0.2 * x) for _ in range(500)]
    calibrate(tmp_path, {"": dev})
    assert Calibration.read(tmp_path).confidence(line(-0.5), []) == pytest.approx(0.2, abs=0.02)
    assert Calibration().fitted([]) == pytest.approx(Calibration())
    easier = [(signs, flags, chrf + 0.4) for signs, flags, chrf in dev]
    calibrate(tmp_path, {".en-de": dev, ".en-fr": easier})
    own = (Calibration.read(tmp_path, each) for each in (".en-de", ".en-fr", ".de-fr"))
    found = [each.confidence(line(-0.5), []) for each in own]
    assert found == pytest.approx([0.2, 0.6, 0.4], abs=0.02)
