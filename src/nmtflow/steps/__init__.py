"""Every step of the workflow, each declared once.

The rules, the digests, the requests, the plan, the rehearsal and the report all read these
declarations. docs/extending.md says how to add one.
"""

from nmtflow.steps import corpus, model, moses_bpe, sentencepiece
from nmtflow.steps.declaration import Step, TokenizerSteps

TOKENIZERS = {each.name: each for each in (moses_bpe.TOKENIZER, sentencepiece.TOKENIZER)}


def steps_with(tokenizer: TokenizerSteps) -> tuple[Step, ...]:
    """Return the steps that an experiment with this tokenizer may run."""
    return (*corpus.STEPS, *tokenizer.steps, *model.STEPS)


STEPS = {step.name: step for each in TOKENIZERS.values() for step in steps_with(each)}
