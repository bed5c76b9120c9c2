"""The `apply_parent` step, which writes a child's text in the subwords of its parent."""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.model import overlap
from nmtflow.model.pretrained import state_of
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_lines, write_json
from nmtflow.runtime.imports import load
from nmtflow.runtime.paths import SubwordFolder
from nmtflow.tokenizers import length_filter
from nmtflow.tokenizers.length_filter import LengthFilter, blocks
from nmtflow.tokenizers.vocabulary import write_for_trainer
from nmtflow.train.finetuning.adapted import Adapted, Child, Split, own_tokenizer
from nmtflow.train.parent import checksum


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
    characters -= {*tokenizers.PLACEHOLDERS, *(each for subword in old for each in subword)}
    return {"subwords": subwords, "characters": sorted(characters)}


def _overlap_warnings(
    name: str, seen: dict[str, int], held_out: dict[str, list[Path]]
) -> list[str]:
    return [
        f"{name} was trained on {count:,} of the {sum(1 for _ in read_lines(held_out[each][0])):,} "
        f"pairs of {each}, or on one side of them. Scores on {each} are too high for it and for "
        "models that start from it."
        for each, count in seen.items()
        if count
    ]


def apply(
    parent: Path,
    about: str,
    tokenizer: str,
    languages: list[str],
    split: Path,
    scored: list[str],
    limits: str,
    config: Path,
) -> None:
    """Write a `SubwordFolder` around `config`, with the files of the tokenizer in it.

    `about` and `limits` are JSON: what `Experiment.about_parent` gives, and the `filter` keys.
    `languages` is the child's direction, and `scored` has each held-out set without its language.
    """
    said, folder = json.loads(about), SubwordFolder(str(config.parent))
    if said["state"] not in (None, state_of(parent)):
        raise UserError(
            f"{parent} has changed or gone since this job was submitted.\n"
            "Run again. That takes the model as it is then."
        )

    def sides(prefix: object) -> list[Path]:
        return [Path(f"{prefix}.{code}") for code in languages]

    trains = said["trains"]
    text = sides(split / "train") if trains else []
    child = Child(
        languages, text, said["placeholders"], said["prefix"], said["task"], "tagged" in said
    )
    is_published = tokenizer == tokenizers.PUBLISHED
    adapt = load("train.backends.huggingface.tokenizer:adapt") if is_published else own_tokenizer
    adapted: Adapted = adapt(parent, child, config.parent)

    filters = {part: LengthFilter(part, **json.loads(limits)) for part in ("train", "dev")}
    _write(
        sides(split / "dev"), adapted.splits, filters["dev"] if trains else None, sides(folder.dev)
    )
    splits = adapted.splits if trains else []
    counts = _write(sides(split / "train"), splits, filters["train"], sides(folder.train))
    stats = {part: each.finish() for part, each in filters.items() if trains}
    added = _additions(adapted, counts, tokenizer)
    console.log(
        f"Added {len(added['subwords']):,} subwords to those of {said['name']}, with "
        f"{len(added['characters']):,} new characters: {''.join(added['characters'][:200])}"
    )

    held_out = {Path(each).name: sides(each) for each in scored}
    known = overlap.training_text(parent, said["trained_as"])
    join = tokenizers.tokenizer_class(tokenizer).join
    seen = overlap.seen(held_out, known, join) if known else {}
    for warning in (warnings := _overlap_warnings(said["name"], seen, held_out)):
        console.warn(warning)

    record = adapted.about | {
        "name": said["name"],
        "sha256": checksum(adapted.weights),
        "added": {kind: len(each) for kind, each in added.items()},
        "held_out_pairs_seen": seen or None,
    }
    where = {"folder": str(parent), "weights": list(map(str, adapted.weights))}
    counts.update(dict.fromkeys(adapted.vocabulary, 0))
    # The trainer is told the data in the top level's direction, as for any other model.
    order = -1 if said["backwards"] else 1
    train, dev = sides(folder.train)[::order], sides(folder.dev)[::order]
    write_for_trainer(counts, train, dev, Path(folder.vocab), config, where | {"about": record})
    write_json(Path(folder.stats), {"format": length_filter.FORMAT, **stats, "warnings": warnings})
