"""The corpora and the cleaning of a rehearsal, whose pairs are so few that none may be dropped."""

import json
import shlex
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.filtering import SCORE_PAIRS
from nmtflow.runtime.files import write_text

# So that there are merges to learn and subwords to search, even if no corpus could be read.
_FILLER = [[" ".join(ascii_lowercase), "A small sample, and another small sample."]] * 2
_HELD_OUT_PAIRS = 4
_SAMPLE = {"path": "sample.jsonl", "columns": [1, 2]}
# Short, since an untrained model writes up to its limit, and in no language, so as to suit both.
_MONOLINGUAL, _MONOLINGUAL_TEXT = "monolingual.txt", "a b\nb c d\nd a\n"


def held_out(number: int) -> dict[str, Any]:
    return {"path": f"held-out-{number}.jsonl", "columns": [1, 2]}


def _filters(project: Project, experiment: Experiment) -> dict[str, Any]:
    """Return the keys that make an experiment's filters run, and keep every pair."""
    keys: dict[str, Any] = {}
    for scorer in project.lineage.scorers(experiment):
        if scorer.step is SCORE_PAIRS:
            keys |= {"min_similarity": -1, "similarity_model": str(scorer.folder.absolute())}
        else:
            own = shlex.join(["bash", "-o", "pipefail", "-c", scorer.written])
            command = f"cd {shlex.quote(str(Path.cwd()))} && {own} | sed 's/^\\s*0\\s*$/1/'"
            keys["command"] = f"{command} # {scorer.digest}"  # An edited script is tried again.
    return keys


def top_level(project: Project) -> dict[str, Any]:
    config = project.config
    sets = ["dev", "test", *config.extra_tests]
    own = list(map(held_out, range(len(sets))))
    drops = {key: False for key, value in config.clean if isinstance(value, bool)}
    return {
        "source": config.source,
        "target": config.target,
        "corpora": [_SAMPLE],
        "dev": own[0],
        "test": own[1],
        "extra_tests": dict(zip(sets[2:], own[2:], strict=True)),
        "clean": drops | _filters(project, project.top),
        "filter": {"max_tokens": 1000, "max_ratio": 1000},
    }


def changes(project: Project, experiment: Experiment, models: dict[str, str]) -> dict[str, Any]:
    """Return what an experiment changes. `models` names the rehearsal of each one before it."""
    found: dict[str, Any] = {}
    if (own := _filters(project, experiment)) and own != _filters(project, project.top):
        found["clean"] = own
    if experiment.mixing:
        found["corpora"] = [
            _SAMPLE | {"repeat": 2, "tag": any(w.tagged for w in experiment.mixing)}
        ]
    for synthesis in project.lineage.synthetic[experiment.name].values():
        is_backwards = synthesis.experiment.config.source == experiment.config.target
        entry = {"back_translate" if is_backwards else "forward_translate": _MONOLINGUAL}
        entry |= synthesis.entry.model_dump(include={"sample"}, exclude_defaults=True)
        found["corpora"].append(
            entry | {"with": models[synthesis.experiment.name], "drop_loops": False}
        )
    return found


def write(folder: Path, config: dict[str, Any], sample: list[list[str]]) -> None:
    """Write the files that the config names."""
    records = [json.dumps(pair) + "\n" for pair in [*sample, *_FILLER]]
    texts = {_MONOLINGUAL: _MONOLINGUAL_TEXT, config["corpora"][0]["path"]: "".join(records)}
    for own in (config["dev"], config["test"], *config["extra_tests"].values()):
        texts[own["path"]] = "".join(records[:_HELD_OUT_PAIRS])
    for name, text in texts.items():
        write_text(folder / name, text)
