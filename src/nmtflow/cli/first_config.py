"""Writes the config.yaml of a new project, with the public corpora for its languages."""

import re
from collections.abc import Iterable

from nmtflow.config import json_schema
from nmtflow.config.corpus import MTDATA, SACREBLEU
from nmtflow.config.load import load
from nmtflow.data.fetch import mtdata, sacrebleu
from nmtflow.data.names import Languages
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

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
    corpora.sort(
        key=lambda name: bool(re.search(r"(?i)elr[ac]", name))
    )  # Many, and most are small.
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
