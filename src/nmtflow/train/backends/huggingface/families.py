"""Finds the language codes and the prefix that each family expects around a sentence."""

import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from langcodes import Language

from nmtflow.model.layout import Template
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.train.finetuning import Child


class _Codes(NamedTuple):
    """How a family writes its language codes."""

    pattern: str
    """Its one group is a language tag."""
    new: Callable[[Language], str]


def _with_script(language: Language) -> str:
    try:
        letters = language.to_alpha3()
    except LookupError:
        letters = str(language.language)
    return f"{letters}_{language.maximize().script or 'Latn'}"


_NLLB = _Codes(r"([a-z]{2,8}_[A-Z][a-z]{3})", _with_script)
_M2M = _Codes(r"__([a-z][\w-]*)__", lambda language: f"__{language.language}__")
_MBART = _Codes(r"([a-z]{2,8}_[A-Z]{2})", lambda each: f"{each.language}_{each.territory or 'XX'}")
_MARIAN = _Codes(r">>([a-z][\w-]*)<<", lambda language: f">>{language.language}<<")
_MADLAD = _Codes(r"<2([a-z][\w-]*)>", lambda language: f"<2{language.language}>")
# For a script that Unicode's data names as a union of several, and for a few standard languages.
_SCRIPTS = {"Kore": "Hang"}
_ALSO_KNOWN_AS = {"no": "nb", "nb": "no", "ku": "kmr", "ps": "pbt", "qu": "quy", "ff": "fuv"}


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
    wanted, base = _language(written), base_language(written)
    names = {base, _ALSO_KNOWN_AS.get(base)}
    alike = {code: _language(tag) for code, tag in tags.items() if base_language(tag) in names}
    # A language that is named without a script takes the one that the model has for it.
    usable = [c for c, each in alike.items() if not wanted.script or _script(each) == wanted.script]

    def distance(code: str) -> tuple[bool, bool, bool, str]:
        other, is_itself = alike[code], alike[code].language == wanted.language
        differences = _script(other) != _script(wanted), other.territory != wanted.territory
        return *differences, not is_itself, code

    return min(usable, key=distance) if usable else codes.new(wanted)


def _uses(codes: _Codes, vocabulary: Collection[str]) -> bool:
    return any(re.fullmatch(codes.pattern, each) for each in vocabulary)


def template_for(
    tokenizer: Any,
    vocabulary: Collection[str],
    config: Any,
    child: Child,
    pieces: Callable[[str], list[str]],
) -> Template:
    """Return the template for the child's direction. It may have tokens that the model lacks."""
    end = tokenizer.eos_token
    if config.model_type in ("m2m_100", "mbart"):
        if child.prefix is not None:
            raise UserError(
                "`train.prefix` is for T5 and Marian. This model takes language codes, which "
                "follow from `source` and `target`.\nRemove it."
            )
        is_m2m = type(tokenizer).__name__ == "M2M100Tokenizer"
        codes = _MBART if config.model_type == "mbart" else _M2M if is_m2m else _NLLB
        source, target = (_code_for(each, codes, vocabulary) for each in child.languages)
        if type(tokenizer).__name__ == "MBartTokenizer":  # The first mBART, with 25 languages.
            return Template([], [end, source], [target])
        return Template([source], [end], [end, target])
    codes = _MARIAN if config.model_type == "marian" else _MADLAD
    if child.prefix is not None:
        words = child.prefix.split()
        before = [p for w in words for p in ([w] if re.fullmatch(codes.pattern, w) else pieces(w))]
    elif _uses(codes, vocabulary):
        before = [_code_for(child.languages[1], codes, vocabulary)]
    else:
        before = [] if codes is _MARIAN else pieces(child.task)
    if codes is _MADLAD and before and re.fullmatch(codes.pattern, before[0]):
        before.insert(0, "▁")  # SentencePiece put this before the code when MADLAD was trained.
    return Template(before, [end], [tokenizer.convert_ids_to_tokens(config.decoder_start_token_id)])
