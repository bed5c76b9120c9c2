"""The step that scores translations with COMET. Its cost takes a `CometWorkload`."""

from nmtflow.sizing import comet
from nmtflow.steps.declaration import TRANSLATE, Step

SCORE_COMET = Step("comet", "comet.score:score", TRANSLATE, comet.score, in_trainer=True)
"""Its command must be given `Environment.for_backend(COMET)` in place of the trainer's own."""
