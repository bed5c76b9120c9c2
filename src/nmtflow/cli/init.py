"""Makes a project folder that uses the installed workflow."""

import shlex
from pathlib import Path

from nmtflow.cli.first_config import first_config
from nmtflow.config import json_schema
from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_text
from nmtflow.runtime.locations import bundled

_SNAKEFILE = """\
# Runs the installed nmtflow on the config.yaml in this folder.
from nmtflow import snakefile

workflow.include(snakefile(), overwrite_default_target=True)
"""


def _files(config: bytes, demo: bool) -> dict[str, bytes]:
    files = {
        "Snakefile": _SNAKEFILE.encode(),
        "config.yaml": config,
        "slurm/config.yaml": bundled("profiles/slurm/config.yaml").read_bytes(),
        "lsf/config.yaml": bundled("profiles/lsf/config.yaml").read_bytes(),
    }
    if demo:
        files |= {
            f"demo/{path.name}": path.read_bytes() for path in bundled("demo").glob("corpus.*")
        }
    return files


def init(folder: Path, demo: bool, languages: Languages | None = None) -> str:
    """Add the project's files to `folder`, overwriting only the schema. Return what to do next."""
    written = bundled("config.yaml").read_bytes() if demo else first_config(languages).encode()
    files = {folder / name: content for name, content in _files(written, demo).items()}
    config = folder / "config.yaml"
    try:
        if own_config := config.exists() and not (demo or languages):
            del files[config]
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise UserError(f"{path} exists already. Move it away, or choose another folder.")
        for path, content in files.items():
            if not path.exists():
                with publish(path) as draft:
                    draft.write_bytes(content)
        write_text(folder / json_schema.FILE, json_schema.text())
    except OSError as error:
        raise UserError(f"cannot make a project in {folder}: {error}.") from None
    to_name = "corpora" if languages else "languages and corpora"
    edit = [] if demo or own_config else [f"# name your {to_name} in config.yaml"]
    kept = ", with the config.yaml that it had" if own_config else ""
    steps = [
        *[f"cd {shlex.quote(str(folder))}"] * (folder != Path()),
        *edit,
        "snakemake --cores all       # here",
        "snakemake --profile slurm   # or on the cluster",
    ]
    return "\n  ".join([f"{folder.absolute()} is a project{kept}. Next:", *steps])
