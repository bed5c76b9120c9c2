"""A project with the defaults, from raw text to translations of real text."""

import json

import pytest
import yaml
from projects import Project

from nmtflow import Translator
from nmtflow.runtime.files import read_lines

pytestmark = pytest.mark.usefixtures("quick_trainer")


def configure(project, **keys):
    least = {"source": "et", "target": "en", "corpora": ["demo/corpus"], "dev": 50, "test": 50}
    (project.folder / "config.yaml").write_text(yaml.safe_dump(least | keys))


@pytest.fixture(scope="module", params=["moses-bpe", "sentencepiece"])
def run(request, tmp_path_factory, trainer):
    project = Project.demo(tmp_path_factory.mktemp("defaults"))
    quick = {"enc_layers": 1, "hidden_size": 64, "transformer_ff": 128, "dropout": [0]}
    quick |= {"valid_steps": 200, "subword_dropout": 0, "r_drop": 0, "batch_size": 1024}
    train = {"steps": 400, "options": quick | {"dec_layers": 1, "learning_rate": 0.01}}
    configure(project, tokenizer=request.param, train=train)
    project.planned = project.run("nmtflow", "plan")
    project.run("--cores", "1")
    return project


@pytest.fixture(scope="module")
def translate(run):
    return Translator(run.model).translate


@pytest.fixture(scope="module")
def sources(run):
    return list(read_lines(run.results / "data/split/test.et"))


def test_the_plan_the_model_and_the_report_say_what_was_chosen(run):
    recorded = json.loads((run.model / "training.json").read_text())["auto"]
    assert [choice["what"] for choice in recorded] == ["vocabulary", "warm-up", "patience"]
    page = (run.results / "report.html").read_text()
    for choice in recorded:
        assert choice["why"] in run.planned and choice["why"] in page
    assert "All its steps take about" in run.planned


def test_status_the_log_and_the_report_show_it_learn(run):
    sample = run.jobs("status")["train-baseline"]["training"]["sample"]
    assert sample["chrf"] > 40
    assert f"chrF {sample['chrf']} on a sample of dev" in run.run("nmtflow", "status")
    assert (
        sample["lines"][0]["translation"] in (run.results / "logs/train-baseline.log").read_text()
    )
    assert "chrF on a sample of dev" in (run.results / "report.html").read_text()


def test_the_folder_reproduces_its_translations(run, translate, sources):
    assert list(translate(sources)) == list(read_lines(run.model / "test.hyp"))
    assert run.scores()["test"]["bleu"] > 30


def test_several_sentences_on_a_line(run, translate, sources):
    line = " ".join(sources[:4])
    assert translate(line) == " ".join(translate(sources[:4]))
    assert len(Translator(run.model, split_sentences=False).translate(line)) < len(translate(line))


@pytest.mark.parametrize(
    ("change", "has_case"), [(str.upper, str.isupper), (str.title, str.istitle)]
)
def test_another_case(translate, sources, change, has_case):
    plain, changed = list(translate(sources)), list(translate(map(change, sources)))
    assert sum(a.lower() == b.lower() for a, b in zip(plain, changed, strict=True)) >= 45
    assert sum(has_case(line.replace("'s", "").replace("'t", "")) for line in changed) >= 45


def test_what_must_be_copied_is(translate, sources):
    lines = ["***", "12:45", "https://example.org/A?b=1", ""]
    assert list(translate(lines)) == lines
    for span, line in zip(["{0}", "%s", "48213", "www.Example.org/X"], sources, strict=False):
        first, _, rest = line.partition(" ")
        assert translate(f"{first} {span} {rest}").count(span) == 1


def test_a_line_of_one_word_gives_no_loop(translate, sources):
    for translation in translate(line.split()[1] for line in sources):
        words = translation.lower().split()
        assert len(words) - len(set(words)) <= 2, translation


@pytest.mark.slow
@pytest.mark.parametrize("split_unknown", [False, True])
def test_known_characters_give_no_unknown_subword(project, split_unknown):
    project.shorten()
    for language in ("et", "en"):
        lines = (project.folder / f"demo/corpus.{language}").read_text().splitlines()[:50]
        (project.folder / f"own.{language}").write_text("".join(f"{x[::-1]}\n" for x in lines))
    configure(project, test="own", bpe={"merges": 2000, "split_unknown": split_unknown})
    project.run("data", "--cores", "1")
    folder = project.results / "data/bpe-2000"
    vocabulary = {line.split("\t")[0] for line in read_lines(folder / "vocab")}
    characters = set("".join(vocabulary))
    subwords = {each for each in (folder / "test.et").read_text().split() if {*each} <= characters}
    assert (subwords <= vocabulary) == split_unknown


def test_the_check_counts_its_warnings(project, trainer):
    configure(project, bpe={"merges": 20_000}, train={"preset": "tiny"})
    said = project.run("nmtflow", "check")
    assert said.splitlines()[-1].startswith("No error, but 1 warning.")
