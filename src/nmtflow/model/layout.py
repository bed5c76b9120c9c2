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
SEARCH = "search.json"
"""Written by `translate`, not `export`, so that another beam needs no new model."""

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
        advice = "Name one such as results/models/baseline."
        kept = folder.parent.parent / "training" / folder.name / "model"
        if (kept / MANIFEST).is_file():
            advice = f"It is to be made anew. Until then, the earlier one is in {kept}."
        raise UserError(f"{folder} is not a model folder: it has no {MANIFEST}.\n{advice}")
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


def search(beam: int) -> dict[str, object]:
    return {"format": FORMAT, "beam": beam}


def beam_used(folder: Path) -> int | None:
    """The beam that made the folder's `.hyp` files, if they have been made."""
    if not (folder / SEARCH).exists():
        return None
    try:
        beam = read_json(folder / SEARCH)["beam"]
    except (ValueError, KeyError, TypeError):
        beam = None
    if not isinstance(beam, int) or beam < 1:
        raise UserError(f"{folder / SEARCH} is damaged. Copy the model again.")
    return beam
