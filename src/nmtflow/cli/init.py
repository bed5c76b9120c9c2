"""Makes a project folder that uses the installed workflow."""

import shlex
from pathlib import Path

from nmtflow.config import json_schema
from nmtflow.errors import UserError
from nmtflow.locations import bundled
from nmtflow.runtime.files import publish, write_text

_SNAKEFILE = """\
# Runs the installed nmtflow on the config.yaml in this folder.
from nmtflow import snakefile

workflow.include(snakefile(), overwrite_default_target=True)
"""

_CONFIG = f"""\
# yaml-language-server: $schema={json_schema.FILE}
source: et          # the language to translate from
target: en          # and the one to translate into
corpora: [corpus]   # a folder that holds NAME.et and NAME.en; or globs, files, prefixes or URLs
defaults: 2         # the corpus decides the vocabulary, the model and its training

# Everything else is optional. These are the keys most often changed, with their defaults.
# dev: 2000
# test: 2000
# train: {{gpus: 1}}         # 0 chooses a model that a CPU can finish
# cluster:
#   account:
#   partition:              # if blank, one that fits each job
#   gpu: {{partition: }}      # for the training
"""


def _files(demo: bool) -> dict[str, bytes]:
    files = {
        "Snakefile": _SNAKEFILE.encode(),
        "config.yaml": bundled("config.yaml").read_bytes() if demo else _CONFIG.encode(),
        "slurm/config.yaml": bundled("profiles/slurm/config.yaml").read_bytes(),
        "lsf/config.yaml": bundled("profiles/lsf/config.yaml").read_bytes(),
    }
    if demo:
        files |= {
            f"demo/{path.name}": path.read_bytes() for path in bundled("demo").glob("corpus.*")
        }
    return files


def init(folder: Path, demo: bool) -> str:
    """Add the project's files to `folder`, overwriting only the schema. Return what to do next."""
    files = {folder / name: content for name, content in _files(demo).items()}
    config = folder / "config.yaml"
    try:
        if own_config := config.exists() and not demo:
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
    edit = [] if demo or own_config else ["# name your languages and corpora in config.yaml"]
    kept = ", with the config.yaml that it had" if own_config else ""
    steps = [
        *[f"cd {shlex.quote(str(folder))}"] * (folder != Path()),
        *edit,
        "snakemake --cores all       # here",
        "snakemake --profile slurm   # or on the cluster",
    ]
    return "\n  ".join([f"{folder.absolute()} is a project{kept}. Next:", *steps])
