"""The `report` step: one page that opens with no network, and holds no script."""

import json
import platform
from collections.abc import Iterator, Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from nmtflow.data.options import MENDS
from nmtflow.data.words import relevant
from nmtflow.evaluate import marks
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report import card, corpora, curves, escaping, methods, resources, scores
from nmtflow.evaluate.report.analysis import Breakdown, examples
from nmtflow.evaluate.report.citations import Citations
from nmtflow.evaluate.report.escaping import Language, isolated
from nmtflow.evaluate.report.recipe import Recipe, config_for
from nmtflow.evaluate.report.run import (
    CorpusFile,
    ExternalRun,
    ReportedModel,
    Run,
    grouped,
)
from nmtflow.runtime import console
from nmtflow.runtime.files import read_json, read_lines, write_text
from nmtflow.runtime.paths import DataFolder

_LIBRARIES = (
    "nmtflow",
    "snakemake",
    "sacremoses",
    "subword-nmt",
    "sentencepiece",
    "ctranslate2",
    "sacrebleu",
)


def _dotted(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in changes.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text


def _versions(models: list[ReportedModel]) -> list[tuple[str, str]]:
    own = [(name, version(name)) for name in _LIBRARIES]
    trainers = [pair for m in models for pair in (m.training.get("versions") or {}).items()]
    return list(dict.fromkeys([*own, *trainers, ("Python", platform.python_version())]))


def _direction(
    direction: scores.Direction, split: Path, recipes: Mapping[str, Recipe], cite: Citations
) -> dict[str, Any]:
    """Return what the page shows of the systems of one direction."""
    # Systems that share their trainings have the same curves.
    ours = (each for each in direction.systems if each.models)
    trained = [group[0] for group in grouped(ours, "trainings")]
    data = DataFolder(str(split.parent))
    tokenizer = recipes[direction.first.name].settings.get("bleu_tokenizer", "auto")
    return {
        "scores": direction,
        "trained": trained,
        "charts": curves.charts([each.models for each in trained]),
        "examples": examples(direction, split),
        "breakdowns": {
            name: Breakdown([row.system for row in table.rows], name, data, tokenizer)
            for name, table in direction.tables.items()
            if name != "dev"
        },
        "methods": {
            each.name: methods.paragraph(
                recipes[each.chosen.name],
                each,
                [s for s in direction.systems if s is not each],
                cite,
            )
            for each in direction.ranked
        },
    }


def _warnings(
    models: list[ReportedModel], preparations: list[corpora.Preparation]
) -> Iterator[str]:
    for each in preparations:
        yield from each.stats["warnings"]
    for model in models:
        if advice := model.training.get("advice"):
            yield f"{model.trained_as}: {advice}"
        yield from model.warnings


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("nmtflow.evaluate.report"),
        autoescape=select_autoescape(["html", "css"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "duration": resources.duration,
        "isolated": isolated,
        "size": resources.size,
        "legend": marks.legend,
        "sentences": marks.sentences,
        "markdown": escaping.markdown,
        "fenced": escaping.fenced,
        "dotted": lambda changes: list(_dotted(changes)),
        "mend": MENDS.get,
        "reason": lambda key: corpora.REASONS.get(key, key),
    }
    return templates


def report(
    top: dict[str, Any],
    models: list[ReportedModel],
    external: list[ExternalRun],
    files: list[CorpusFile],
    files_of_splits: dict[str, list[str]],
    jobs: list[str],
    needs_spaces: bool,
    split: Path,
    comparison: list[Path],
    usage: Path,
    page: Path,
    without: list[str] = [],  # noqa: B006 (never changed)
) -> None:
    """Write the page, and the card of each model.

    `comparison` is one file or none. `without` names the experiments that were cancelled.
    """
    every = {model.name: model for model in models}
    found = [model for model in models if model.name not in without]
    runs: list[Run] = [*found, *external]
    metrics, preparations = top["metrics"], corpora.preparations(found)
    recipes = {model.name: Recipe(model, top, every, files_of_splits) for model in found}
    checksums = corpora.checksums(files)
    warnings = [
        f"{file.path} has changed or gone since the run was started, so it has no checksum."
        for file in files
        if file.path not in checksums
    ]
    warnings += [f"Left out, because cancelled: {', '.join(without)}."] if without else []
    warnings += _warnings(found, preparations)
    used, templates, cite = resources.jobs(usage, set(jobs)), _templates(), Citations()
    codes = top["source"], top["target"]
    languages = {code: Language.of(code, read_lines(split / f"test.{code}")) for code in codes}
    for model in found:
        more = {"languages": languages, "versions": _versions([])}
        card.write(recipes[model.name], templates.get_template("card.md"), checksums, **more)
    directions = scores.directions(runs, read_json(comparison[0]) if comparison else {}, metrics)
    html = templates.get_template("page.html").render(
        models=found,
        languages=languages,
        directions=[_direction(each, split, recipes, cite) for each in directions],
        bibtex=cite.bibtex(),
        metrics={name: METRICS[name] for name in metrics},
        level=scores.LEVEL,
        warnings=relevant(dict.fromkeys(warnings), needs_spaces),
        preparations=preparations,
        jobs=used,
        memory_share=resources.memory_share(used),
        top=top,
        config=yaml.safe_dump(config_for(top, found), sort_keys=False, allow_unicode=True),
        versions=_versions(found),
        checksums=[corpora.as_sha256sum(path, sha) for path, (sha, _) in checksums.items()],
        today=date.today(),
    )
    write_text(page, html)
    console.tell_result(f"The report is {page}")
