"""Writes the conversation in which a language model is asked for a translation."""

import re
from datetime import date
from typing import Any, NamedTuple

from jinja2 import TemplateError

from nmtflow.model.layout import Template
from nmtflow.model.prompt import TRANSLATION, filled
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers.published import is_control
from nmtflow.train.finetuning import Child

_FROM_INTO = "Translate the following text from {source} into {target}."
_SOURCE_TEXT = "Translate the following {source} source text to {target}:"
_ALMA = "Translate this from {source} to {target}:\n{source}: {text}\n{target}:"
_SEED_X = "Translate the following {source} sentence into {target}:\n{text} <{target_code}>"
_USUAL = _FROM_INTO + " Reply with the translation alone.\n{source}: {text}\n{target}:"


class _Maker(NamedTuple):
    name: str
    """A pattern for the model's name."""
    instruction: str
    is_chat: bool = True


# As in the models' cards, to the last space.
_MAKERS = (
    _Maker("tower-?plus", _SOURCE_TEXT + "\n{source}: {text}\n{target}: "),
    _Maker("tower-?instruct", _FROM_INTO + "\n{source}: {text}\n{target}:"),
    _Maker("eurollm.*instruct", _SOURCE_TEXT + "\n{source}: {text} \n{target}: "),
    _Maker("salamandrata.*instruct", _FROM_INTO + "\n{source}: {text} \n{target}:"),
    _Maker("x-alma", _ALMA),
    _Maker(r"\balma-\d", _ALMA, is_chat=False),
    _Maker("seed-x", _SEED_X, is_chat=False),
)
# Some templates tell the date, and the prompt must be the same on every day.
_FOR_TEMPLATES = {"strftime_now": date(2025, 1, 1).strftime, "enable_thinking": False}


def _request(instruction: str, child: Child, shot: int = 0) -> Any:
    """Return what the user says: about a shot, or else about the text."""
    text, codes = f"{{source_{shot}}}" if shot else "{text}", child.languages
    if not instruction:  # TranslateGemma's template has its own instruction.
        item = {"type": "text", "source_lang_code": codes[0], "target_lang_code": codes[1]}
        return [item | {"text": text}]
    values = dict(zip(("source", "target"), child.prompting["names"], strict=True))
    values |= {"source_code": base_language(codes[0]), "target_code": base_language(codes[1])}
    with_terms = instruction if "{terms}" in instruction else "{terms}" + instruction
    return filled(with_terms, values | {"text": text, "terms": "" if shot else "{terms}"})


def _chat(tokenizer: Any, turns: list[Any]) -> str:
    def written(turns: list[Any]) -> str:
        roles = ("user", "assistant")
        messages = [{"role": roles[n % 2], "content": each} for n, each in enumerate(turns)]
        return str(
            tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=len(turns) % 2, **_FOR_TEMPLATES
            )
        )

    asked, (before, _, after) = (
        written(turns),
        written([*turns, TRANSLATION]).partition(TRANSLATION),
    )
    added = tokenizer.added_tokens_decoder.values()
    controls = [each.content for each in added if is_control(each.content, each.special)]
    end = min((c for c in controls if c in after), key=after.index, default=tokenizer.eos_token)
    return asked + " " * (before == f"{asked} ") + TRANSLATION + str(end)


def _plain(tokenizer: Any, turns: list[str]) -> str:
    has_start = tokenizer.encode("a")[0] == tokenizer.bos_token_id
    asked, answers = turns[::2], [*turns[1::2], TRANSLATION]
    # Seed-X answers right after its tag.
    parts = (a + " " * (a[-1] not in " \n>") + b for a, b in zip(asked, answers, strict=True))
    return "".join([str(tokenizer.bos_token) * has_start, "\n\n".join(parts), tokenizer.eos_token])


def template(tokenizer: Any, child: Child, name: str, inherited: Template | None) -> Template:
    """`name` tells the model's makers. A model folder of ours has the template `inherited`."""
    own = tokenizer.chat_template or ""
    usual = _Maker("", "" if "source_lang_code" in own else _USUAL)
    maker = next((each for each in _MAKERS if re.search(each.name, name, re.I)), usual)
    if inherited:
        maker = _Maker("", inherited.instruction, inherited.is_chat)
    instruction, is_chat = child.prompting["instruction"] or maker.instruction, maker.is_chat
    if instruction and not usual.instruction:
        raise UserError(f"{name} takes only its own prompt.\nRemove `train.prompt`.")
    turns = []
    for shot in range(1, child.prompting["shots"] + 1):
        turns += [_request(instruction, child, shot), f"{{target_{shot}}}"]
    turns.append(_request(instruction, child))
    try:
        prompt = _chat(tokenizer, turns) if own and is_chat else _plain(tokenizer, turns)
    except (TemplateError, TypeError, ValueError) as error:
        raise UserError(
            f"the chat template of {name} refuses to ask for {' into '.join(child.languages)}: "
            f"{str(error).rstrip('.')}.\nCheck that the model knows these codes, or choose another."
        ) from None
    return Template(prompt=prompt, instruction=instruction, is_chat=bool(own and is_chat))
