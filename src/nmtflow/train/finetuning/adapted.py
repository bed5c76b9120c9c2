"""A parent's tokenizer, made ready for a child's languages and text."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow.model import layout
from nmtflow.runtime.files import publish, read_json, read_lines, write_text
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers import DEFAULT, tokenizer_class
from nmtflow.tokenizers.moses_bpe import with_starts
from nmtflow.tokenizers.sentencepiece import SentencePiece
from nmtflow.tokenizers.vocabulary import Segmenter

Split = Callable[[str], list[str]]

_SPECIAL = ("<unk>", "<blank>", "<s>", "</s>")
_CASING_LINES = 200_000


@dataclass(frozen=True)
class Child:
    """What a parent's tokenizer is adapted to. Each list has the source and then the target."""

    languages: list[str]
    train: list[Path]
    """The raw text. It is empty if the parent is only to be scored."""
    placeholders: bool
    prefix: str | None
    """What `train.prefix` says."""
    task: str
    """The words in which T5 is asked for this direction."""
    tagged: bool = False
    """Whether some of its sources will start with `TAG`."""


@dataclass(frozen=True)
class Adapted:
    splits: list[Split]
    vocabulary: list[str]
    """The subwords that the model has, or that it gets whether or not train has them."""
    weights: list[Path]
    added: list[str] = field(default_factory=list)
    """Those of `vocabulary` that the parent lacks."""
    about: dict[str, Any] = field(default_factory=dict)
    """What else its backend must know, and the model folder records."""


def _learn_truecaser(text: Path, language: str, vocabulary: Iterable[str], model: Path) -> None:
    """Write the usual case of each word: as inside the child's sentences, or as the parent has it.

    A model folder has only the truecaser of its own source language.
    """
    from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

    tokenizer, counts = WordTokenizer(language), Counter[str]()
    for line in islice(read_lines(text), _CASING_LINES):
        for token, starts in with_starts(tokenizer.tokenize(line)):
            counts[token] += not starts
    forms: dict[str, dict[str, int]] = {}
    words = sorted((word for word in vocabulary if word.isalpha()), key=str.islower, reverse=True)
    for word, count in [*(+counts).most_common(), *((word, 0) for word in words)]:
        forms.setdefault(word.lower(), {}).setdefault(word, count)
    lines = (" ".join(f"{w} ({n})" for w, n in each.items()) for each in forms.values())
    write_text(model, "".join(f"{line}\n" for line in lines))


def _moses_bpe(child: Child, known: list[str], vocabulary: list[str], folder: Path) -> list[Split]:
    from nmtflow.tokenizers.moses_bpe import CODES, SPACING_MODEL, TRUECASER, detokenize
    from nmtflow.tokenizers.moses_bpe.encode import Encoder

    (source, target), (sources, targets) = child.languages, child.train
    if base_language(source) != base_language(known[0]):
        _learn_truecaser(sources, source, vocabulary, folder / TRUECASER)
    if base_language(target) != base_language(known[1]):
        detokenize.learn(targets, target, folder / SPACING_MODEL)
    with TemporaryDirectory(dir=folder) as scratch:
        _learn_truecaser(targets, target, vocabulary, truecaser := Path(scratch, TRUECASER))
        return [
            Encoder(source, folder / TRUECASER, folder / CODES).encode,
            Encoder(target, truecaser, folder / CODES).encode,
        ]


def own_tokenizer(parent: Path, child: Child, folder: Path) -> Adapted:
    """Write the tokenizer's files of one of our own models to `folder`, as the child needs them."""
    manifest = layout.read_manifest(parent)
    kind = tokenizer_class(manifest.tokenizer)
    for name in kind.FILES:
        with publish(folder / name) as draft:
            shutil.copyfile(parent / name, draft)
    listed = read_json(parent / layout.VOCABULARY)
    vocabulary = [s for s in listed if s not in _SPECIAL and not s.startswith(layout.PADDING)]
    if not child.train:
        return Adapted([], vocabulary, [parent / name for name in layout.FILES])
    if manifest.tokenizer == DEFAULT:
        splits = _moses_bpe(child, [manifest.source, manifest.target], vocabulary, folder)
    else:
        splits = [SentencePiece(folder, manifest.source).pieces] * 2
    if manifest.split_unknown:
        known = Segmenter(kind, vocabulary).known
        splits = [partial(lambda split, line: known(split(line)), each) for each in splits]
    return Adapted(splits, vocabulary, [parent / layout.WEIGHTS])
