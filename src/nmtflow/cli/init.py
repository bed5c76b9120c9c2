"""`nmtflow init` makes a project folder, whose config lists the public corpora it could use."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from nmtflow.config import json_schema
from nmtflow.config.corpus import MTDATA, SACREBLEU
from nmtflow.config.load import load
from nmtflow.data.fetch import mtdata, sacrebleu
from nmtflow.data.names import Languages
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_text
from nmtflow.runtime.locations import bundled

_SNAKEFILE = """\
# Runs the installed nmtflow on the config.yaml in this folder.
from nmtflow import snakefile

workflow.include(snakefile(), overwrite_default_target=True)
"""
_EXAMPLE = Languages("et", "en")
_FOR_SCORING = re.compile(r"(?i)test|dev($|[^e])|valid|ntrex|wmt_news|flores")
_CONFIG = """\
# yaml-language-server: $schema={schema}
source: {source:<12}# the language to translate from
target: {target:<12}# and the one to translate into
corpora: [corpus]   # a folder that holds NAME.{0} and NAME.{1}; or files, URLs or public names

# Everything else is optional. These are the keys most often changed, with their defaults.
# dev: 2000
# test: 2000
# train: {{gpus: auto}}      # 1 where there is a GPU; 0 chooses a model that a CPU can finish
# cluster:
#   account:
#   partition:              # if blank, one that fits each job
#   gpu: {{partition: }}      # for the training
"""


def _listed(heading: str, names: Iterable[str]) -> str:
    lines = "".join(f"#   {name}\n" for name in names)
    return lines and f"\n# {heading}\n{lines}"


def _public(languages: Languages) -> str:
    """Return comments that list the public test sets and corpora."""
    tests = [SACREBLEU + each.name for each in sacrebleu.listings(languages)]
    try:
        found = sorted((each.name for each in mtdata.listings(languages)), key=str.lower)
    except UserError as error:
        console.warn(f"the public corpora are not listed: {error}")
        found = []
    tests += [MTDATA + name for name in found if _FOR_SCORING.search(name.split("-")[1])]
    corpora = [name for name in (MTDATA + each for each in found) if name not in tests]
    # These are many, and most are small.
    corpora.sort(key=lambda name: bool(re.search(r"(?i)elr[ac]", name)))
    listed = _listed(f"Public test sets. Name one as in `test: {[*tests, ''][0]}`.", tests)
    listed += _listed(
        f"Public corpora. Name some as in `corpora: [{[*corpora, ''][0]}, ...]`.\n"
        "# Each has its own licence, many overlap, and the crawled ones take gigabytes.",
        corpora,
    )
    return listed or "\n# The public catalogues have nothing for these languages.\n"


def first_config(languages: Languages | None) -> str:
    """Return the text of the config. Without `languages`, it has an example's and lists nothing."""
    codes = languages or _EXAMPLE
    if languages:
        load({**codes._asdict(), "corpora": ["corpus"]}, "the choice of languages")
    # To YAML, the code of Norwegian means false.
    source, target = (f'"{code}" ' if code.lower() == "no" else f"{code} " for code in codes)
    text = _CONFIG.format(*codes, schema=json_schema.FILE, source=source, target=target)
    return text + _public(languages) if languages else text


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
