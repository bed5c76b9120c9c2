"""An Arabic-English project full of markup. Its data is really prepared; its models are made up."""

import random
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from ctranslate2 import specs
from projects import AWKWARD_NAME, Project

from nmtflow.cli.init import init
from nmtflow.evaluate.compare import compare
from nmtflow.evaluate.report import scores
from nmtflow.evaluate.report.page import report
from nmtflow.evaluate.scoring import score
from nmtflow.plan import reporting
from nmtflow.plan.project import Project as Settings
from nmtflow.runtime.files import read_json, read_lines, write_json, write_text

CACHE = Path("results/data/work/statistics")
MARKUP = "<script>document.title='ran'</script><img src=x.png onerror=\"document.title='ran'\">"
ARABIC = ["القطة", "تجلس", "على", "الكرسي", "في", "البيت", "الكبير", "كل", "صباح", "مع", "الولد"]
ENGLISH = ["cat", "sits", "on", "chair", "in", "house", "big", "every", "morning", "with", "boy"]
CORPUS = "<img src=y.png> أخبار\\"
OUTSIDE = "=R&D_1 100% <img src=z.png> | [a]*"
CONFIG = {
    "source": "ar",
    "target": "en",
    "corpora": ["raw"],
    "dev": 10,
    "test": 30,
    "train": {"preset": "small", "options": {"note": "</pre></style>" + MARKUP}},
    "experiments": {
        "baseline": {},
        "same": {"translate": {"beam": 5}},
        "good": {"train": {"preset": "big"}},
        "bad": {"bpe": {"merges": 50}},
        "grid": {"sweep": {"bpe.merges": [8000, 16000], "train.seed": [1, 2, 3]}},
        "back": {"source": "en", "target": "ar"},
        "back-too": {"source": "en", "target": "ar", "train": {"seed": 2}},
    },
    "metrics": ["bleu", "chrf", "ter"],
    "systems": {OUTSIDE: {"test": "outside.en"}},
}


def _write_corpus(folder):
    chance, sides = random.Random(1), ([], [])
    for number in range(150):
        words = chance.choices(range(len(ARABIC)), k=8 + number % 4)
        for side, vocabulary in zip(sides, (ARABIC, ENGLISH), strict=True):
            # The Arabic starts with, and mostly consists of, letters that run left to right.
            side.append(f"{MARKUP * (number % 3 == 0)} {' '.join(vocabulary[w] for w in words)}.")
    for language, side in zip(("ar", "en"), sides, strict=True):
        lines = [*side, f"\x1b[1m{side[0]}", *side[1:40], MARKUP, *["Tom & Jerry"] * 120]
        write_text(folder / "raw" / f"{CORPUS}.{language}", "".join(f"{x}\n" for x in lines))


def _write_miniature(folder):
    """A model with 1,200 parameters in its tied embeddings, and no layer."""
    model = specs.TransformerSpec.from_config((0, 0), 1, pre_norm=False)
    weights = np.ones((300, 4), np.float32)
    model.encoder.embeddings[0].weight = model.decoder.embeddings.weight = weights
    model.decoder.projection.weight = weights
    model.register_source_vocabulary(subwords := list(map(str, range(300))))
    model.register_target_vocabulary(subwords)
    model.validate()
    model.optimize()
    folder.mkdir()
    model.save(str(folder))


def _invent_model(experiment):
    chance = random.Random(experiment.trained_as)
    wrong = {"good": 0.02, "bad": 0.7}.get(experiment.name, 0.3)
    folder, language = Path(experiment.model), experiment.config.target
    references = [Path(f"results/data/split/{name}.{language}") for name in ("dev", "test")]
    hypotheses = [folder / f"{path.stem}.hyp" for path in references]
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        lines = (
            " ".join(word for word in line.split() if "<" in word or chance.random() > wrong)
            for line in read_lines(reference)
        )
        write_text(hypothesis, "".join(f"{line}\n" for line in lines))
    score(experiment.scored, folder / "scores.json", CONFIG["metrics"], "auto", CACHE)
    points = [
        {"step": n * 100, "loss": wrong + 8 / n**0.5, "accuracy": n / 8, "learning_rate": 1e-3 / n}
        for n in range(1, 400)
    ]
    training = {"step": 39_900, "train": points, "dev": points[::40], "devices": MARKUP}
    shutil.copytree("miniature", folder / "ctranslate2")
    write_json(folder / "speed.json", {"format": 1, "lines": 2000, "cpu_seconds": 1.5})
    write_json(folder / "training.json", training | {"versions": {"torch": "2.13.0"}})


def _make_report(config):
    settings = Settings(config, "config.yaml")
    evaluation, comparison = settings.evaluation, Path("results/comparison.json")
    if systems := evaluation.systems:
        compare(comparison, evaluation.runs, systems, evaluation.metrics, "auto", CACHE)
    page = Path(f"results/report-{len(settings.experiments)}.html").absolute()
    report(
        models=reporting.models(settings),
        top=reporting.top_level(settings),
        files=reporting.corpus_files(settings),
        comparison=[comparison] if systems else [],
        external=reporting.external(settings),
        files_of_splits=reporting.files_of_splits(settings),
        needs_spaces=True,
        usage=Path("results/usage"),
        jobs=reporting.jobs(settings),
        page=page,
    )
    return page


def _invent_system(system):
    lines = (" ".join(x.split()[1:]) for x in read_lines(Path("results/data/split/test.en")))
    write_text(hypothesis := Path(system.folder, "test.hyp"), "".join(f"{x}\n" for x in lines))
    score(system.scored, hypothesis.with_name("scores.json"), CONFIG["metrics"], "auto", CACHE)


@pytest.fixture(scope="session")
def marked_up(tmp_path_factory):
    """The project, with `.pages` by the number of their models."""
    project = Project(tmp_path_factory.mktemp("report") / AWKWARD_NAME)
    init(project.folder, demo=False)
    _write_corpus(project.folder)
    (project.folder / "outside.en").write_text("Not read here.")
    (project.folder / "config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    project.run("results/data/filtered/stats.json", "--cores", "1")
    with chdir(project.folder):
        _write_miniature(Path("miniature"))
        settings = Settings(CONFIG, "config.yaml")
        for experiment in settings.experiments.values():
            _invent_model(experiment)
        _invent_system(*settings.lineage.external)
        alone = _make_report(CONFIG | {"experiments": {}, "systems": {}})
        project.pages = {1: alone, 12: _make_report(CONFIG)}
        runs = [*reporting.models(settings), *reporting.external(settings)]
        compared = read_json(Path("results/comparison.json"))
        project.directions = scores.directions(runs, compared, CONFIG["metrics"])
    project.config, project.markup, project.corpus = CONFIG, MARKUP, CORPUS
    project.outside = OUTSIDE
    return project
