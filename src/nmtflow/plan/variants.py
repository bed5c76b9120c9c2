"""Names the folders of an experiment's data.

A stage whose settings are the top level's writes to `data/`. Any other writes to `data-XXXXXXXX/`.
That ending is its *variant*: a digest of the settings that differ up to there, so that experiments
that agree share the folder.
"""

from collections.abc import Mapping

from nmtflow.config.results import marked_keys
from nmtflow.config.schema import Config
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import Stage
from nmtflow.plan.steps.finetuning import FROM_PARENT
from nmtflow.runtime.files import digest


def _naming(config: Config, stage: Stage) -> object:
    """Return the settings that name a stage's folder. A tokenizer's size has its own place."""
    marked = marked_keys(Config)
    if stage.size_key:
        marked[stage.section][stage.size_key] = True
    own = config.model_dump(include={stage.section}, exclude=marked, exclude_defaults=True)
    return own if any(own.values()) else {}


def variants(
    config: Config, top: Config, more: Mapping[Stage, Mapping[str, object]]
) -> dict[Stage, str]:
    """Return the variant of each stage of the data, for every tokenizer.

    `more` has what else sets a stage apart from the top level's, beside its section.
    """
    found: dict[Stage, str] = {}
    for way in (*TOKENIZERS.values(), FROM_PARENT):
        differing: dict[str, object] = {}
        for stage in way.stage.chain():
            is_changed = getattr(config, stage.section) != getattr(top, stage.section)
            if is_changed and (own := _naming(config, stage)) != _naming(top, stage):
                differing[stage.section] = own
            differing |= more.get(stage, {})
            found[stage] = f"-{digest(differing)[:8]}" if differing else ""
    return found
