"""Digests of the text and the settings that each stage's results depend on.

Snakemake compares only a rule's own params, and takes a result as current when the files between
it and a changed step are missing, as they are after a failure or a cancellation. So every rule
carries, as a param, a digest of its stage's settings and of all those before it.

Users' results are known by these digests. A change to how they are made runs everything again.
"""

from collections.abc import Mapping, Sequence

from nmtflow import tokenizers
from nmtflow.config.results import deciding
from nmtflow.config.schema import Config
from nmtflow.data.corpora import Corpora, Corpus, content_of
from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import CONCATENATE, SPLIT, Stage
from nmtflow.runtime.files import digest

# Top-level keys that a stage below takes in. Any other joins the first stage, and so all of them.
_PLACED = {
    *("source", "target", "dev", "test", "extra_tests", "seed", "tokenizer", "experiments"),
    *("metrics", "bleu_tokenizer", "comet_model"),
    *(step.stage.section for step in STEPS.values() if step.stage),
}


def identity(corpora: list[Corpus]) -> object:
    """Return what stands for some corpora in a digest: their options and their content.

    Dates would miss a file replaced by an older one, and take a touch for a change.
    """
    return [
        [
            corpus.model_dump(exclude={"files"}, exclude_defaults=True),
            [content_of(file) for file in corpus.files],
        ]
        for corpus in corpora
    ]


def _settings(stage: Stage, config: Config, corpora: Corpora) -> object:
    if stage is CONCATENATE:
        others = deciding(config, type(config).model_fields.keys() - _PLACED)
        return [config.source, config.target, identity(corpora.train), *filter(None, [others])]
    section = getattr(config, stage.section)
    own = deciding(section) | section.model_dump(include=stage.always_in_digest)
    if stage is SPLIT:
        sets = {name: identity(each) for name, each in corpora.held_out().items()}
        return [sets, list(config.drawn.values()), config.seed, own]
    if stage.size_key and config.chosen_tokenizer != tokenizers.DEFAULT:
        return [config.chosen_tokenizer, own]
    return own


def digests(
    stages: Sequence[Stage],
    config: Config,
    corpora: Corpora,
    more: Mapping[Stage, object],
    before: str = "",
) -> dict[Stage, str]:
    """Return the digest of each stage. `before` is that of the stage before the first.

    `more` has what else a stage depends on, such as the digest of another experiment.
    """
    found = {}
    for stage in stages:
        settings = _settings(stage, config, corpora)
        if more.get(stage):
            settings = [settings, more[stage]]
        found[stage] = before = digest([before, settings])
    return found
