"""Which project a command is about."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from nmtflow.cluster.ledger import Ledger
from nmtflow.config.cluster import Cluster
from nmtflow.config.experiments import merged
from nmtflow.config.load import load, read_config, read_yaml
from nmtflow.config.schema import Config
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import SNAKEFILES, expanded

if TYPE_CHECKING:
    from nmtflow.plan.project import Graph


@dataclass(frozen=True)
class Target:
    configfiles: list[str]
    for_snakemake: list[str]
    """Further arguments, as in `--config seed=2 --set-resources train:mem_mb=900`."""

    def graph(self, fetch: bool = False) -> "Graph":
        from nmtflow.workflow.preview import graph_for  # Slow to import.

        if not any(Path(name).exists() for name in SNAKEFILES):
            self._refuse_other_folder()
        for file in self.configfiles:
            read_yaml(Path(file))  # Snakemake would answer a missing one with a traceback.
        files = ["--configfile", *self.configfiles] if self.configfiles else []
        return graph_for([*self.for_snakemake, *files], fetch)

    def _refuse_other_folder(self) -> None:
        if not (self.configfiles or Path("config.yaml").exists()):
            above = [each for each in Path.cwd().parents if (each / "config.yaml").exists()]
            where = f"Go to {above[0]}." if above else "Go to one, or make one with `nmtflow init`."
            raise UserError(f"{Path.cwd()} is not a project: it has no config.yaml.\n{where}")

    def output(self) -> str:
        output = Config.model_fields["output"].default
        for file in self.configfiles or ["config.yaml"]:
            written = read_yaml(Path(file))
            output = (isinstance(written, dict) and written.get("output")) or output
        for word in self.for_snakemake:
            output = word.removeprefix("output=") if word.startswith("output=") else output
        return os.path.normpath(expanded(str(output)))

    def cluster(self) -> Cluster:
        """Return the `cluster` keys of the site and of any project, whatever its other keys are."""
        files = self.configfiles or ["config.yaml"] * Path("config.yaml").is_file()
        keys: object = {}
        for file in files:
            keys = merged(keys, read_config(Path(file)).get("cluster"))
        for word in (word for word in self.for_snakemake if word.startswith("cluster=")):
            try:
                keys = merged(keys, yaml.safe_load(word.removeprefix("cluster=")))
            except yaml.YAMLError:
                raise UserError(f"--config needs cluster={{KEY: VALUE}}, not {word!r}.") from None
        required = {"source": "et", "target": "en", "corpora": ["none"]}
        return load(required | {"cluster": keys}, " with ".join(files) or "--config").cluster

    def ledger(self) -> Ledger:
        """Find the ledger by `output` alone, because jobs go on even if the config is broken."""
        try:
            self._refuse_other_folder()
            return Ledger(self.output())
        except UserError:
            if self.configfiles or len(ledgers := Ledger.all()) != 1:
                raise
            return ledgers[0]
