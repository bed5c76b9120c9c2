# Names that the other rule files share.

import json
import re

from nmtflow.model import layout
from nmtflow.plan.steps.declaration import CONCATENATE, FILTER, SPLIT, TRANSLATE, shard_names
from nmtflow.workflow.wiring import undated, wire

# `steps.NAME` has the directives that follow from a step's declaration in nmtflow.plan.steps.
# - `follows(lambda e: ...)` is an input that is taken from the experiment `e` that a job serves. For
#   a rule with the wildcard `text`, the lambda gets the work on that text.
# - `call(lambda e, job: ...)` makes the command. The step's function gets the arguments that the
#   lambda returns, and each input and output that has a name. `job` has the wildcards and resources.
steps = wire(project)

# The two languages of a job on data. With more than two in the project, they are wildcards, and the
# pair has folders of its own.
SEVERAL = bool(project.top.rounds)
SRC, TGT = ("{a}", "{b}") if SEVERAL else project.top.languages
PAIR = f"{SRC}-{TGT}" if SEVERAL else ""
# The outputs of a rule cannot vary by job. So a job that serves any pairs names none of their files.
IF_ONE_PAIR = lambda files: [] if SEVERAL else files
SIDES = [f".{SRC}", f".{TGT}"]
EVALUATION = project.evaluation
# The sets that `split` writes. Those that were added later are no job's inputs or outputs.
HELD_OUT = EVALUATION.split_sets

DATA = project.output.data("{variant}", PAIR)
MODEL = project.output.model("{model}")
OF_EACH_PAIR = lambda files: lambda e: [path for pair in e.learnt for path in files(pair)]
LANGUAGE = "|".join(map(re.escape, project.config.languages))
SHARD = lambda job: dict(zip(("shard", "shards"), job.shard.split("-of-")))
CORPORA = lambda w: dict(corpora=w.corpora)
SPLIT_TEXT = lambda e, *parts: [
    path for p in parts for path in e.sides(f"{e.data(SPLIT).split}/{p}")
]


wildcard_constraints:
    variant="(?:{})".format("|".join({v for e in project.everything for v in e.variants.values()})),
    merges=r"[1-9]\d*",
    vocab_size=r"[1-9]\d*",
    shard=r"\d+-of-\d+",
    text="|".join(map(re.escape, project.lineage.corpus_tasks)) or "(?!)",
    lang=LANGUAGE,
    a=LANGUAGE,
    b=LANGUAGE,
    model="|".join(map(re.escape, project.experiments)),
