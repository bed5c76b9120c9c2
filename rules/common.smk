# Names that the other rule files share.

from nmtflow.model import layout
from nmtflow.workflow.commands import step_command, trainer_command, unrecorded

cfg = project.config
STEP = step_command()
TRAINER_STEP = trainer_command(project.trainer_environment)
NEEDS = project.requests
LINEAGE = project.lineage

SRC, TGT = cfg.source, cfg.target
DATA = f"{project.output}/data"
LOGS = f"{project.output}/logs"
WORK = f"{DATA}/work"
BPE = f"{DATA}/bpe-{cfg.bpe.merges}"
TRAINING = f"{project.output}/training/{{model}}"
MODEL = f"{project.output}/models/{{model}}"
BASELINE = f"{project.output}/models/baseline"

DATA_FILES = [
    f"{DATA}/stats.json",
    *(f"{BPE}/{name}" for name in ("codes", "vocab", "onmt.yaml")),
    *(
        f"{folder}/{part}.{lang}"
        for folder in (f"{DATA}/split", BPE)
        for part in ("train", "dev", "test")
        for lang in (SRC, TGT)
    ),
    *(f"{DATA}/truecased/model.{lang}" for lang in (SRC, TGT)),
]


wildcard_constraints:
    lang=f"{SRC}|{TGT}",
    model="baseline",
