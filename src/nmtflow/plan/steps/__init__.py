"""Every step of the workflow, each declared once.

The rules, the digests, the requests, the plan, the rehearsal and the report all read these
declarations. docs/extending.md says how to add one.
"""

from nmtflow.plan.steps import data, model, moses_bpe, scores, sentencepiece, synthesis
from nmtflow.plan.steps.declaration import Step, SubwordSteps

TOKENIZERS = {each.name: each for each in (moses_bpe.TOKENIZER, sentencepiece.TOKENIZER)}


def steps_with(tokenizer: SubwordSteps) -> tuple[Step, ...]:
    """Return the steps that an experiment with this tokenizer may run."""
    return (*data.STEPS, *tokenizer.steps, *model.STEPS, *scores.STEPS)


_WAYS = (*TOKENIZERS.values(), model.FROM_PARENT)
_WHERE_ASKED_FOR = (
    *synthesis.STEPS,
    *data.ALIGNING,
    data.HOLD_OUT_ROWS,
    data.SCORE_PAIRS,
    data.RUN_FILTER,
    model.MIX,
    model.TRANSLATE_SHARD,
    *scores.WHERE_ASKED_FOR,
)
STEPS = {step.name: step for each in _WAYS for step in (*steps_with(each), *_WHERE_ASKED_FOR)}
