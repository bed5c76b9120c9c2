"""Adds pieces to the files that transformers has saved for a tokenizer.

transformers' own `add_tokens` does not do for characters: it cuts a word at each added one, and the
word comes back with spaces in it.
"""

from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers import published

_SETTINGS, _ADDED = "tokenizer_config.json", "added_tokens.json"


def _extend_json(path: Path, pieces: list[str]) -> None:
    saved = read_json(path)
    vocabulary: Any = saved["model"]["vocab"]
    # The added tokens have the numbers after the model's own, and must keep them.
    later = sorted((each["id"], each["content"]) for each in saved["added_tokens"])
    pieces = [piece for number, piece in later if number >= len(vocabulary)] + pieces
    if saved["model"]["type"] == "BPE":
        vocabulary |= {piece: number for number, piece in enumerate(pieces, len(vocabulary))}
    else:
        lowest = min(score for _, score in vocabulary)
        vocabulary += [[piece, lowest] for piece in pieces]
    write_json(path, saved)


def _extend_sentencepiece(path: Path, pieces: list[str]) -> None:
    model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())  # type: ignore[attr-defined]
    known, lowest = {each.piece for each in model.pieces}, min(each.score for each in model.pieces)
    for piece in (each for each in pieces if len(each) == 1 and each not in known):
        model.pieces.add(piece=piece, score=lowest)
    path.write_bytes(model.SerializeToString())


def _extend_vocabulary(folder: Path, pieces: list[str]) -> None:
    """Put the pieces before those that must be last: Marian's padding, and M2M-100's codes."""
    vocabulary = read_json(folder / published.VOCABULARY)
    pieces = [piece for piece in pieces if piece not in vocabulary]
    start: int = len(vocabulary) - (vocabulary.get("<pad>") == len(vocabulary) - 1)

    def moved(number: int) -> int:
        return number + len(pieces) * (number >= start)

    numbers = {piece: moved(number) for piece, number in vocabulary.items()}
    numbers |= {piece: number for number, piece in enumerate(pieces, start)}
    write_json(folder / published.VOCABULARY, dict(sorted(numbers.items(), key=lambda e: e[1])))
    settings = read_json(folder / _SETTINGS)
    added = settings.get("added_tokens_decoder", {}).items()
    settings["added_tokens_decoder"] = {moved(int(number)): token for number, token in added}
    write_json(folder / _SETTINGS, settings)
    (folder / _ADDED).unlink(missing_ok=True)  # It repeats those numbers.


def extend(folder: Path, pieces: list[str]) -> None:
    """Add the pieces, of which none is in the vocabulary of a `tokenizer.json` yet."""
    if (folder / published.JSON).exists():
        _extend_json(folder / published.JSON, pieces)
        return
    for name in (published.SOURCE_MODEL, published.TARGET_MODEL, published.JOINT_MODEL):
        if (folder / name).exists():
            _extend_sentencepiece(folder / name, pieces)
    _extend_vocabulary(folder, pieces)
