"""The `apply_parent` step, which adapts a parent's tokenizer to a child and applies it.

A parent is the model from whose weights a training starts. For a pretrained one, the step runs in
the trainer's environment.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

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
    others: Sequence["Child"] = ()
    """The same child in each of its further directions."""

    @classmethod
    def described(
        cls, about: dict[str, Any], languages: list[str], train: Callable[[list[str]], list[Path]]
    ) -> Self:
        """`about` is what the plan says of it, and `train` gives the text of a direction."""
        given = (about[key] for key in ("placeholders", "prefix", "task", "tagged"))
        first = cls(languages, train(languages), *given, about.get("prompting", {}))  # type: ignore[call-arg]
        others = [
            replace(first, languages=own, train=train(own), task=task, prompting=prompting)
            for *own, task, names in about.get("others", ())
            for prompting in [first.prompting and first.prompting | {"names": names}]
        ]
        return replace(first, others=others)

    @property
    def each(self) -> list["Child"]:
        return [self, *self.others]

    @property
    def directions(self) -> list[tuple[str, str]]:
        return [(each.languages[0], each.languages[1]) for each in self.each]

    @property
    def texts(self) -> dict[str, Path]:
        """The largest training text in each language."""
        named = (both for e in self.each for both in zip(e.languages, e.train, strict=False))
        return dict(sorted(named, key=lambda both: both[1].stat().st_size))


@dataclass(frozen=True)
class Adapted:
    splits: dict[str, Split]
    """By language."""
    vocabulary: list[str]
    """The subwords that the model has, or that it gets whether or not train has them."""
    weights: list[Path]
    added: list[str] = field(default_factory=list)
    """Those of `vocabulary` that the parent lacks."""
    about: dict[str, Any] = field(default_factory=dict)
    """What else its backend must know, and the model folder records."""


def _learn_truecaser(text: Path, language: str, vocabulary: Iterable[str], model: Path) -> None:
    """Write the usual case of each word: as inside the child's sentences, or as the parent has it.

    A model folder has only the truecasers of its own source languages.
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


def _moses_bpe(
    child: Child, lacking: list[str], vocabulary: list[str], folder: Path
) -> dict[str, Split]:
    """Learn the files that the parent lacks for a language, and return how each is split."""
    from nmtflow.tokenizers.moses_bpe import CODES, TRUECASER, detokenize
    from nmtflow.tokenizers.moses_bpe.encode import Encoder

    texts, truecasers = child.texts, {}
    for name, (_, code) in tokenizers.files_of(DEFAULT, child.directions).items():
        if name.endswith(TRUECASER):
            truecasers[code] = folder / name
        elif name in lacking:
            detokenize.learn(texts[code], code, folder / name)
    with TemporaryDirectory(dir=folder) as scratch:
        for code, text in texts.items():
            if code not in truecasers or truecasers[code].name in lacking:
                model = truecasers.setdefault(code, Path(scratch, code))
                _learn_truecaser(text, code, vocabulary, model)
        return {code: Encoder(code, truecasers[code], folder / CODES).encode for code in texts}


def _own_tokenizer(parent: Path, child: Child, folder: Path) -> Adapted:
    """Write the tokenizer's files of one of our own models to `folder`, as the child needs them."""
    manifest = layout.read_manifest(parent)
    kind, lacking = tokenizer_class(manifest.tokenizer), []
    theirs = tokenizers.files_of(
        manifest.tokenizer, [(e.source, e.target) for e in manifest.each()]
    )
    known = {(place, base_language(code)): name for name, (place, code) in theirs.items()}
    for name, (place, code) in tokenizers.files_of(manifest.tokenizer, child.directions).items():
        if not (
            same := name
            if theirs.get(name) == (place, code)
            else known.get((place, base_language(code)))
        ):
            lacking.append(name)
            continue
        with publish(folder / name) as draft:
            shutil.copyfile(parent / same, draft)
    listed = read_json(parent / layout.VOCABULARY)
    vocabulary = [s for s in listed if s not in _SPECIAL and not s.startswith(layout.PADDING)]
    if not child.train:
        return Adapted({}, vocabulary, [parent / name for name in layout.FILES])
    if manifest.tokenizer == DEFAULT:
        splits = _moses_bpe(child, lacking, vocabulary, folder)
    else:
        splits = dict.fromkeys(child.texts, SentencePiece(folder, manifest.source).pieces)
    if manifest.split_unknown:
        split_further = Segmenter(kind, vocabulary).known
        splits = {
            code: partial(lambda split, line: split_further(split(line)), each)
            for code, each in splits.items()
        }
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
    splits: dict[str, str],
    limits: dict[str, Any],
    config: Path,
) -> None:
    """Write a `SubwordFolder` around `config`, with the files of the tokenizer in it.

    `about` is what `Experiment.about_parent` gives, and `limits` has the `filter` keys.
    `languages` is the child's first direction, and `splits` has the folder of the text of each
    one that is not zero-shot, as in `et>en`.
    """
    folder = SubwordFolder(str(config.parent))
    if about["state"] not in (None, state_of(parent)):
        raise UserError(
            f"{parent} has changed or gone since this job was submitted.\n"
            "Run again. That takes the model as it is then."
        )

    def sides(prefix: object, codes: list[str]) -> list[Path]:
        return [Path(f"{prefix}.{code}") for code in codes]

    def text(codes: list[str]) -> list[Path]:
        split = splits.get(">".join(codes))
        return sides(f"{split}/train", codes) if trains and split else []

    trains = about["trains"]
    child = Child.described(about, languages, text)
    if child.prompting.get("shots"):
        child = replace(child, shown=_pairs_to_show(Path(splits[">".join(languages)]), languages))
    adapted, counts = adapt(tokenizer, parent, child, config.parent), Counter[str]()
    # Both directions of a pair read the same files.
    for split, direction in {each: name for name, each in reversed(splits.items())}.items():
        data, codes = DataFolder.around(Path(split)), direction.split(">")
        own = SubwordFolder(folder.root, data.pair)
        ways = [adapted.splits[code] for code in codes if adapted.splits]
        counted = Path(data.stats) if trains else None
        filters = {p: LengthFilter(p, **limits, split_stats=counted) for p in ("train", "dev")}
        train, dev = sides(own.train, codes), sides(own.dev, codes)
        _write(sides(f"{split}/dev", codes), ways, filters["dev"] if trains else None, dev)
        counts += _write(sides(f"{split}/train", codes), ways * trains, filters["train"], train)
        stats = {part: each.finish() for part, each in filters.items() if trains}
        write_json(Path(own.stats), {"format": length_filter.FORMAT, **stats})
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
    write_for_trainer(counts, train, dev, Path(folder.vocab), config, where | {"about": record})
