"""Minute published models, and a corpus in a language whose letters none of them has."""

from pathlib import Path

import yaml
from projects import Project

from nmtflow.runtime.locations import bundled

HELPERS = Path(__file__).parent / "train/finetuning"
FAMILIES = ("marian", "nllb", "m2m", "mbart50", "mbart25", "t5", "mt5", "madlad")
LANGUAGE_MODELS = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3")
LANGUAGE_MODELS += ("translategemma",)
LEARNING_BY_HEART = {"learning_rate": 0.01, "decay_steps": 300, "warmup_steps": 10}
LEARNING_BY_HEART |= {"valid_steps": 100, "report_every": 100, "label_smoothing": 0}
LEARNING_BY_HEART |= {"dropout": 0, "tensorboard": False}

_CHEROKEE = {code: 0x13A0 + code % 80 for code in range(0x100) if chr(code).isalpha()}
SOURCES = (bundled("demo") / "corpus.en").read_text().splitlines()[:8]
TARGETS = [
    " ".join(word[:3] for word in line.split()).translate(_CHEROKEE)
    for line in (bundled("demo") / "corpus.et").read_text().splitlines()[:8]
]


def into_a_new_language(folder, **keys):
    """A project whose train, dev and test are the same few pairs."""
    project = Project.demo(folder)
    for name in ("few", "same"):
        for language, lines in {"en": SOURCES, "chr": TARGETS}.items():
            (project.folder / f"{name}.{language}").write_text("\n".join([*lines, ""]))
    config = {"source": "en", "target": "chr", "corpora": "few", "dev": "same", "test": "same"}
    config |= {"clean": {"drop_held_out": False}, "train": {"gpus": 0}}
    (project.folder / "config.yaml").write_text(yaml.safe_dump(config))
    project.configure(**keys)
    return project
