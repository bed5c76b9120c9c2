"""Which text and settings each stage's results depend on.

Snakemake compares only a rule's own params, and takes a result as current when the files between
it and a changed step are missing, as they are after a failure or a cancellation. So every rule
carries, as a param, a digest of its own settings and of all those before it.

Defaults are left out, so that a release that adds a key makes nobody's results stale.
"""

from nmtflow.config.schema import Config
from nmtflow.config.section import Section
from nmtflow.corpus.find import Corpora, Corpus
from nmtflow.project.state import content_digest
from nmtflow.runtime.files import digest


def _identity(corpora: list[Corpus]) -> object:
    # By content. Dates would miss a file replaced by an older one, and take a touch for a change.
    return [
        [
            corpus.model_dump(exclude={"files"}, exclude_defaults=True),
            [content_digest(file.path) for file in corpus.files],
        ]
        for corpus in corpora
    ]


def _chosen(section: Section) -> object:
    return section.model_dump(exclude_defaults=True)


def lineage(
    config: Config, corpora: Corpora, held_out_by: str | None = None, backwards: bool = False
) -> dict[str, str]:
    """By stage. `held_out_by` is the lineage of another split, whose dev and test this one uses."""
    own = {name: _identity(each) for name, each in corpora.own.items()}
    drawn = [size for size in (config.dev, config.test) if isinstance(size, int)]
    stages: dict[str, object] = {
        "concatenate": [config.source, config.target, _identity(corpora.train)],
        "split": [own, drawn, config.seed, _chosen(config.clean)],
        "filter": _chosen(config.filter),
        "bpe": _chosen(config.bpe),
        "train": config.train.model_dump(include={"preset", "steps", "seed", "options"}),
        "translate": _chosen(config.translate),
    }
    if held_out_by:
        stages["split"] = [stages["split"], held_out_by]
    if backwards:
        stages["train"] = [stages["train"], "backwards"]
    digests, before = {}, ""
    for stage, settings in stages.items():
        digests[stage] = before = digest([before, settings])
    return digests
