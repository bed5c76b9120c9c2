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
from nmtflow.evaluate.report.wide import WideTable
from nmtflow.runtime import console
from nmtflow.runtime.files import read_json, read_lines, write_text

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


def _directions(
    directions: list[scores.Direction],
    tokenizer: str,
    recipes: Mapping[str, Recipe],
    cite: Citations,
) -> Iterator[dict[str, Any]]:
    """Yield what the page shows of each direction. A model's curves and methods stand once."""
    shown: set[str] = set()
    for direction in directions:
        new = [each for each in direction.ranked if each.name not in shown]
        shown |= {each.name for each in new}
        # Systems that share their trainings have the same curves.
        trained = [g[0] for g in grouped((e for e in direction.systems if e in new), "trainings")]
        yield {
            "scores": direction,
            "trained": trained,
            "charts": curves.charts([each.models for each in trained]),
            "examples": examples(direction, len(directions)),
            "breakdowns": {
                name: Breakdown([row.system for row in table.rows], name, tokenizer)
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
                for each in new
            },
        }


def _languages(runs: list[Run], models: list[ReportedModel]) -> dict[str, Language]:
    """Return every language, with the writing direction of some text in it."""
    texts = {
        c: p.stats.with_name(f"train.{c}") for m in models for p in m.pairs for c in p.languages
    }
    for each in sorted((e for run in runs for e in run.sets), key=lambda e: e.held_out == "test"):
        texts |= {each.source: each.source_file, each.target: each.reference}
    return {code: Language.of(code, read_lines(path)) for code, path in texts.items()}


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
    languages = _languages(runs, found)
    for model in found:
        more = {"languages": languages, "versions": _versions([])}
        card.write(recipes[model.name], templates.get_template("card.md"), checksums, **more)
    directions = scores.directions(runs, read_json(comparison[0]) if comparison else {}, metrics)
    has_several = directions[2:] or any(model.directions[1:] for model in found)
    html = templates.get_template("page.html").render(
        models=found,
        languages=languages,
        directions=list(_directions(directions, top["bleu_tokenizer"], recipes, cite)),
        overview=WideTable(directions, metrics[0]) if has_several else None,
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
