"""Writes a model's card: a README.md in the format of the Hugging Face Hub."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Template

from nmtflow.evaluate.marks import Marks
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report.citations import Citations
from nmtflow.evaluate.report.methods import Methods, signatures
from nmtflow.evaluate.report.recipe import Recipe
from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive, save_edited
from nmtflow.runtime.files import digest, write_text
from nmtflow.runtime.languages import base_language

FORMAT = 1


def _credit(recipe: Recipe) -> dict[str, Any]:
    """Return the licence and the name of the pretrained model from which it stems, if any."""
    inherited = recipe.model.folder / layout.HUGGINGFACE / layout.CARD
    if not inherited.exists():
        return {}
    return dict(next(yaml.safe_load_all(inherited.read_text(encoding="utf-8"))))


def _title(metric: str, marks: Marks) -> str:
    """Return the name under which the Hub shows a score, apart from the card's notes."""
    notes = [f"{marks.seen:,} of {marks.lines:,} lines seen in training"] * bool(marks.seen)
    notes += ["training text not known"] * bool(marks.unknown)
    return METRICS[metric].title + f" ({', '.join(notes)})" * bool(notes)


def _metadata(recipe: Recipe, metrics: list[str]) -> dict[str, Any]:
    model = recipe.model
    results = [
        {
            "task": {"type": "translation"},
            "dataset": {"type": name, "name": name, "config": f"{source}-{target}"},
            "metrics": [
                {
                    "type": m,
                    "name": _title(m, marks),
                    "value": marks.runs[0][m],
                    "args": {"signature": marks.runs[0][f"{m}_signature"]},
                }
                for m in metrics
            ],
        }
        for (name, source, target, *_), marks in zip(model.sets, model.marks, strict=True)
    ]
    codes = (code for each in model.directions for code in (each.source, each.target))
    return _credit(recipe) | {
        "language": list(map(base_language, dict.fromkeys(codes))),
        "pipeline_tag": "translation",
        "library_name": "ctranslate2",
        "tags": ["translation", "nmtflow"],
        "metrics": metrics,
        "model-index": [{"name": model.name, "results": results}],
    }


def _as_yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _with_checksum(text: str) -> str:
    return f"{text}<!-- nmtflow's card, format {FORMAT}, checksum {digest(text)} -->\n"


def _save_if_edited(archive: ModelArchive) -> None:
    """Copy a card to `replaced/` unless it is as nmtflow wrote it."""
    if not (path := archive.model / layout.CARD).is_file():
        return
    text = path.read_text(encoding="utf-8", errors="replace")
    if _with_checksum(re.sub(r"<!-- nmtflow's card.*\n\Z", "", text)) != text:
        save_edited(path, archive.output)


def write(
    recipe: Recipe, template: Template, files: Mapping[Path, tuple[str, str | None]], **more: Any
) -> None:
    """Write the card. `files` has the SHA-256 and any URL of each corpus file."""
    metrics, cite = recipe.settings["metrics"], Citations()
    known = ((path, *files[path]) for path in recipe.files if path in files)
    text = template.render(
        recipe=recipe,
        model=recipe.model,
        metadata=_as_yaml(_metadata(recipe, metrics)),
        sections=Methods(recipe, cite).sections,
        metrics={name: METRICS[name] for name in metrics},
        checksums="".join(f"{sha}  {url or recipe.paths.file(path)}\n" for path, sha, url in known),
        config=_as_yaml(recipe.config),
        signatures=signatures(recipe.model),
        bibtex=cite.bibtex(),
        **more,
    )
    _save_if_edited(archive := ModelArchive.of(recipe.model.folder))
    write_text(archive.model / layout.CARD, _with_checksum(f"{text}\n"))
    archive.keep(layout.CARD)
