"""All that differs between the families of pretrained models: prompts, language codes and quirks.

A new family is a class and a line in `_FAMILIES` here, and its size in `model.architecture`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from langcodes import Language

from nmtflow.model.architecture import FAMILIES
from nmtflow.model.layout import Template
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.train.backends.huggingface import prompts
from nmtflow.train.finetuning import Child


class _Codes(NamedTuple):
    """How a family writes its language codes."""

    pattern: str
    """Its one group is a language tag."""
    new: Callable[[Language], str]
    takes_groups: bool = False
    """Whether the code of a group of languages does for a member that has none of its own."""

    def in_use(self, vocabulary: Collection[str]) -> bool:
        return any(re.fullmatch(self.pattern, each) for each in vocabulary)


def _with_script(language: Language) -> str:
    try:
        letters = language.to_alpha3()
    except LookupError:
        letters = str(language.language)
    return f"{letters}_{language.maximize().script or 'Latn'}"


_NLLB = _Codes(r"([a-z]{2,8}_[A-Z][a-z]{3})", _with_script)
_M2M = _Codes(r"__([a-z][\w-]*)__", lambda language: f"__{language.language}__")
_MBART = _Codes(r"([a-z]{2,8}_[A-Z]{2})", lambda each: f"{each.language}_{each.territory or 'XX'}")
_MARIAN = _Codes(r">>([a-z][\w-]*)<<", lambda language: f">>{language.language}<<", True)
_MADLAD = _Codes(r"<2([a-z][\w-]*)>", lambda language: f"<2{language.language}>")
# For a script that Unicode's data names as a union of several, and for a few standard languages.
_SCRIPTS = {"Kore": "Hang"}
_ALSO_KNOWN_AS = {"no": "nb", "nb": "no", "ku": "kmr", "ps": "pbt", "qu": "quy", "ff": "fuv"}
# OPUS has codes of its own for these.
_VARIANTS = {"pob": "pt-BR", "zhs": "zh-Hans", "zht": "zh-Hant"}
_GROUPS = {"sh": ("bs", "cnr", "hr", "sr"), "no": ("nb", "nn")}
_GROUPS |= {"hbs": _GROUPS["sh"], "nor": _GROUPS["no"]}


def _covers(theirs: str, ours: str) -> bool:
    """Whether a model's language is ours, or a group that has ours."""
    language = base_language(ours)
    return language == base_language(theirs) or language in _GROUPS.get(theirs, ())


def _language(code: str) -> Language:
    try:
        return Language.get(code)
    except ValueError:
        return Language.make(re.sub("[^a-z]", "", code.lower())[:8])


def _script(language: Language) -> str:
    script = str(language.maximize().script)
    return _SCRIPTS.get(script, script)


def _code_for(written: str, codes: _Codes, vocabulary: Collection[str]) -> str:
    """Return the model's code for a language, or a new one if it has none in that script."""
    tags = {each: found[1] for each in vocabulary if (found := re.fullmatch(codes.pattern, each))}
    if exact := [code for code, tag in tags.items() if tag == written.replace("-", "_")]:
        return exact[0]
    tags = {code: _VARIANTS.get(tag, tag) for code, tag in tags.items()}
    wanted, base = _language(written), base_language(written)
    names = {base, _ALSO_KNOWN_AS.get(base)}
    alike = {code: _language(tag) for code, tag in tags.items() if base_language(tag) in names}
    # A language that is named without a script takes the one that the model has for it.
    usable = [c for c, each in alike.items() if not wanted.script or _script(each) == wanted.script]
    is_specific = bool(wanted.script or wanted.territory)

    def distance(code: str) -> tuple[bool | str, ...]:
        other = alike[code]
        return (
            _script(other) != _script(wanted),
            other.territory != wanted.territory,
            other.territory not in (None, wanted.territory),
            is_specific and not other.script,
            other.language != wanted.language,
            code,
        )

    if usable:
        return min(usable, key=distance)
    groups = (code for code, tag in tags.items() if base in _GROUPS.get(tag, ()))
    return min(groups if codes.takes_groups else (), default=codes.new(wanted))


