"""Lists what nmtflow has chosen for an experiment, for the plan and the report."""

from nmtflow.config.schema import Config
from nmtflow.model.parent import Parent
from nmtflow.plan import finetuning, recipes
from nmtflow.plan.sizing.formula import Workload
from nmtflow.plan.steps import TOKENIZERS


def choices(config: Config, parent: Parent | None, work: Workload) -> list[recipes.Choice]:
    """Return what `auto` chose, or what follows from the parent, and why."""
    corpus = work.corpus_size
    if not corpus.tokens or (parent and parent.digest is None):
        return []  # They would follow from a guess.
    if parent:
        return finetuning.choices(config.train, parent, corpus) if config.train.steps else []
    stage, found = TOKENIZERS[config.chosen_tokenizer].stage, recipes.choices(config.train, corpus)
    if getattr(getattr(config, stage.section), str(stage.size_key)) != "auto":
        return found
    size = f"{work.size:,} as `{stage.section}.{stage.size_key}`"
    why = f"a larger one would be learnt less well from {corpus.pairs:,} pairs"
    return [recipes.Choice("vocabulary", size, why), *found]
