# Names that the other rule files share.

import re

from nmtflow.model import layout
from nmtflow.workflow.commands import in_allocation, step_command, trainer_command, unrecorded
from nmtflow.workflow.wiring import Stage, needs

cfg = project.config
STEP = step_command()
TRAINER_STEP = trainer_command(project.trainer_environment)

# `AT_FILTER(lambda e: ...)` is an input or param that follows the experiment `e` that a job serves.
AT_CONCATENATE, AT_SPLIT, AT_FILTER, AT_BPE, AT_TRAIN, AT_TRANSLATE = (
    Stage(project, name) for name in ("concatenate", "split", "filter", "bpe", "train", "translate")
)
NEEDS = {
    **needs(AT_CONCATENATE, "concatenate"),
    **needs(AT_SPLIT, "split", "tokenize", "train_truecaser", "truecase", "learn_spacing"),
    **needs(AT_SPLIT, "tokenized_text", "truecased_text", sized_as="stage_text"),
    **needs(AT_FILTER, "filter"),
    **needs(AT_FILTER, "filtered_text", sized_as="stage_text"),
    **needs(AT_BPE, "learn_bpe", "apply_bpe", "preprocess"),
    **needs(AT_TRAIN, "train", "export"),
    **needs(AT_TRANSLATE, "translate", "score", "compare", "report"),
}

# The top level's direction, in which all data is prepared.
SRC, TGT = cfg.source, cfg.target
SIDES = [f".{SRC}", f".{TGT}"]
HELD_OUT = ["dev", "test", *cfg.extra_tests]

LOGS = f"{project.output}/logs"
DATA = f"{project.output}/data{{variant}}"
WORK = f"{DATA}/work"
BPE = f"{DATA}/bpe-{{merges}}"
SCORED_ON = f"{project.output}/data/split"
TRAINING = f"{project.output}/training/{{model}}"
MODEL = f"{project.output}/models/{{model}}"


wildcard_constraints:
    variant="(?:{})".format("|".join(project.variants)),
    merges=r"[1-9]\d*",
    lang=f"{SRC}|{TGT}",
    model="|".join(map(re.escape, project.experiments)),
