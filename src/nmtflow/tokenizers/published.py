"""The tokenizer of a pretrained model, run without transformers.

Its one file is a zip of what transformers saves. Marian and M2M-100 have SentencePiece models and a
`vocab.json` there. The other families have a `tokenizer.json`, for the library `tokenizers`.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from nmtflow.tokenizers.sentencepiece import SPACE_MARK, SentencePiece, escaped

ARCHIVE = "tokenizer.zip"
JSON, VOCABULARY = "tokenizer.json", "vocab.json"
SOURCE_MODEL, TARGET_MODEL, JOINT_MODEL = "source.spm", "target.spm", "sentencepiece.bpe.model"
UNKNOWN = "<unk>"
SHOTS = "shots.json"
"""Only a language model has this. It lists the pairs that its prompts may show, if any."""

_CONTROL = "\x02"
# A byte-level tokenizer writes each byte as a printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(each): each for each in _PRINTABLE}
_BYTES |= {chr(n): each for n, each in enumerate(sorted({*range(256)} - {*_PRINTABLE}), 256)}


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


def is_control(added_token: str, is_special: bool) -> bool:
    """Return whether a token that a language model's makers have added steers the model."""
    return is_special or bool(re.fullmatch(r"<.+>|\[.+\]", added_token))


def as_text(text: str) -> str:
    """Return a user's text so that `LanguageModelSplitter` finds no control token in it."""
    return text.replace(_CONTROL, "")


class LanguageModelSplitter(Splitter):
    """Its pieces are the model's tokens, spelt as SentencePiece would. They can write any text.

    Its control tokens are renamed, so that only a text from `with_controls` has any.
    """

    def __init__(self, saved: bytes) -> None:
        from tokenizers import Tokenizer

        described, self.controls = json.loads(saved), set[str]()
        for each in described["added_tokens"]:
            if is_control(each["content"], each["special"]):
                self.controls.add(each["content"])
                each["content"] = _CONTROL + each["content"]
        self._is_in_bytes = "ByteLevel" in json.dumps(described["decoder"])
        described |= dict.fromkeys(["truncation", "padding", "post_processor"])
        self._model = Tokenizer.from_str(json.dumps(described))
        added = self._model.get_added_tokens_decoder().items()
        self._added = {number: each.content.removeprefix(_CONTROL) for number, each in added}

    def with_controls(self, text: str) -> str:
        found = sorted((each for each in self.controls if each in text), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, found)) or "(?!)", _CONTROL + r"\g<0>", text)

    def tokens(self, text: str) -> list[str]:
        found: list[str] = []
        for number in self._model.encode(text).ids:
            token = self._added.get(number) or str(self._model.id_to_token(number))
            # Some vocabularies can also reach a control token by joining pieces of text.
            found += token if token in self.controls and number not in self._added else [token]
        return found

    def spelt(self, token: str) -> str:
        """Return a token as a piece. One that is not whole, visible characters is in bytes."""
        if self._is_in_bytes and _BYTES.keys() >= {*token}:
            data = bytes(map(_BYTES.__getitem__, token))
        else:
            data = token.replace(SPACE_MARK, " ").encode()
        text = data.decode(errors="surrogateescape")
        is_plain = text.isprintable()
        return escaped(text).replace(" ", SPACE_MARK) if is_plain else f"<0x{data.hex().upper()}>"

    def pieces(self, text: str) -> list[str]:
        return list(map(self.spelt, self.tokens(as_text(text))))

    def lacking(self, text: str) -> set[str]:
        return set()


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
            if SHOTS in (names := packed.namelist()):
                return LanguageModelSplitter(packed.read(JSON))
            if JSON in names:
                return _FromJson(packed.read(JSON))
            own = TARGET_MODEL if for_target else SOURCE_MODEL
            model = packed.read(own if own in names else JOINT_MODEL)
            return _FromSentencePiece(model, packed.read(VOCABULARY))
    except (BadZipFile, KeyError):
        raise ValueError(f"{ARCHIVE} cannot be read") from None


class Published(SentencePiece):
    """Follows `Tokenizer`. Every supported family marks its pieces as SentencePiece does."""

    FILES: ClassVar[tuple[str, ...]] = (ARCHIVE,)

    def __init__(self, folder: Path, source_language: str, files: Sequence[str] = ()) -> None:
        self._splitter = splitter(folder / ARCHIVE)

    def pieces(self, text: str) -> list[str]:
        return self._splitter.pieces(text)

    def usual_case(self, word: str) -> str:
        return min((word.lower(), word.capitalize(), word), key=lambda form: len(self.pieces(form)))
