"""A checked config and all that follows from it, for the rules to wire together."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from snakemake.settings.types import DeploymentMethod

from nmtflow.config.load import load
from nmtflow.config.syntax import check_syntax
from nmtflow.corpus.download import fetch_missing
from nmtflow.corpus.find import Corpora, find_corpora, local_files
from nmtflow.errors import UserError
from nmtflow.locations import expanded
from nmtflow.sizing import corpus, model, text
from nmtflow.trainer.environment import Environment
from nmtflow.workflow.lineage import lineage
from nmtflow.workflow.memory import first_seen

# Keys that change no result, and so must not change the report either.
_WHERE_AND_HOW: dict[str, Any] = {
    "output": True,
    "check": True,
    "cluster": True,
    "train": {"gpus", "nodes", "device"},
}


def _refuse_braces(corpora: Corpora) -> None:
    for path in local_files([*corpora.train, *corpora.own_corpora()]):
        if re.search(r"\{.*\}", path):
            raise UserError(f"Snakemake takes the braces in {path} for a wildcard.\nRename it.")


class Project:
    def __init__(self, raw: Mapping[str, Any], origin: str, fetch: bool = False) -> None:
        self.config = config = load(raw, origin)
        self.output = os.path.normpath(expanded(config.output))
        self.corpora = find_corpora(config)
        if fetch:
            fetch_missing(self.corpora)
        _refuse_braces(self.corpora)
        self.lineage = lineage(config, self.corpora)
        self.first_seen = first_seen(self.output)
        self.text_bytes = self.corpora.text_bytes()
        self.requests = {
            **corpus.requests(config, self.text_bytes),
            **text.requests(config, self.text_bytes),
            **model.requests(config, self.text_bytes),
        }
        self.trainer_environment = Environment.chosen_by(config.cluster)
        self.training_json = json.dumps(config.train.onmt_options(), sort_keys=True)
        self.settings_yaml = yaml.safe_dump(
            config.model_dump(mode="json", exclude=_WHERE_AND_HOW, exclude_none=True),
            sort_keys=False,
            allow_unicode=True,
        )


def open_project(workflow: Any) -> Project:
    """Exits on a mistake, which is the only way out of a Snakefile that prints no traceback."""
    files = [os.path.relpath(path) for path in workflow.overwrite_configfiles or ["config.yaml"]]
    fetch = workflow.is_main_process and not workflow.output_settings.dryrun
    try:
        if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
            raise UserError(
                "Snakemake would build conda environments that no step uses.\n"
                "Leave out --sdm conda and --use-conda. docs/cluster.md says how to use conda."
            )
        for file in files:
            check_syntax(Path(file))
        # Only if no --configfile is given, since Snakemake would merge this one under that.
        if not workflow.overwrite_configfiles:
            workflow.configfile("config.yaml")
        return Project(workflow.config, " with ".join(files), fetch)
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nNothing was run or queued.").report())
