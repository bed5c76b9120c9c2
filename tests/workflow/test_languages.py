"""One model for several languages, from raw text to its report."""

import pytest
import yaml
from projects import BRIEF_TRAINING, MINUTE_MODEL, Project

from nmtflow import Translator
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines, write_text

pytestmark = pytest.mark.usefixtures("quick_trainer")

CONFIG = {
    "source": ["et", "en"],
    "target": ["et", "en", "el"],
    **{"corpora": ["raw"], "dev": 5, "test": 5, "check": False, "tokenizer": "sentencepiece"},
    "train": BRIEF_TRAINING | {"options": MINUTE_MODEL},
    "translate": {"beam": 1},
    "experiments": {
        "all": {"directions": ["et>en", "en>et", "en>el"]},
        "narrow": {"source": "et", "target": "en", "train": {"from": "all", "steps": 2}},
    },
}
LETTERS = {"el": 0x3B1, "ru": 0x430}


def write(project, name, rows, *languages):
    """Greek and Russian are English in other letters."""
    for code in languages:
        lines = list(read_lines(project.folder / f"demo/corpus.{code if code == 'et' else 'en'}"))
        letters = {97 + n: LETTERS[code] + n for n in range(26)} if code in LETTERS else {}
        text = "".join(f"{lines[n].lower() if letters else lines[n]}\n" for n in rows)
        write_text(project.folder / f"raw/{name}.{code}", text.translate(letters))


@pytest.fixture(scope="module")
def run(tmp_path_factory, trainer):
    project = Project.demo(tmp_path_factory.mktemp("languages"))
    write(project, "rows", range(150), "et", "en", "el")
    (project.folder / "config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    project.run("--cores", "1")
    return project


def lines(project, *patterns):
    paths = (path for each in patterns for path in project.results.glob(f"data/split/*/{each}.*"))
    return {line for path in paths for line in read_lines(path)}


def test_all_pairs_hold_out_the_same_rows_and_none_trains_on_them(run):
    assert len(lines(run, "test")) == len(lines(run, "dev")) == 3 * 5
    assert not lines(run, "dev", "test") & lines(run, "train")


def test_each_direction_is_scored_and_the_set_has_their_mean(run):
    scores = read_json(run.results / "models/all/scores.json")
    own = [scores[f"test.{each}"] for each in ("et-en", "en-et", "en-el")]
    assert scores["test"]["chrf"] == pytest.approx(sum(e["chrf"] for e in own) / 3, abs=1e-3)
    assert all(0 <= each["wrong_language"] <= 1 for each in own)
    assert read_json(run.results / "models/narrow/scores.json").keys() == {"dev", "test"}
    assert "`en>el`" in (run.results / "models/all/README.md").read_text()
    assert "en-el" in (run.results / "report.html").read_text()


def test_the_wide_table_has_a_row_for_each_system(run):
    table = run.run("nmtflow", "scores", "--wide", "--against", "all", "--format", "csv")
    header, together, narrow = (
        row.split(",") for row in table.splitlines() if not row.startswith("warning")
    )
    assert header[:5] == ["name", "test et-en", "test en-et", "test en-el", "test mean"]
    assert all(together) and narrow[1] and narrow[2:5] == [""] * 3


def test_a_model_is_told_its_direction_unless_it_has_only_one(run):
    models = run.results / "models"
    with pytest.raises(UserError, match="Choose one with --from and --to"):
        Translator(models / "all")
    sources = list(read_lines(run.results / "data/split/el-en/test.en"))
    found = Translator(models / "all", target="el").translate(sources)
    assert list(found) == list(read_lines(models / "all/test.en-el.hyp"))
    assert Translator(models / "narrow").translate("Tere!")


def test_a_new_language_prepares_only_its_pairs_and_spoils_no_set(run, tmp_path):
    project, before = run.copy_to(tmp_path), lines(run, "dev", "test")
    write(project, "more", range(100, 300), "en", "ru")
    project.configure(target=["et", "en", "el", "ru"])
    wanted = "results/data/split/en-ru/stats.json"
    done = project.run(wanted, "results/data/split/en-et/stats.json", "--cores", "1")
    assert "split-en-ru" in done and "en-et" not in done.replace(wanted, "")
    assert before < lines(project, "dev", "test")
    assert not lines(project, "dev", "test") & lines(project, "train")
