"""The `report` step: one page that opens with no network, and holds no script."""

import json
import platform
from collections.abc import Iterator, Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from nmtflow import console
from nmtflow.corpus.words import relevant
from nmtflow.report import corpora, curves, resources, scores
from nmtflow.report.examples import examples
from nmtflow.report.language import Language, isolated
from nmtflow.report.run import CorpusFile, ReportedModel, grouped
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


def _config(settings: str, models: list[ReportedModel]) -> str:
    """Return a config.yaml that makes these models, with a sweep's runs spelt out."""
    changes = {model.name: model.changes for model in models}
    if changes == {"baseline": {}}:
        return settings
    return settings + yaml.safe_dump({"experiments": changes}, sort_keys=False, allow_unicode=True)


def _versions(models: list[ReportedModel]) -> list[tuple[str, str]]:
    own = [(name, version(name)) for name in _LIBRARIES]
    trainers = [pair for m in models for pair in (m.training.get("versions") or {}).items()]
    return list(dict.fromkeys([*own, *trainers, ("Python", platform.python_version())]))


def _direction(
    models: list[ReportedModel], comparison: dict[str, Any], split: Path
) -> dict[str, Any]:
    """Return what the page shows of the models of one direction. The first is the baseline."""
    tables = scores.tables(models, comparison)
    # Experiments that share a training have the same curves.
    trained = list({model.trained_as: model for model in models}.values())
    return {
        "models": models,
        "tables": tables,
        "by_set": scores.by_set(tables),
        "trained": trained,
        "charts": curves.charts(trained),
        "examples": examples(models, split),
    }


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("nmtflow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "duration": resources.duration,
        "isolated": isolated,
        "size": resources.size,
        "dotted": lambda changes: list(_dotted(changes)),
        "reason": lambda key: corpora.REASONS.get(key, key),
    }
    return templates


def report(
    models: list[str],
    settings: str,
    files: list[str],
    split: Path,
    comparison: list[Path],
    usage: Path,
    page: Path,
    jobs: list[str] = [],  # noqa: B006 (never changed)
    needs_spaces: bool = True,
    without: list[str] = [],  # noqa: B006
) -> None:
    """Write the page.

    `models` and `files` are JSON, `settings` is YAML, and `comparison` is one file or none.
    `without` names the experiments that were cancelled.
    """
    found = [m for m in map(ReportedModel.model_validate_json, models) if m.name not in without]
    top = yaml.safe_load(settings)
    compared = read_json(comparison[0])["experiments"] if comparison else {}
    preparations = corpora.preparations(found)
    checksums, warnings = corpora.checksums(list(map(CorpusFile.model_validate_json, files)))
    warnings += [f"Left out, because cancelled: {', '.join(without)}."] if without else []
    warnings += [warning for each in preparations for warning in each.stats["warnings"]]
    warnings += [f"{m.trained_as}: {advice}" for m in found if (advice := m.training.get("advice"))]
    warnings += [warning for model in found for warning in model.tokenizer_warnings]
    used = resources.jobs(usage, set(jobs))
    codes = top["source"], top["target"]
    languages = {code: Language.of(code, read_lines(split / f"test.{code}")) for code in codes}
    template = _templates().get_template("page.html")
    html = template.render(
        models=found,
        languages=languages,
        directions=[_direction(group, compared, split) for group in grouped(found, "target")],
        metrics=scores.METRICS,
        level=scores.LEVEL,
        warnings=relevant(dict.fromkeys(warnings), needs_spaces),
        preparations=preparations,
        jobs=used,
        memory_share=resources.memory_share(used),
        top=top,
        config=_config(settings, found),
        versions=_versions(found),
        checksums=checksums,
        today=date.today(),
    )
    write_text(page, html)
    console.tell(f"The report is {page}")
