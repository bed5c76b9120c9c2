"""Gives a pretrained model's tokenizer the language codes and characters of a child.

Pieces are added to the files that transformers has saved. Its own `add_tokens` does not do for
characters: it cuts a word at each added one, and the word comes back with spaces in it.
"""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2, set_min_log_level
from transformers import AddedToken, AutoConfig, AutoTokenizer

from nmtflow.model import layout, pretrained
from nmtflow.model.architecture import FAMILIES
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_json, read_lines, write_json
from nmtflow.tokenizers import PLACEHOLDERS, TAG, mark_subwords, published
from nmtflow.train.backends.huggingface import licence
from nmtflow.train.backends.huggingface.families import (
    Direction,
    family_of,
    refuse_confusable,
    refuse_other_direction,
)
from nmtflow.train.finetuning import Adapted, Child

_SETTINGS, _ADDED = "tokenizer_config.json", "added_tokens.json"

_LOADING = {"local_files_only": True, "trust_remote_code": False}
# Persian and Indic spelling needs these two, and SentencePiece's usual rules make spaces of them.
_JOINERS = frozenset("\u200c\u200d")
_FEWEST_PIECES = 10  # transformers makes up an empty tokenizer for a folder that has none.


def _keeping(joiners: Set[str], rules: bytes) -> bytes:
    """Return SentencePiece's compiled rules of normalization without those for these joiners."""
    if not (joiners and rules):
        return rules
    set_min_log_level(2)  # It would report on the rules that it compiles.
    spec = sentencepiece_model_pb2.NormalizerSpec  # type: ignore[attr-defined]
    listed = SentencePieceNormalizer(normalizer_spec=spec(precompiled_charsmap=rules)).Decompile()
    kept = SentencePieceNormalizer(norm_map=[rule for rule in listed if rule[0] not in joiners])
    return bytes(spec.FromString(kept.serialized_normalizer_spec()).precompiled_charsmap)


def _extend_json(path: Path, pieces: list[str], joiners: Set[str]) -> None:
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
    normalizer = saved["normalizer"] or {}
    for each in normalizer.get("normalizers", [normalizer]):
        if rules := each.get("precompiled_charsmap"):
            each["precompiled_charsmap"] = b64encode(_keeping(joiners, b64decode(rules))).decode()
    write_json(path, saved)


def _extend_sentencepiece(path: Path, pieces: list[str], joiners: Set[str]) -> None:
    model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())  # type: ignore[attr-defined]
    known, lowest = {each.piece for each in model.pieces}, min(each.score for each in model.pieces)
    for piece in (each for each in pieces if len(each) == 1 and each not in known):
        model.pieces.add(piece=piece, score=lowest)
    spec = model.normalizer_spec
    spec.precompiled_charsmap = _keeping(joiners, spec.precompiled_charsmap)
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


def _add_pieces(folder: Path, pieces: list[str], joiners: Set[str]) -> None:
    """Add the pieces, of which none is in the vocabulary of a `tokenizer.json` yet."""
    if (folder / published.JSON).exists():
        _extend_json(folder / published.JSON, pieces, joiners)
        return
    for name in (published.SOURCE_MODEL, published.TARGET_MODEL, published.JOINT_MODEL):
        if (folder / name).exists():
            own = set() if name == published.SOURCE_MODEL else joiners
            _extend_sentencepiece(folder / name, pieces, own)
    _extend_vocabulary(folder, pieces)


def load_config(folder: Path) -> Any:
    return AutoConfig.from_pretrained(folder, **_LOADING)


def load_tokenizer(folder: Path) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, **_LOADING)
        if len(tokenizer) - len(tokenizer.all_special_tokens) < _FEWEST_PIECES:
            raise ValueError("its files are missing")
    except Exception as error:  # Each class fails in its own way.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"cannot load the tokenizer in {folder}: {cause}.\nCopy or fetch the whole model again."
        ) from None
    return tokenizer


def numbers_of(tokenizer: Any) -> dict[str, int]:
    """Return the number of each token. M2M-100's tokenizer may not list its language codes."""
    return dict(tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {}))


def unpacked(archive: Path, folder: Path) -> Any:
    """Put the files of a `tokenizer.zip` in a folder, and return their tokenizer."""
    with ZipFile(archive) as packed:
        packed.extractall(folder, set(packed.namelist()) - {published.SHOTS})
    return load_tokenizer(folder)


def _pack(tokenizer: Any, archive: Path, shots: object = None) -> None:
    with TemporaryDirectory(dir=archive.parent) as saved, publish(archive) as draft:
        tokenizer.save_pretrained(saved)
        if shots is not None:
            write_json(Path(saved, published.SHOTS), shots)
        published.pack(Path(saved), draft)


