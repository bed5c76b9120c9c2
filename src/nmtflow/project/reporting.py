"""The config and the layout of a project, as the steps `compare` and `report` need them."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from nmtflow.config.corpus import CorpusEntry, is_url
from nmtflow.config.schema import Config
from nmtflow.corpus.download import shown_url
from nmtflow.project.project import Project
from nmtflow.project.state import content_digest
from nmtflow.report.run import CorpusFile, Model

# Keys that change no result, and so must not change the report either.
_WHERE_AND_HOW: dict[str, Any] = {
    "output": True,
    "check": True,
    "cluster": True,
    "train": {"gpus", "nodes", "device"},
}


def _entry(entry: CorpusEntry | int) -> object:
    """As users write it, but without the secrets of a URL: the report is for others to see."""
    if isinstance(entry, int):
        return entry
    keys = entry.model_dump(mode="json", exclude_defaults=True)
    for key in keys.keys() & {"path", "source", "target"}:
        keys[key] = shown_url(keys[key]) if is_url(keys[key]) else keys[key]
    return keys["path"] if list(keys) == ["path"] else keys


def _settings(config: Config) -> dict[str, Any]:
    """With every default spelt out, since a later release may have others."""
    return config.model_dump(mode="json", exclude={**_WHERE_AND_HOW, "experiments": True}) | {
        "corpora": list(map(_entry, config.corpora)),
        "dev": _entry(config.dev),
        "test": _entry(config.test),
        "extra_tests": {name: _entry(entry) for name, entry in config.extra_tests.items()},
    }


def _changes(top: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, value in own.items():
        if key not in top or value != top[key]:
            nested = isinstance(value, dict) and isinstance(top.get(key), dict)
            changes[key] = _changes(top[key], value) if nested else value
    return changes


def compared(project: Project) -> dict[str, str]:
    """The target language of each experiment that is not alone in its direction."""
    targets = {name: each.config.target for name, each in project.experiments.items()}
    counts = Counter(targets.values())
    return {name: target for name, target in targets.items() if counts[target] > 1}


def settings(project: Project) -> str:
    """The top level as YAML."""
    return yaml.safe_dump(_settings(project.config), sort_keys=False, allow_unicode=True)


def models(project: Project) -> list[str]:
    """Each one's JSON apart, since Linux limits one argument to 128 KB."""
    top = _settings(project.config)
    return [
        Model(
            name=name,
            source=each.config.source,
            target=each.config.target,
            changes=_changes(top, _settings(each.config)),
            trained_as=each.trained_as,
            folder=Path(each.model),
            stats=Path(each.text, "stats.json"),
            filtered=Path(each.filtered, "filtered/stats.json"),
        ).model_dump_json()
        for name, each in project.experiments.items()
    ]


def corpus_files(project: Project) -> list[str]:
    everything = [project.top, *project.experiments.values()]
    corpora = (c for e in everything for c in [*e.corpora.train, *e.corpora.own_corpora()])
    paths = dict.fromkeys(file.path for corpus in corpora for file in corpus.files)
    return [CorpusFile(path=path, content=content_digest(path)).model_dump_json() for path in paths]


def data_jobs(project: Project) -> list[str]:
    """This config's data, as `dataVARIANT` and `bpeVARIANT-MERGES`; jobs' names end likewise."""
    everything = [project.top, *project.experiments.values()]
    merges = {f"bpe{each.variants['filter']}-{each.config.bpe.merges}" for each in everything}
    return sorted({f"data{variant}" for variant in project.variants} | merges)
