"""The tokenizer of a pretrained model, run without transformers.

Its one file is a zip of what transformers saves. Marian and M2M-100 have SentencePiece models and a
`vocab.json` there. The other families have a `tokenizer.json`, for the library `tokenizers`.
"""

import json
from pathlib import Path
from typing import ClassVar, Protocol
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from nmtflow.tokenizers.sentencepiece import SentencePiece

ARCHIVE = "tokenizer.zip"
JSON, VOCABULARY = "tokenizer.json", "vocab.json"
SOURCE_MODEL, TARGET_MODEL, JOINT_MODEL = "source.spm", "target.spm", "sentencepiece.bpe.model"
UNKNOWN = "<unk>"


class Splitter(Protocol):
    """Splits the text of one side into pieces, with no language code or end mark."""

    def pieces(self, text: str) -> list[str]: ...

    def lacking(self, text: str) -> set[str]:
        """Return the characters and pieces without which the text has an unknown piece."""


class _FromJson(Splitter):
    def __init__(self, saved: bytes) -> None:
        from tokenizers import Tokenizer

        described = json.loads(saved)
        if described["model"]["type"] == "Unigram":
            # transformers gives every T5 the number of the first one's, which is MADLAD's `</s>`.
            pieces = [piece for piece, _ in described["model"]["vocab"]]
            described["model"]["unk_id"] = pieces.index(UNKNOWN)
        self._model = Tokenizer.from_str(json.dumps(described))
        self._model.no_truncation()
        self._model.no_padding()
        added = self._model.get_added_tokens_decoder().values()
        self._special = {each.content for each in added if each.special} - {UNKNOWN}

    def pieces(self, text: str) -> list[str]:
        numbers = self._model.encode(text, add_special_tokens=False).ids
        found = (self._model.id_to_token(number) or UNKNOWN for number in numbers)
        # Text that looks like `</s>` or a language code is still text, and so is spelt out.
        return [part for each in found for part in (each if each in self._special else [each])]

    def lacking(self, text: str) -> set[str]:
        known = self._model.token_to_id
        if all(each != UNKNOWN and known(each) is not None for each in self.pieces(text)):
            return set()
        text = self._model.normalizer.normalize_str(text) if self._model.normalizer else text
        return {each for each in set(text) if known(each) is None and not each.isspace()}


class _FromSentencePiece(Splitter):
    def __init__(self, saved: bytes, vocabulary: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor(model_proto=saved)
        self._known = json.loads(vocabulary).keys()

    def pieces(self, text: str) -> list[str]:
        return list(self._model.encode(text, out_type=str))

    def lacking(self, text: str) -> set[str]:
        # SentencePiece gives a run of characters that it does not know as one piece.
        model, unknown = self._model, set(self.pieces(text)) - self._known
        return {part for p in unknown for part in (p if model[p] == model.unk_id() else [p])}


def pack(saved: Path, archive: Path) -> None:
    """Zip the files that transformers has saved. The same files give the same bytes."""
    with ZipFile(archive, "w") as packed:
        for file in sorted(saved.iterdir()):
            packed.writestr(ZipInfo(file.name), file.read_bytes(), ZIP_DEFLATED)


def splitter(archive: Path, for_target: bool = False) -> Splitter:
    try:
        with ZipFile(archive) as packed:
            if JSON in (names := packed.namelist()):
                return _FromJson(packed.read(JSON))
            own = TARGET_MODEL if for_target else SOURCE_MODEL
            model = packed.read(own if own in names else JOINT_MODEL)
            return _FromSentencePiece(model, packed.read(VOCABULARY))
    except (BadZipFile, KeyError):
        raise ValueError(f"{ARCHIVE} cannot be read") from None


class Published(SentencePiece):
    """Follows `Tokenizer`. Every supported family marks its pieces as SentencePiece does."""

    FILES: ClassVar[tuple[str, ...]] = (ARCHIVE,)

    def __init__(self, folder: Path, source_language: str) -> None:
        self._splitter = splitter(folder / ARCHIVE)

    def pieces(self, text: str) -> list[str]:
        return self._splitter.pieces(text)

    def usual_case(self, word: str) -> str:
        return min((word.lower(), word.capitalize(), word), key=lambda form: len(self.pieces(form)))
