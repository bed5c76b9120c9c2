"""The `apply_parent` step, which adapts a parent's tokenizer to a child and applies it.

A parent is the model from whose weights a training starts. For a pretrained one, the step runs in
the trainer's environment.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow import tokenizers
from nmtflow.model import layout
from nmtflow.model.pretrained import state_of
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_json, read_lines, write_json, write_text
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.paths import DataFolder, SubwordFolder
from nmtflow.runtime.runner import load
from nmtflow.tokenizers import DEFAULT, length_filter, tokenizer_class
from nmtflow.tokenizers.length_filter import LengthFilter, blocks
from nmtflow.tokenizers.moses_bpe import with_starts
from nmtflow.tokenizers.sentencepiece import SentencePiece
from nmtflow.tokenizers.vocabulary import Segmenter, write_for_trainer
from nmtflow.train.parent import checksum

Split = Callable[[str], list[str]]

_SPECIAL = ("<unk>", "<blank>", "<s>", "</s>")
_CASING_LINES = 200_000
_MOST_SHOTS_KEPT, _LONGEST_SHOT = 100_000, 600  # Pairs, and the characters of both sides.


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
    prompting: dict[str, Any] = field(default_factory=dict)
    """For a language model: the user's `instruction`, the `shots`, and the languages' `names`."""
    shown: Sequence[Sequence[str]] = ()
    """The pairs from which its shots are taken."""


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


def _own_tokenizer(parent: Path, child: Child, folder: Path) -> Adapted:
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


def adapt(tokenizer: str, parent: Path, child: Child, folder: Path) -> Adapted:
    """Write the files of the child's tokenizer to `folder`."""
    if tokenizer != tokenizers.PUBLISHED:
        return _own_tokenizer(parent, child, folder)
    adapted: Adapted = load("train.backends.huggingface.tokenizer:adapt")(parent, child, folder)
    return adapted


def _write(
    texts: list[Path], splits: list[Split], keep: LengthFilter | None, outputs: list[Path]
) -> Counter[str]:
    """Write both sides in subwords, and return the count of each subword."""
    counts: Counter[str] = Counter()
    with ExitStack() as stack, console.progress(outputs[0].stem, None, "pairs") as advance:
        files = [stack.enter_context(stack.enter_context(publish(p)).open("wb")) for p in outputs]
        for block in blocks(texts, keep) if splits else ():
            for lines, split, file in zip(block, splits, files, strict=True):
                for subwords in map(split, lines):
                    counts.update(subwords)
                    file.write(" ".join(subwords).encode() + b"\n")
            advance(len(block[0]))
    return counts


def _additions(adapted: Adapted, counts: Counter[str], tokenizer: str) -> dict[str, list[str]]:
    """Return the subwords that the child gets, and the characters that are new in them."""
    read = tokenizers.tokenizer_class(tokenizer).read
    old = set(adapted.vocabulary) - set(adapted.added)
    subwords = sorted((counts.keys() | adapted.added) - old)
    characters = {each for s in subwords if s != tokenizers.TAG for each in read(s).text}
    characters -= {*tokenizers.MARKS, *(each for subword in old for each in subword)}
    return {"subwords": subwords, "characters": sorted(characters)}


def _pairs_to_show(split: Path, languages: list[str]) -> list[tuple[str, str]]:
    """Return the pairs that may be shots. None shares a side with a held-out pair."""
    train = [split / f"train.{code}" for code in languages]
    held_out = {line for path in {*split.glob("*.*")} - {*train} for line in read_lines(path)}
    pairs: dict[str, str] = {}
    for source, target in zip(*map(read_lines, train), strict=True):
        if len(source + target) <= _LONGEST_SHOT and held_out.isdisjoint((source, target)):
            pairs.setdefault(source, target)
        if len(pairs) == _MOST_SHOTS_KEPT:
            break
    if not pairs:
        raise UserError(
            "no training pair can be a shot: each is held out too, or has over "
            f"{_LONGEST_SHOT} characters.\nName another corpus, or remove `train.shots`."
        )
    return list(pairs.items())


def apply(
    parent: Path,
    about: dict[str, Any],
    tokenizer: str,
    languages: list[str],
    split: Path,
    limits: dict[str, Any],
    config: Path,
) -> None:
    """Write a `SubwordFolder` around `config`, with the files of the tokenizer in it.

    `about` is what `Experiment.about_parent` gives, and `limits` has the `filter` keys.
    `languages` is the child's direction.
    """
    folder = SubwordFolder(str(config.parent))
    if about["state"] not in (None, state_of(parent)):
        raise UserError(
            f"{parent} has changed or gone since this job was submitted.\n"
            "Run again. That takes the model as it is then."
        )

    def sides(prefix: object) -> list[Path]:
        return [Path(f"{prefix}.{code}") for code in languages]

    trains = about["trains"]
    text = sides(split / "train") if trains else []
    prompting = about.get("prompting", {})
    shown = _pairs_to_show(split, languages) if prompting.get("shots") else []
    given = (about[key] for key in ("placeholders", "prefix", "task", "tagged"))
    child = Child(languages, text, *given, prompting, shown)  # type: ignore[call-arg]
    adapted = adapt(tokenizer, parent, child, config.parent)

    counted = Path(DataFolder(str(split.parent)).stats) if trains else None
    filters = {part: LengthFilter(part, **limits, split_stats=counted) for part in ("train", "dev")}
    _write(
        sides(split / "dev"), adapted.splits, filters["dev"] if trains else None, sides(folder.dev)
    )
    splits = adapted.splits if trains else []
    counts = _write(sides(split / "train"), splits, filters["train"], sides(folder.train))
    stats = {part: each.finish() for part, each in filters.items() if trains}
    added = _additions(adapted, counts, tokenizer)
    console.log(
        f"Added {len(added['subwords']):,} subwords to those of {about['name']}, with "
        f"{len(added['characters']):,} new characters: {''.join(added['characters'][:200])}"
    )

    record = adapted.about | {
        "name": about["name"],
        "sha256": checksum(adapted.weights),
        "added": {kind: len(each) for kind, each in added.items()},
    }
    where = {"folder": str(parent), "weights": list(map(str, adapted.weights))}
    counts.update(dict.fromkeys(adapted.vocabulary, 0))
    # The trainer is told the data in the top level's direction, as for any other model.
    order = -1 if about["backwards"] else 1
    train, dev = sides(folder.train)[::order], sides(folder.dev)[::order]
    write_for_trainer(counts, train, dev, Path(folder.vocab), config, where | {"about": record})
    write_json(Path(folder.stats), {"format": length_filter.FORMAT, **stats})
