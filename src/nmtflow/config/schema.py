"""The top level of config.yaml."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from nmtflow.config.cluster import Cluster
from nmtflow.config.corpus import Clean, CorpusEntry
from nmtflow.config.section import Count, Positive, Section, Text, as_list
from nmtflow.config.train import Train

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_LANGUAGE = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


def _language(value: Any) -> Any:
    if value is False:  # YAML reads Norwegian's code as false.
        return "no"
    if not (isinstance(value, str) and _LANGUAGE.fullmatch(value)):
        raise ValueError("needs a language code, such as et or pt-BR")
    return value


def _test_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name may hold only letters, digits, `_`, `.` and `-`")
    if name in ("train", "dev", "test"):
        raise ValueError(f"the name `{name}` is taken; choose another")
    return name


def _held_out_kind(value: Any) -> str:
    is_count = isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal())
    return "<count>" if is_count else "<corpus>"


Language = Annotated[str, BeforeValidator(_language)]
HeldOut = Annotated[
    Annotated[Positive, Tag("<count>")] | Annotated[CorpusEntry, Tag("<corpus>")],
    Discriminator(_held_out_kind),
]


class Filter(Section):
    min_tokens: Positive = 1
    max_tokens: Positive = 100
    max_ratio: float = Field(default=9.0, ge=1, allow_inf_nan=False)

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError("`min_tokens` is above `max_tokens`, which would drop every pair")
        return self


class Bpe(Section):
    merges: Positive = 20_000


class Translate(Section):
    beam: Positive = 4


class Config(Section):
    source: Language
    target: Language
    corpora: Annotated[list[CorpusEntry], BeforeValidator(as_list), Field(min_length=1)]
    dev: HeldOut = 2000
    test: HeldOut = 2000
    extra_tests: dict[Annotated[str, AfterValidator(_test_name)], CorpusEntry] = {}
    seed: Count = 1
    output: Text = "results"
    check: bool = True
    clean: Clean = Clean()
    filter: Filter = Filter()
    bpe: Bpe = Bpe()
    train: Train = Train()
    translate: Translate = Translate()
    cluster: Cluster = Cluster()

    @field_validator("output")
    @classmethod
    def _usable_in_rules(cls, value: str) -> str:
        if value.startswith("-") or re.search(r"[{}\\\n]", value):
            raise ValueError("cannot start with `-`, or hold braces, `\\` or a line break")
        return value

    @model_validator(mode="after")
    def _two_languages(self) -> Self:
        if self.source.lower() == self.target.lower():
            raise ValueError("`source` and `target` must differ: they name the files of each side")
        return self