@dataclass(frozen=True)
class Direction:
    """What a family needs to know to ask its model for a child's direction."""

    child: Child
    tokenizer: Any
    config: Any
    vocabulary: Collection[str]
    pieces: Callable[[str], list[str]]
    name: str
    inherited: Template | None
    """The parent's template, if the parent is a model folder of ours."""

    several_targets: bool = False
    """Whether the child writes other languages too."""

    @property
    def start(self) -> str:
        """The token with which the config starts the decoder."""
        return str(self.tokenizer.convert_ids_to_tokens(self.config.decoder_start_token_id))

    def codes(self, codes: _Codes) -> list[str]:
        """Return the code of the source and of the target, for a family that takes no prefix."""
        if self.child.prefix is not None:
            raise UserError(
                "`train.prefix` is for T5 and Marian. This model takes language codes, which "
                "follow from `source` and `target`.\nRemove it."
            )
        return [_code_for(each, codes, self.vocabulary) for each in self.child.languages]

    def prefix(self, codes: _Codes, otherwise: str) -> list[str]:
        """Return the user's prefix, or else the target's code if the model has such codes."""
        if self.child.prefix is None and codes.in_use(self.vocabulary):
            return [_code_for(self.child.languages[1], codes, self.vocabulary)]
        if self.child.prefix is None:
            return self.pieces(otherwise)
        words = self.child.prefix.split()
        parts = ([w] if re.fullmatch(codes.pattern, w) else self.pieces(w) for w in words)
        return [piece for part in parts for piece in part]


class Family(ABC):
    """By default, a family has no quirk."""

    overflows_in_fp16 = False

    @abstractmethod
    def template(self, direction: Direction) -> Template:
        """Return the tokens around a sentence. The model may lack some of them."""

    def mend_loaded(self, network: Any) -> None:
        """Make a network that has just been loaded the one that its makers ran."""
        # Some files hold a stale copy of a tied matrix, and transformers then leaves the two apart.
        network.tie_weights()

    def config_changes(self, config: Any) -> dict[str, Any]:
        """Return what the config of a network with the child's vocabulary must say besides."""
        return {}

    def frozen_rows(self, config: Any) -> list[int]:
        """Return the embeddings that CTranslate2 takes to be zero."""
        return []

    def dropped_tokens(self, config: Any) -> list[int]:
        """Return the tokens that the converter cuts off the vocabulary."""
        return []

    def frozen_layers(self, network: Any) -> list[Any]:
        """Return the layers that CTranslate2 takes to be untrained."""
        return []

    def converted_changes(self, template: Template) -> dict[str, Any]:
        """Return what the converter gets wrong in CTranslate2's `config.json`."""
        return {}


class _Marian(Family):
    def template(self, direction: Direction) -> Template:
        end = direction.tokenizer.eos_token
        return Template(direction.prefix(_MARIAN, ""), [end], [direction.start])

    def config_changes(self, config: Any) -> dict[str, Any]:
        return {"decoder_vocab_size": config.vocab_size}

    def frozen_rows(self, config: Any) -> list[int]:
        return [config.decoder_start_token_id]

    def dropped_tokens(self, config: Any) -> list[int]:
        return [config.pad_token_id]

    def frozen_layers(self, network: Any) -> list[Any]:
        return [network.get_encoder().embed_positions, network.get_decoder().embed_positions]


class _M2M100(Family):
    """NLLB is one too."""

    def template(self, direction: Direction) -> Template:
        tokenizer = direction.tokenizer
        codes = _M2M if type(tokenizer).__name__ == "M2M100Tokenizer" else _NLLB
        (source, target), end = direction.codes(codes), tokenizer.eos_token
        return Template([source], [end], [end, target])


