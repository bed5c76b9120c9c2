"""Translates subwords into subwords with CTranslate2."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized
from copy import copy
from functools import partial
from pathlib import Path
from sys import intern
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import ctranslate2
import numpy as np

from nmtflow.config.search import Search
from nmtflow.model import cublas, layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers import PUBLISHED, TAG, language_tag

if TYPE_CHECKING:  # The GPU check uses this module in the trainer's Python, which lacks CLD2.
    from nmtflow.model.checks import Flag

Subwords = tuple[str, ...]
Pair = tuple[Subwords, Subwords]

_BATCH_SUBWORDS = {"cpu": 512, "cuda": 4096}
# A smaller model is quick anyway, and suffers most where a CPU's 8-bit sums overflow, as with AVX2.
_SMALL_BYTES = 8_000_000
# With 1, short translations can end the search before the best one has ended.
PATIENCE = 2
_NO_TEXT = ("<s>", "<blank>", "<pad>", TAG)
_UNKNOWN = "<unk>"
# T5's vocabulary lacks these capitals, so it has learnt to write `<unk>` for them. Forbidden that,
# it leaves the letter out or takes another word. The letters that follow tell which one it means.
LOST_CAPITALS = {
    "de": {"Ö": "f|k|l(?!t)|rt|d[ely]|st(er|[lr])|[A-Z]{2}", "Ä": "[a-z]"},
    "fr": {"À": "▁", "Ç": "a", "Ê": "t"},
}

_Sentence = TypeVar("_Sentence", bound=Sized)


class Hypothesis(NamedTuple):
    subwords: list[str]
    score: float
    """Its log-probability, divided by its length to the power of the length penalty."""
    flags: Sequence["Flag"] = ()
    """What was wrong with a language model's answer, from which it has been taken."""


