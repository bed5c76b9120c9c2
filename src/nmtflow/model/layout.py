"""The files of a model folder. Users store these folders, so a change here needs a new format."""

import math
import os
import re
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from nmtflow import tokenizers
from nmtflow.config import migrations, search
from nmtflow.config.search import Search, Terms
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, sha256, write_json
from nmtflow.runtime.paths import Output

FORMAT, FORMAT_OF_SEVERAL = 2, 3
"""The second adds `directions`. A model of one direction keeps the first."""

WEIGHTS = "model.pt"
HUGGINGFACE = "huggingface"
"""The folder that a pretrained model has in place of `WEIGHTS`. Translating needs neither."""
ADAPTER = "adapter"
"""The folder with what LoRA has trained. The other weights have it merged in."""
CTRANSLATE2 = "ctranslate2"
CONVERTED = f"{CTRANSLATE2}/model.bin"
VOCABULARY = f"{CTRANSLATE2}/shared_vocabulary.json"
GENERATORS_VOCABULARY = f"{CTRANSLATE2}/vocabulary.json"
"""The same, under the name by which CTranslate2 seeks that of a language model."""
MANIFEST = "model.json"
TRAINING = "training.json"
"""How the model was trained. Translating does not need it."""
SEARCH = "search.json"
"""Written by `translate`, not `export`, so that another beam needs no new model."""
CONFIDENCE = "confidence.json"
"""What `translate` has learnt on dev about how good a line's translation is likely to be."""
SCORES = "scores.json"
COMET_SCORES = "comet.json"
"""COMET's score of each line of each set."""
CARD = "README.md"
SEEN = "seen.zip"
"""The index of the sentences that it and its ancestors were trained on. `score` writes it."""
SYSTEM = "system.json"
"""What the folder of an external system has in place of a model: its sets and any warnings."""
ANSWERS = "answers.json"
"""How many of a language model's answers had chatter, a refusal or another language."""
SPEED = "speed.json"
"""How fast `translate` was."""

FILES = (CONVERTED, f"{CTRANSLATE2}/config.json", VOCABULARY, MANIFEST)
"""What every model folder has, beside the files of its tokenizer. The manifest is written last."""

PADDING = "averyunlikelytoken"
"""OpenNMT rounds its vocabulary up with subwords that start so."""
MOST_POSITIONS = 500
"""The longest sentence of a pretrained model, in subwords. Marian has 512 positions."""

# CTranslate2 stores these beside the parameters: the scales of 8-bit rows, and fixed sinusoids.
_NOT_LEARNT = ("_scale", "/encodings")


def hypotheses(held_out: str) -> str:
    """Return the name of the file that holds the translation of a held-out set."""
    return f"{held_out}.hyp"


def ending(direction: Sequence[str]) -> str:
    """Return what follows the name of a set, for one of a model's several directions."""
    return ".{}-{}".format(*direction)