class _MBart(Family):
    def template(self, direction: Direction) -> Template:
        (source, target), end = direction.codes(_MBART), direction.tokenizer.eos_token
        # The first, of 25 languages, starts with the target's code. CTranslate2 takes only one
        # start, so for several targets it is taught the way of the later one, as that one was.
        is_first = type(direction.tokenizer).__name__ == "MBartTokenizer"
        if is_first and not direction.several_targets:
            return Template([], [end, source], [target])
        return Template([source], [end], [end, target])

    def config_changes(self, config: Any) -> dict[str, Any]:
        return {"normalize_before": True}  # transformers always does so, but the converter asks.

    def converted_changes(self, template: Template) -> dict[str, Any]:
        # The converter guesses the decoder's first token, and leaves mBART-50 with no `bos_token`.
        return {"decoder_start_token": template.before_target[0], "bos_token": "<s>"}


class _T5(Family):
    """mT5 and MADLAD are such too."""

    overflows_in_fp16 = True

    def template(self, direction: Direction) -> Template:
        before = direction.prefix(_MADLAD, direction.child.task)
        if before and re.fullmatch(_MADLAD.pattern, before[0]):
            before.insert(0, "▁")  # SentencePiece put this before the code when MADLAD was trained.
        return Template(before, [direction.tokenizer.eos_token], [direction.start])

    def mend_loaded(self, network: Any) -> None:
        """Leave it as it is. The later T5s have an output layer of their own."""


class _Llama(Family):
    """Mistral and Qwen are such too."""

    def template(self, direction: Direction) -> Template:
        tokenizer, child = direction.tokenizer, direction.child
        return prompts.template(tokenizer, child, direction.name, direction.inherited)

    def mend_loaded(self, network: Any) -> None:
        """Leave it as it is."""


class _Gemma(_Llama):
    overflows_in_fp16 = True


_FAMILIES = {"marian": _Marian(), "m2m_100": _M2M100(), "mbart": _MBart(), "t5": _T5()}
_FAMILIES |= {"llama": _Llama(), "gemma": _Gemma()}


def family_of(model_type: str) -> Family:
    return _FAMILIES[FAMILIES[model_type]]


def refuse_other_direction(tokenizer: Any, child: Child, name: str) -> None:
    """Raise an error if a model's tokenizer names languages that do not suit the child."""
    known = [getattr(tokenizer, f"{side}_lang", "") or "" for side in ("source", "target")]
    own = child.languages
    # A longer code may be that of a group of languages.
    differs = any(
        len(base_language(theirs)) == 2 and not _covers(theirs, ours)
        for theirs, ours in zip(known, own, strict=True)
    )
    is_reversed = all(map(_covers, known, own[::-1])) and not all(map(_covers, known, own))
    if is_reversed or (differs and not child.train):
        raise UserError(
            f"{name} translates from {known[0]} into {known[1]}, and not from {own[0]} into "
            f"{own[1]}.\nName the model for your direction, or mend `source` and `target`."
        )


def refuse_confusable(templates: dict[str, Template], family: str, name: str) -> None:
    """Raise an error unless a model can be asked for each of these directions, as in `et>en`."""
    sources, targets = zip(*(each.split(">") for each in templates), strict=True)
    if family == "marian" and (both := {*sources} & {*targets}):
        raise UserError(
            f"{name} has one tokenizer for its sources and another for its targets, so "
            f"`{min(both)}` "
            "cannot be both.\nChoose NLLB, M2M-100, mBART or T5, or fewer directions."
        )
    asked: dict[str, str] = {}
    for target, template in zip(targets, templates.values(), strict=True):
        if (
            other := asked.setdefault(str([*map(list, template[:3]), template.prompt]), target)
        ) != target:
            raise UserError(
                f"{name} would be asked for `{other}` and for `{target}` in the same way.\n"
                "Remove any "
                "`train.prefix`, put {target} in a `train.prompt`, or choose a model that has a "
                "code for each."
            )