class ParentTokenizer:
    """A parent's tokenizer, saved as `archive`, with a template for each direction of a child."""

    def __init__(self, parent: Path, child: Child, archive: Path) -> None:
        self.folder, self.archive = pretrained.published_in(parent), archive
        self.tokenizer, config = load_tokenizer(self.folder), load_config(self.folder)
        self.family = FAMILIES[config.model_type]
        for each in child.each:
            refuse_other_direction(self.tokenizer, each, self.folder.name)
        _pack(self.tokenizer, archive, None if config.is_encoder_decoder else child.shown)
        size = config.get_text_config().vocab_size
        self.known = {s for s, n in numbers_of(self.tokenizer).items() if n < size}
        pieces = published.splitter(archive).pieces
        manifest = layout.read_manifest(parent) if self.folder != parent else None
        earlier = {(e.source, e.target): e.template for e in manifest.each()} if manifest else {}
        # In the Hub's own cache, the folder of a model is named for its commit.
        name = parent.parent.parent.name if parent.parent.name == "snapshots" else parent.name
        self.templates: dict[str, layout.Template] = {}
        for each, languages in zip(child.each, child.directions, strict=True):
            inherited = earlier.get(languages, manifest.template if manifest else None)
            asked = Direction(each, self.tokenizer, config, self.known, pieces, name, inherited)
            asked = replace(asked, several_targets=len({t for _, t in child.directions}) > 1)
            template = family_of(config.model_type).template(asked)
            if languages in earlier and child.prefix is None and not template.prompt:
                is_alike = earlier[languages].before_target[0] == template.before_target[0]
                template = earlier[languages] if is_alike or not child.others else template
            self.templates[">".join(languages)] = template
        refuse_confusable(self.templates, self.family, self.folder.name)
        self.template = next(iter(self.templates.values()))
        codes = [{code for part in t[:3] for code in part} for t in self.templates.values()]
        self.new_codes = sorted(set().union(*codes) - self.known)
        taught = (own for own, each in zip(codes, child.each, strict=True) if each.train)
        if untaught := sorted(set(self.new_codes).difference(*taught)):
            raise UserError(
                f"{self.folder.name} has no code for one of the languages ({untaught[0]}), so it "
                "cannot be scored as it is.\n"
                + ("Add a corpus in it." if child.train else "Remove `steps: 0`.")
                + " Fine-tuning adds the code."
            )

    def lacking(self, lines: Iterable[str], side: int) -> list[set[str]]:
        """Return what the tokenizer lacks for each line that it cannot write."""
        splitter = published.splitter(self.archive, for_target=bool(side))
        # In a source, the model reads a joiner as the space that it has always been given.
        lost = {each for each in _JOINERS if side and each not in "".join(splitter.pieces(each))}
        found = (splitter.lacking(line) | {each for each in lost if each in line} for line in lines)
        return list(filter(None, found))

    def extend(self, pieces: set[str]) -> None:
        """Add these pieces and the new language codes, and save the tokenizer again."""
        with TemporaryDirectory(dir=self.archive.parent) as name:
            self.tokenizer.save_pretrained(saved := Path(name))
            joiners = pieces & _JOINERS
            if (saved / published.JSON).exists():
                pieces = pieces - numbers_of(self.tokenizer).keys()
            _add_pieces(saved, [*sorted(pieces - {*self.new_codes}), *self.new_codes], joiners)
            self.tokenizer = load_tokenizer(saved)
            codes = [AddedToken(code, special=True, normalized=False) for code in self.new_codes]
            self.tokenizer.add_tokens(codes, special_tokens=True)
            _pack(self.tokenizer, self.archive)


def adapt(parent: Path, child: Child, folder: Path) -> Adapted:
    """Write the child's `tokenizer.zip` to `folder`. It can write all of the training text."""
    folder.mkdir(parents=True, exist_ok=True)
    own = ParentTokenizer(parent, child, folder / published.ARCHIVE)
    pieces, unwritable = set[str](), Counter[str]()
    sides = (enumerate(zip(e.languages, e.train, strict=False)) for e in child.each)
    # A text that is a source and a target is looked at once, as a target.
    texts = {text: side for side, text in sorted(both for each in sides for both in each)}
    for (language, text), side in texts.items():
        unwritable[language] += len(lacking := own.lacking(read_lines(text), side))
        pieces.update(*lacking)
    if child.placeholders and child.train:
        pieces |= {*PLACEHOLDERS, *mark_subwords(published.Published, PLACEHOLDERS)} - own.known
    pieces |= {TAG} - own.known if child.tagged and not own.template.prompt else set()
    if pieces or own.new_codes:
        own.extend(pieces)
    vocabulary = list(numbers_of(own.tokenizer))
    if isinstance(splitter := published.splitter(own.archive), published.LanguageModelSplitter):
        vocabulary = list(map(splitter.spelt, vocabulary))
    about = {
        "family": own.family,
        "template": own.template.as_stored(),
        "license": licence.licence_of(own.folder),
        "added_language_codes": own.new_codes,
        "lines_it_could_not_write": dict(unwritable),
    }
    if child.others:
        about["templates"] = {name: each.as_stored() for name, each in own.templates.items()}
    splits = [published.splitter(own.archive, for_target).pieces for for_target in (False, True)]
    return Adapted(
        splits={each[side]: splits[side] for side in (1, 0) for each in child.directions},
        vocabulary=vocabulary,
        weights=[own.folder / name for name in pretrained.weights(pretrained.names_in(own.folder))],
        added=sorted({*pieces, *own.new_codes} - own.known),
        about=about,
    )
