"""The `report` step: one page that opens with no network."""

from importlib.metadata import version
from itertools import islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nmtflow import console
from nmtflow.files import read_json, read_lines, write_text

_EXAMPLES = 10
_LIBRARIES = ("nmtflow", "sacremoses", "subword-nmt", "ctranslate2", "sacrebleu")


def report(
    scores: Path,
    stats: Path,
    filtered: Path,
    source: Path,
    reference: Path,
    hypothesis: Path,
    settings: str,
    page: Path,
) -> None:
    """`settings` is the config as YAML; the three text files are the test set's."""
    templates = Environment(
        loader=PackageLoader("nmtflow.report", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["number"] = "{:,}".format
    lines = zip(*map(read_lines, (source, reference, hypothesis)), strict=True)
    html = templates.get_template("page.html").render(
        model=scores.parent.name,
        source=source.suffix[1:],
        target=reference.suffix[1:],
        scores=read_json(scores),
        stats=read_json(stats),
        filtered=read_json(filtered)["train"],
        examples=list(islice(lines, _EXAMPLES)),
        settings=settings,
        versions={name: version(name) for name in _LIBRARIES},
    )
    write_text(page, html)
    console.tell(f"The report is {page}")
