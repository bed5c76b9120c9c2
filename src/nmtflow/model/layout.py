"""The files of a model folder. Users store these folders, so a change here needs a new FORMAT."""

from pathlib import Path

from nmtflow.errors import UserError
from nmtflow.files import read_json

FORMAT = 1

WEIGHTS = "model.pt"
CTRANSLATE2 = "ctranslate2"
VOCABULARY = f"{CTRANSLATE2}/shared_vocabulary.json"
TRUECASER = "truecase-model"
CODES = "codes"
RESTORER = "restore.json"
MANIFEST = "model.json"

# The manifest is written last.
FILES = (
    WEIGHTS,
    f"{CTRANSLATE2}/model.bin",
    f"{CTRANSLATE2}/config.json",
    VOCABULARY,
    TRUECASER,
    CODES,
    RESTORER,
    MANIFEST,
)


def manifest(source: str, target: str) -> dict[str, object]:
    return {"format": FORMAT, "source": source, "target": target}


def source_language(folder: Path) -> str:
    """Raises unless `folder` is a whole model that this version can read."""
    if not (folder / MANIFEST).is_file():
        raise UserError(
            f"{folder} is not a model folder: it has no {MANIFEST}.\n"
            "Name one such as results/models/baseline."
        )
    try:
        found = read_json(folder / MANIFEST)
        if found["format"] != FORMAT:
            raise UserError(f"{folder} was made by a later nmtflow. Upgrade to use it.")
        language = str(found["source"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged. Copy the model again.") from None
    if missing := [name for name in FILES if name != WEIGHTS and not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the whole folder.")
    return language
