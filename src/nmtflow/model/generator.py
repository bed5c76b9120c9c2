"""Translates with a language model, and takes the translation out of whatever it answers."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ctranslate2

from nmtflow.config.search import Search
from nmtflow.data.normalize import normalize
from nmtflow.model import layout
from nmtflow.model.checks import Flag, length
from nmtflow.model.decoder import PATIENCE, Decoder, Hypothesis, Pair, Subwords
from nmtflow.model.glossary import Glossary
from nmtflow.model.prompt import Prompter
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers.published import ARCHIVE, Published

CHATTER = Flag("chatter", "the model wrote more than a translation")
REFUSAL = Flag("refusal", "the model declined to translate")
FAULTS = ("refusal", "wrong_language", "chatter")
"""The ways in which an answer fails, the worst first. They are reasons to drop a pair too."""
FAULT = "\x1f"
"""In a shard of a synthetic corpus, this parts a translation from its fault."""

# An answer may have twice the letters of its source. Most languages need no more than twice the
# tokens for that, but a script that the model spells in bytes needs many times more.
_MOST_LETTERS, _TIMES_THE_TOKENS, _SPARE = 2, (2, 12), 16
# Of a batch's prompts and answers. With 7 billion weights, each token takes up to 1 MB.
_BATCH_TOKENS = {"cpu": 6144, "cuda": 8192}
_LENGTHS_IN_A_BATCH = 8

# Chat models make their remarks in English, the language of the prompt.
_LEAD_IN = re.compile(r"""[^"“:]{0,80}?\btranslat[^"“:]{0,80}(?::\s*|(?=["“]))""", re.I)
_NOTE = re.compile(r"\s*[(\[](?:note|lit|translat)\w*\b[^()]*[)\]]?$", re.I)
_REFUSAL = re.compile(
    r".{0,40}?(?:\bas an AI\b|\bI(?: can ?not| can't| won't| will not|(?: am|'m) (?:un|not )able)\b"
    r".{0,40}(?:translat|\b(?:assist|comply) with|\brequest))",
    re.I,
)
_LABELS = re.compile(r"(?:\n([^\n:]+:) )?\{text\}(?: ?\n([^\n:]+:))?")
_QUOTED = re.compile(r"""(?:\*\*|["“„«])([^"“”«»]+)(?:\*\*|["“”»])\.?""")


def fault_of(flags: Iterable[Flag]) -> str:
    """Return the worst of the `FAULTS` that these flags show, if any."""
    kinds = {"wrong_language" if each.kind in ("language", "copy") else each.kind for each in flags}
    return next(filter(kinds.__contains__, FAULTS), "")


def translation_in(answer: str, source: str, labels: Iterable[str] = ()) -> tuple[str, list[Flag]]:
    """Return the translation in a model's answer. It may repeat one of the prompt's `labels`."""
    lines = [line for line in map(normalize, answer.splitlines()) if line] or [""]
    for label in labels:
        lines[0] = lines[0].removeprefix(label).strip()
    whole = " ".join(lines).strip()
    announces = not source.endswith((":", "："))
    text = next((line for line in lines if line and not (announces and line.endswith(":"))), whole)
    if not re.search('[:："“„«]', source) and (lead := _LEAD_IN.match(text)):
        text = text[lead.end() :] or text
    if not re.search(r"[(\[（]", source):
        text = _NOTE.sub("", text) or text
    flags = [CHATTER] * (text != whole) + [REFUSAL] * bool(_REFUSAL.match(whole.replace("’", "'")))
    quoted = not re.search(r"""["“”„«»「'‘*]""", source[:1] + source[-2:]) and _QUOTED.fullmatch(
        text
    )
    return quoted[1] if quoted else text, flags


class Generator(Decoder):
    """Follows `Decoder`. Its subwords are text, which it puts into the model's prompt."""

    _ENGINE = ctranslate2.Generator

    def __init__(
        self, folder: Path, manifest: layout.Manifest, search: Search, threads: int, device: str
    ) -> None:
        super().__init__(folder, manifest, search, threads, device, set())
        self._turn(manifest, search)

    def _turn(self, manifest: layout.Manifest, search: Search) -> None:
        super()._turn(manifest, search)
        try:
            self._prompter = Prompter(self._folder / ARCHIVE, manifest.template)
        except ValueError as error:
            raise self._failure(error) from None
        languages = map(base_language, (manifest.source, manifest.target))
        self._glossary = Glossary(search.glossary, *languages)
        # Most models have a few rows beyond their last token, and the converter names them so.
        spare = (token for token in self.vocabulary if token.startswith("<extra_id_"))
        self._no_text = {*self._prompter.splitter.controls, self._prompter.end, *spare}
        self._ends = [n for n, token in enumerate(self.vocabulary) if self._is_an_end(token)]
        self._around = 0 if manifest.template.shots else len(self._prompter.prompt("a")) - 1
        self._labels = _LABELS.findall(manifest.template.prompt)[0]

    def _is_an_end(self, token: str) -> bool:
        if token in self._no_text or self._template.is_chat:
            return token in self._no_text
        return "\n" in Published.join([".", self._prompter.splitter.spelt(token), "."])

    def _prompt(self, text: str) -> list[str]:
        terms = ((text[start:end], target) for start, end, target in self._glossary.find(text))
        return self._prompter.prompt(text, terms)

    def _shape(self, source: Subwords, prompt: list[str]) -> tuple[int, int, int]:
        """Return the prompt's tokens that are cached, and read at once, and the source's at most.

        Prompts of one shape share a batch. Their few further tokens are read one by one.
        """
        fixed = self._prompter.fixed
        cached = len(fixed) * (prompt[: len(fixed)] == fixed)
        at_once = len(prompt) - (len(prompt) - cached - 1) % _LENGTHS_IN_A_BATCH
        # The first is right, unless the prompt has shots or terms.
        sizes = at_once - self._around, 16 * math.ceil(len(source) / 16)
        return cached, at_once, min(sizes) + _LENGTHS_IN_A_BATCH

    def _answers(self, sources: Iterable[Subwords], times: int) -> dict[Subwords, list[Hypothesis]]:
        """Return the tokens of each answer, which may be so many times as many as its source's."""
        fixed, beam, started = self._prompter.fixed, self._search.beam, dict[Subwords, Any]()
        prompts = {each: self._prompt(Published.join(list(each))) for each in sources}
        groups = defaultdict(list)
        for source, prompt in prompts.items():
            groups[self._shape(source, prompt)].append(source)
        for (cached, at_once, size), alike in groups.items():
            most = min(times * size + _SPARE, 2 * layout.MOST_POSITIONS)
            parts = math.ceil(len(alike) * beam * (at_once + most) / _BATCH_TOKENS[self._kind])
            for batch in filter(None, (alike[part::parts] for part in range(parts))):
                rows = [prompts[source][cached:] for source in batch]
                # CTranslate2 reads as much at once as the shortest has. That changes how sums are
                # rounded, so a further row keeps a line from depending on the others.
                if min(map(len, rows)) > at_once - cached:
                    rows.append(rows[0][: at_once - cached])
                results = self._model.generate_batch(
                    rows,
                    static_prompt=fixed[:cached] or None,
                    include_prompt_in_result=False,
                    asynchronous=True,
                    beam_size=beam,
                    patience=PATIENCE,
                    num_hypotheses=beam,
                    sampling_topk=self._top,
                    length_penalty=self._search.length_penalty,
                    end_token=self._ends,
                    return_end_token=True,
                    min_length=1,
                    max_length=most,
                    return_scores=True,
                )
                started.update(zip(batch, results, strict=False))
        found = {source: each.result() for source, each in started.items()}
        return {s: list(map(Hypothesis, e.sequences, e.scores)) for s, e in found.items()}

    def _text(self, tokens: list[str]) -> str:
        spelt = self._prompter.splitter.spelt
        return Published.join([spelt(each) for each in tokens if each not in self._no_text])

    def _is_cut_short(self, answer: Hypothesis, source: Subwords) -> bool:
        room = _MOST_LETTERS * length(Published.join(list(source))) + _SPARE
        return (
            not self._is_an_end(answer.subwords[-1]) and length(self._text(answer.subwords)) < room
        )

    def _cleaned(self, answer: Hypothesis, source: Subwords) -> Hypothesis:
        tokens = answer.subwords
        text, flags = translation_in(self._text(tokens), Published.join(list(source)), self._labels)
        flags = flags or [CHATTER] * (not self._is_an_end(tokens[-1]))
        return Hypothesis(self._prompter.splitter.pieces(text), answer.score, flags)

    def hypotheses(self, sources: Iterable[Subwords]) -> dict[Subwords, list[Hypothesis]]:
        left, found = list(dict.fromkeys(sources)), dict[Subwords, list[Hypothesis]]()
        try:
            for times in _TIMES_THE_TOKENS:
                found |= self._answers(left, times)
                left = [each for each in left if self._is_cut_short(found[each][0], each)]
        except RuntimeError as error:
            raise self._failure(error) from None
        return {s: [self._cleaned(each, s) for each in beam] for s, beam in found.items()}

    def scores(self, pairs: Iterable[Pair]) -> dict[Pair, list[float]]:
        found = {}
        for source, target in dict.fromkeys(pairs):
            texts = (Published.join(list(each)) for each in (source or (".",), target))
            prompt, answer = self._prompter.example(*texts)
            try:
                [result] = self._model.score_batch([prompt + answer], max_input_length=0)
            except RuntimeError as error:
                raise self._failure(error) from None
            # In its place, the first word may have other tokens than by itself.
            found[source, target] = ([0] * len(target) + result.log_probs[-len(answer) : -1])[
                -len(target) :
            ]
        return found