def of_equal_length(sentences: Iterable[_Sentence], budget: int) -> Iterator[list[_Sentence]]:
    """Yield batches of about `budget` tokens, in which only equal lengths go together.

    Padding costs time, and changes how sums are rounded. int8 magnifies that into other words.
    """
    by_length = defaultdict(list)
    for sentence in sentences:
        by_length[len(sentence)].append(sentence)
    # The longest first, so that no thread is left with one of those at the end.
    for length, alike in sorted(by_length.items(), reverse=True):
        size = max(1, budget // length)
        for start in range(0, len(alike), size):
            yield alike[start : start + size]


def with_capitals(beam: list[Hypothesis], capitals: dict[str, str]) -> list[Hypothesis]:
    """Write these capitals for `<unk>`, and prefer the hypotheses that have no other `<unk>`."""
    for subwords, *_ in beam:
        for at in (at for at, each in enumerate(subwords) if each == _UNKNOWN):
            rest = "".join(subwords[at + 1 :])
            fitting = (each for each, before in capitals.items() if re.match(before, rest))
            subwords[at] = next(fitting, _UNKNOWN)
    return [each for each in beam if _UNKNOWN not in each.subwords] or [
        each._replace(subwords=[s for s in each.subwords if s != _UNKNOWN]) for each in beam
    ]


def parse_device(device: str) -> tuple[str, int]:
    """Return the kind of a device and its number."""
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise UserError(f"there is no device {device!r}.\nChoose cpu, cuda or cuda:NUMBER.")
    kind, _, number = device.partition(":")
    return kind, int(number or 0)


def _device(device: str) -> tuple[str, int]:
    kind, index = parse_device(device)
    if kind == "cuda" and index >= (count := ctranslate2.get_cuda_device_count()):
        found = f"only cuda:0 to cuda:{count - 1} exist" if count else "no NVIDIA GPU can be seen"
        raise UserError(
            f"cannot translate on {device}: {found} here.\n"
            "On a cluster, ask for one (srun --gres gpu:1 ...). Or use the CPU, the default."
        )
    return kind, index


class Decoder:
    _ENGINE = ctranslate2.Translator

    def __init__(
        self,
        folder: Path,
        manifest: layout.Manifest,
        search: Search,
        threads: int,
        device: str,
        never: set[str],
    ) -> None:
        """Load the model. It will write none of the subwords in `never`."""
        is_small = (folder / layout.CONVERTED).stat().st_size < _SMALL_BYTES
        on_cpus = "float32" if is_small else "int8"
        self._kind, index = _device(device)
        # A small model spends much of each step on overhead, and its batches take little memory.
        self._batch = _BATCH_SUBWORDS[self._kind] * (2 if is_small and self._kind == "cpu" else 1)
        if self._kind == "cuda":
            cublas.load()
        on_gpus = "auto"  # Not every GPU has int8.
        if self._kind == "cuda" and manifest.tokenizer == PUBLISHED:  # T5 overflows in fp16.
            has_bf16 = "bfloat16" in ctranslate2.get_supported_compute_types("cuda", index)
            on_gpus = "bfloat16" if has_bf16 else "float32"
            if manifest.template.prompt and not has_bf16:  # In full precision, it would not fit.
                on_gpus = "int8_float32"
        self._folder, self._search, self._top, beam = folder, search, 1, search.beam
        try:
            self.vocabulary = vocabulary = read_json(folder / layout.VOCABULARY)
            self._load = partial(
                self._ENGINE,
                str(folder / layout.CTRANSLATE2),
                device=self._kind,
                device_index=index,
                compute_type=on_cpus if self._kind == "cpu" else on_gpus,
                intra_threads=1,
            )
            self._model = self._load(inter_threads=threads if self._kind == "cpu" else 1)
        except (RuntimeError, ValueError) as error:
            raise self._failure(error) from None
        Decoder._turn(self, manifest, search)
        self._special = [t for t in vocabulary if t in _NO_TEXT or t.startswith(layout.PADDING)]
        if manifest.tokenizer != PUBLISHED:
            self._special += filter(re.compile(language_tag(".+")).fullmatch, vocabulary)
        # These cannot be suppressed, since each translation is forced to start with one.
        self._codes = {code for each in manifest.directions for code in each.template.forced}
        self._never = self._suppressing(never)
        # The search keeps two candidates for each place in the beam.
        if beam > (most := (len(vocabulary) - len(self._never) - 1) // 2):
            raise UserError(
                f"a beam of {beam} is too wide for the vocabulary of {folder}.\n"
                f"Choose one of at most {most}."
            )

    def _suppressing(self, never: set[str]) -> list[list[str]]:
        return [[token] for token in (*self._special, *never.intersection(self.vocabulary))]

    def towards(self, manifest: layout.Manifest, search: Search, never: set[str]) -> Self:
        """Return a decoder for another direction or other spans, which shares the weights."""
        other = copy(self)
        other._never = self._suppressing(never)  # noqa: SLF001
        other._turn(manifest, search)  # noqa: SLF001
        return other

    def _turn(self, manifest: layout.Manifest, search: Search) -> None:
        self._template = manifest.template
        capitals = LOST_CAPITALS.get(base_language(manifest.target), {})
        are_lost = manifest.tokenizer == PUBLISHED and capitals.keys().isdisjoint(self.vocabulary)
        self._capitals = capitals if are_lost else {}

    def sample(self, top: int, seed: list[int]) -> None:
        """From now on, draw each subword from the `top` likeliest. The beam must be 1."""
        self._top = min(top, len(self.vocabulary) - len(self._never) - 1)
        ctranslate2.set_random_seed(int(np.random.default_rng(seed).integers(2**31)))
        # Each of a model's threads takes the seed when it starts, and only then.
        del self._model
        self._model = self._load(inter_threads=1)

    def _failure(self, error: Exception) -> UserError:
        if self._kind == "cuda":
            return UserError(
                f"cannot translate with {self._folder} on the GPU: {error}.\n"
                "It needs free memory, and a driver for CUDA 12. Or use the CPU."
            )
        return UserError(f"{self._folder} is damaged: {error}.\nCopy the model again.")

    def _longest(self, source: int) -> int:
        """Return the most subwords of a translation. This ends the loops of a weak model early."""
        if self._template.before_target:
            # Its tokenizer may spell an added language letter by letter.
            return min(6 * source + 20, layout.MOST_POSITIONS)
        return 3 * source + 10

    def hypotheses(self, sources: Iterable[Subwords]) -> dict[Subwords, list[Hypothesis]]:
        """Return all the translations that the search finds for each source, the best first."""
        started: dict[Subwords, Any] = {}
        beam, forced = self._search.beam, self._template.forced
        try:
            for batch in of_equal_length(dict.fromkeys(sources), self._batch):
                results = self._model.translate_batch(
                    list(map(self._template.source, batch)),
                    target_prefix=[forced] * len(batch) if forced else None,
                    asynchronous=True,
                    beam_size=beam,
                    sampling_topk=self._top,
                    patience=PATIENCE,
                    length_penalty=self._search.length_penalty,
                    disable_unk=not self._capitals,
                    suppress_sequences=self._never,
                    max_decoding_length=self._longest(len(batch[0])),
                    num_hypotheses=beam * PATIENCE if beam > 1 else 1,
                    return_scores=True,
                )
                started.update(zip(batch, results, strict=True))
            return {source: self._beam(started.pop(source).result()) for source in list(started)}
        except RuntimeError as error:
            raise self._failure(error) from None

    def _beam(self, result: Any) -> list[Hypothesis]:
        forced = len(self._template.forced)
        found = zip(result.hypotheses, result.scores, strict=True)
        # A block of lines has a million subwords, but few different ones.
        beam = [
            Hypothesis([intern(t) for t in each[forced:] if t not in self._codes], score)
            for each, score in found
        ]
        return with_capitals(beam, self._capitals) if self._capitals else beam

    def scores(self, pairs: Iterable[Pair]) -> dict[Pair, list[float]]:
        """Return the log-probability of each subword of each target, given its source."""
        forced = self._template.forced
        try:
            # One by one, since padding would make a line depend on the others.
            started = {
                (source, target): self._model.score_batch(
                    [self._template.source(source)],
                    [[*forced, *target]],
                    asynchronous=True,
                )[0]
                for source, target in dict.fromkeys(pairs)
            }
            found = {pair: each.result().log_probs for pair, each in started.items()}
        except RuntimeError as error:
            raise self._failure(error) from None
        return {pair: each[len(forced) :][: len(pair[1])] for pair, each in found.items()}
