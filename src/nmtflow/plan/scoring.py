"""The filters that score each pair in jobs of their own: a sentence encoder, or a command.

The files that a command reads count as a part of it, so that an edit to one runs it again.
"""

import ast
import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from nmtflow.config.corpus import Clean
from nmtflow.data.corpora import content_digest
from nmtflow.model import sentence_encoder
from nmtflow.model.pretrained import SCHEME
from nmtflow.model.sentence_encoder import EncoderCard
from nmtflow.plan.steps.data import RUN_FILTER, SCORE_PAIRS
from nmtflow.plan.steps.declaration import Step
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output

WHOLE = "all"
"""What stands for the shard in the name of a command's scores."""
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"=|;&()<]+)""")
_WRITES_TO = re.compile(rf"(?:>|\btee\s+(?:-a\s+)?)\s*(?:{_WORD.pattern})")
_LONGEST_SCRIPT_BYTES = 1_000_000


def _words(command: str) -> list[str]:
    return ["".join(each) for each in _WORD.findall(_WRITES_TO.sub("", command))]


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (a long word is no error)


def _module(name: str, folders: list[Path]) -> Iterator[Path]:
    """Yield the files that importing or running a module may read, with those of its packages."""
    for folder in folders:
        for part in filter(None, name.split(".")):
            folder /= part
            yield from (folder.with_name(f"{part}.py"), folder / "__init__.py")


def _opened(call: ast.Call) -> Iterator[str]:
    """Yield the name of the file that a call such as `open("stop.txt")` reads."""
    method = call.func.attr if isinstance(call.func, ast.Attribute) else ast.unparse(call.func)
    texts = [each.value for each in ast.walk(call) if isinstance(each, ast.Constant)]
    writes = any(re.fullmatch(r"[wax][bt+]*|r[bt]?\+b?", str(each)) for each in texts)
    if re.match(r"open$|read|load", method) and not writes:
        yield from (each for each in texts if isinstance(each, str) and "\0" not in each)


def _read_by_python(code: str, home: Path, folders: list[Path]) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # The command itself will say what is wrong.
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (p for each in node.names for p in _module(each.name, [home, *folders]))
            elif isinstance(node, ast.ImportFrom):
                roots = [Path(home, *[".."] * (node.level - 1)), *folders]
                names = (f"{node.module or ''}.{each.name}" for each in node.names)
                yield from (path for name in names for path in _module(name, roots))
            elif isinstance(node, ast.Call):
                yield from (root / name for name in _opened(node) for root in (Path(), home))


def _read_by_shell(words: list[str], folders: list[Path]) -> Iterator[Path]:
    for before, word in zip(["", *words], words, strict=False):
        yield from (folder / expanded(word) for folder in folders)
        if before == "-m":
            yield from _module(f"{word}.__main__", folders)
        elif before == "-c":
            yield from _read_by_python(word, Path(), folders)
            yield from _read_by_shell(_words(word), folders)
        elif glob.has_magic(word) and re.search(r"\w", word):  # A lone star is sed's or awk's.
            yield from map(Path, sorted(glob.glob(str(expanded(word)))))  # noqa: PTH207


def files_of(command: str) -> tuple[list[Path], list[Path]]:
    """Return the files that a command names, and those that its globs, modules and scripts add."""
    words = _words(command)
    named = list(filter(_is_file, map(expanded, words)))
    after = pairwise(words)
    places = (word.split(":") for before, word in after if before in ("cd", "PYTHONPATH"))
    folders = [Path(), *(expanded(each) for some in places for each in some)]
    found: dict[Path, None] = {}
    pending = list(_read_by_shell(words, folders))
    for path in pending:  # The list grows, and so reaches what those read in turn.
        if not _is_file(path) or (path := path.resolve()) in found:
            continue
        found[path] = None
        if path.stat().st_size < _LONGEST_SCRIPT_BYTES:
            text = path.read_text(errors="replace")
            if path.suffix == ".py" or re.match(r"#!.*python", text):
                pending += _read_by_python(text, path.parent, folders)
            elif path.suffix == ".sh" or re.match(r"#!.*sh\b", text):
                pending += _read_by_shell(_words(text), folders)
    return named, list(found)


@dataclass(frozen=True)
class Scorer:
    step: Step
    written: str
    """The encoder's name, or the command, as the config has it."""
    digest: str | None
    """It changes whenever the scores may. It is None for an encoder that is not fetched yet."""
    folder: Path = Path()
    encoder: EncoderCard = EncoderCard()  # noqa: RUF009 (it is frozen)
    reads: str = ""
    """A digest of the files that a command reads without naming them."""

    @property
    def pinned(self) -> str | None:
        """The name of a pretrained encoder with its commit."""
        is_pretrained = self.step is SCORE_PAIRS and self.written.startswith(SCHEME)
        return f"{self.written.partition('@')[0]}@{self.digest}" if is_pretrained else None

    @property
    def sizes(self) -> dict[str, float]:
        """The fields of a `CorpusWorkload` that describe an encoder."""
        layers, words = self.encoder.layer_weights, self.encoder.vocabulary * self.encoder.width
        return {"encoder_weights": layers / 1e6, "encoder_embeddings": words / 1e6}

    def unknown(self, languages: list[str]) -> list[str]:
        """Return those of the languages that an encoder's card leaves out of its list."""
        listed = sentence_encoder.languages_of(self.folder) if self.step is SCORE_PAIRS else []
        known = set(map(base_language, listed))
        return [each for each in languages if known and base_language(each) not in known]


def _encoder(written: str, output: Output, fetch: bool) -> Scorer:
    return Scorer(SCORE_PAIRS, written, *sentence_encoder.find_encoder(written, output, fetch))


def _command(written: str) -> Scorer:
    """Return a command. Any file that it reads, such as its script, counts as a part of it."""
    named, further = (list(map(content_digest, each)) for each in files_of(written))
    return Scorer(RUN_FILTER, written, digest([written, named]), reads=digest(further))


class Scorers:
    """The scorers of a project. Each is looked at once, however many experiments name it."""

    def __init__(self, output: Output, fetch: bool) -> None:
        self.encoder = cache(lambda written: _encoder(written, output, fetch))
        self._command = cache(_command)

    def of(self, clean: Clean) -> list[Scorer]:
        similarity = [] if clean.min_similarity is None else [self.encoder(clean.similarity_model)]
        return similarity + ([self._command(clean.command)] if clean.command else [])