class ScoredSet(NamedTuple):
    """One held-out set in one direction."""

    held_out: str
    source: str
    target: str
    split: str
    """The folder of its text."""
    ending: str = ""
    """What tells its directions apart, for a system that has several."""
    zero_shot: bool = False

    @property
    def name(self) -> str:
        """Its key in scores.json, and the stem of its translation's file."""
        return self.held_out + self.ending

    @property
    def direction(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def source_file(self) -> Path:
        return Path(self.split, f"{self.held_out}.{self.source}")

    @property
    def reference(self) -> Path:
        return Path(self.split, f"{self.held_out}.{self.target}")


def files_to_translate(
    tokenizer: str, directions: Sequence[tuple[str, str]] = [("", "")]
) -> list[str]:
    """Return the files without which a model with this tokenizer cannot translate."""
    return [*sorted(tokenizers.files_of(tokenizer, directions)), *FILES]


def patterns() -> list[str]:
    """Return glob patterns that match every file that nmtflow may put in a model folder."""
    every = ([("", "")], [("*", "*")] * 2)
    own = {f: 0 for name in tokenizers.CLASSES for e in every for f in tokenizers.files_of(name, e)}
    return [
        WEIGHTS,
        f"{HUGGINGFACE}/*",
        f"{ADAPTER}/*",
        GENERATORS_VOCABULARY,
        ANSWERS,
        *FILES,
        *own,
        SEARCH,
        _search_file(".*-*"),
        CONFIDENCE,
        TRAINING,
        SCORES,
        COMET_SCORES,
        CARD,
        SEEN,
        SPEED,
        hypotheses("*"),
    ]


class Template(NamedTuple):
    """The tokens that a pretrained model expects around a sentence, such as language codes."""

    before_source: Sequence[str] = ()
    after_source: Sequence[str] = ()
    before_target: Sequence[str] = ()
    """The token from which the decoder starts, and then those that it is made to write."""
    prompt: str = ""
    """A language model has this and the fields below instead. `model.prompt` describes it."""
    instruction: str = ""
    """What the prompt was made from, and what a child of the model inherits."""
    is_chat: bool = False
    """Whether the model ends its answer by itself. Otherwise a line break ends it too."""

    @property
    def shots(self) -> int:
        return len(set(re.findall(r"\{source_\d+\}", self.prompt)))

    def as_stored(self) -> dict[str, Any]:
        fields = list(self._asdict().items())
        return dict(fields[3:] if self.prompt else fields[:3])

    def source(self, subwords: Sequence[str]) -> list[str]:
        return [*self.before_source, *subwords, *self.after_source]

    @property
    def forced(self) -> list[str]:
        return list(self.before_target[1:])


class Direction(NamedTuple):
    source: str
    target: str
    template: Template
    zero_shot: bool = False


class Manifest(NamedTuple):
    """The content of `model.json`, which also has the checksum of each other file."""

    source: str
    target: str
    tokenizer: str
    split_unknown: bool = False
    template: Template = Template()
    directions: tuple[Direction, ...] = ()
    """All that it has, if there are several. The fields above are then those of one."""

    def each(self) -> list["Manifest"]:
        """Return the manifest as it is for each direction."""
        own = (self._replace(source=s, target=t, template=p) for s, t, p, _ in self.directions)
        return list(own) or [self]

    def fitting(self, source: str | None, target: str | None) -> list["Manifest"]:
        """Return it for each direction that these languages leave. Any code of theirs does."""
        found = self.each()
        for side, code in enumerate((source, target)):
            exact = [each for each in found if not code or each[side] == code]
            found = exact or [e for e in found if _are_alike(str(e[side]), str(code))]
        if not found:
            raise UserError(
                f"the model has no direction {source or '...'}>{target or '...'}.\n"
                f"It has: {_listed(self.each())}."
            )
        return found

    def towards(self, source: str | None, target: str | None) -> "Manifest":
        """Return it for the one direction that these languages leave."""
        if len(found := self.fitting(source, target)) == 1:
            return found[0]
        open_sides = (side for side in (0, 1) if len({each[side] for each in found}) > 1)
        flags = " and ".join(("--from", "--to")[side] for side in open_sides)
        raise UserError(
            f"the model has several directions: {_listed(found)}.\nChoose one with {flags}."
        )

    @property
    def ending(self) -> str:
        return ending(self[:2]) * bool(self.directions)

    @property
    def tokenizer_files(self) -> list[str]:
        """The files of its tokenizer in this direction."""
        return list(
            tokenizers.files_of(self.tokenizer, [(self.source, self.target)] * len(self.each()))
        )

    @property
    def files(self) -> list[str]:
        """The files without which this model cannot translate."""
        more = [GENERATORS_VOCABULARY] * bool(self.template.prompt)
        return (
            files_to_translate(self.tokenizer, [(e.source, e.target) for e in self.each()]) + more
        )

    def write(self, folder: Path) -> None:
        """Write the manifest of the files that are in `folder`."""
        fields = self._asdict() | {"template": self.template.as_stored()}
        del fields["directions"]
        if own := self.directions:
            stored = [each._asdict() | {"template": each.template.as_stored()} for each in own]
            fields |= {"format": FORMAT_OF_SEVERAL, "directions": stored}
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        checksums = {str(file.relative_to(folder)): sha256(file) for file in files}
        write_json(folder / MANIFEST, {"format": FORMAT, **fields, "sha256": checksums})


def _listed(directions: Sequence[Manifest]) -> str:
    return ", ".join(f"{each.source}>{each.target}" for each in directions)


def _are_alike(code: str, other: str) -> bool:
    from nmtflow.runtime.languages import base_language, have_other_scripts  # Slow to import.

    return base_language(code) == base_language(other) and not have_other_scripts(code, other)


def read_manifest(folder: Path, verify: bool = True) -> Manifest:
    """Raise a `UserError` unless `folder` is a whole model that this release can read.

    With `verify`, the files that translating needs must also match their checksums.
    """
    if not (folder / MANIFEST).is_file():
        advice = "Name one such as results/models/baseline."
        kept = Output.around(folder).training(folder.name).kept_model
        if (kept / MANIFEST).is_file():
            advice = f"It is to be made anew. Until then, the earlier one is in {kept}."
        raise UserError(f"{folder} is not a model folder: it has no {MANIFEST}.\n{advice}")
    try:
        found = migrations.manifest(read_json(folder / MANIFEST))
        is_known = found["format"] in (FORMAT, FORMAT_OF_SEVERAL)
        if not is_known or found["tokenizer"] not in tokenizers.CLASSES:
            raise UserError(f"{folder} was made by a later nmtflow. Upgrade to use it.")
        source, target, tokenizer = (str(found[field]) for field in Manifest._fields[:3])
        template = Template(**found["template"])
        manifest = Manifest(source, target, tokenizer, found["split_unknown"] is True, template)
        own = (
            each | {"template": Template(**each["template"])}
            for each in found.get("directions", ())
        )
        manifest = manifest._replace(directions=tuple(Direction(**each) for each in own))
        checksums = dict(found["sha256"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged. Copy the model again.") from None
    needed = manifest.files
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the whole folder.")
    for name in (name for name in needed if verify and name in checksums):
        if sha256(folder / name) != checksums[name]:
            raise UserError(
                f"{folder / name} is damaged: it does not match its checksum in {MANIFEST}.\n"
                "Copy the model again. In its own project, run: snakemake --forcerun export"
            )
    return manifest


def _search_file(ending: str) -> str:
    return SEARCH.replace(".", f"{ending}.")


def write_search(folder: Path, used: Search, glossaries: Mapping[str, Terms] = {}) -> list[str]:
    """Write a model's search, and that of each direction with terms of its own. Name the files."""
    own = {_search_file(each): used._replace(glossary=terms) for each, terms in glossaries.items()}
    for path in folder.glob(_search_file(".*-*")):
        if path.name not in own:
            path.unlink()
    for name, each in {SEARCH: used, **own}.items():
        write_json(folder / name, {"format": 1, **each._asdict()})
    return [SEARCH, *own]


def read_search(folder: Path, ending: str = "") -> Search:
    """Return the search that made the model's `.hyp` files, or the default one if none has."""
    paths = (folder / _search_file(each) for each in (ending, ""))
    if not (path := next(filter(Path.exists, paths), None)):
        return Search()
    try:
        stored = migrations.search(read_json(path))
        search.check(found := {name: stored[name] for name in Search._fields})
    except (ValueError, KeyError, TypeError, UserError):
        raise UserError(f"{path} is damaged. Copy the model again.") from None
    return Search(**found).as_tuples()


def _numbers(file: BinaryIO, kinds: str) -> tuple[int, ...]:
    return struct.unpack(f"<{kinds}", file.read(struct.calcsize(f"<{kinds}")))


def _name(file: BinaryIO) -> str:
    return file.read(*_numbers(file, "H"))[:-1].decode()


def tensor_shapes(folder: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor in CTranslate2's file. CTranslate2 itself tells none."""
    shapes = {}
    with (folder / CONVERTED).open("rb") as file:
        _version, _kind, (_revision, count) = _numbers(file, "I"), _name(file), _numbers(file, "II")
        for _ in range(count):
            name, [rank] = _name(file), _numbers(file, "B")
            *shape, _type, size = _numbers(file, f"{rank}IBI")
            shapes[name] = tuple(shape)
            file.seek(size, os.SEEK_CUR)
    return shapes


def parameters(folder: Path) -> int:
    """Return how many weights a model has learnt. A tied matrix is stored, and counts, once."""
    shapes = tensor_shapes(folder).items()
    return sum(math.prod(s) for name, s in shapes if s and not name.endswith(_NOT_LEARNT))
