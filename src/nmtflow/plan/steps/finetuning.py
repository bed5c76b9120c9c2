"""The step that puts text in a parent's subwords. Bytes and counts are in millions."""

from nmtflow.plan.sizing import published
from nmtflow.plan.sizing.formula import Formula, Workload
from nmtflow.plan.sizing.network import network
from nmtflow.plan.steps.declaration import SPLIT, Stage, Step, SubwordSteps

PARENT = Stage("parent", "filter", after=SPLIT)
"""The stage that a model with a parent has in place of the filter's and the tokenizer's."""


def _apply(work: Workload, threads: int) -> Formula:
    rows, corpus = work.vocabulary / 1e6, work.corpus
    memory = {"base": 75, "vocabulary": 1200 * rows, "words": 400 * min(corpus.words, 0.5)}
    time = {"base": 5, "text": 2 * corpus.text, "weights": network(work).weights / 1e8}
    time["overlap"] = work.parent_text / 5
    return Formula(1, memory | {"held_out": 8 * work.held_out_text}, time)


_APPLY = Step("apply_parent", "train.finetuning:apply", PARENT, _apply)
FROM_PARENT = SubwordSteps(
    "parent", PARENT, (_APPLY.with_published(published.apply_parent, in_trainer=True),)
)
