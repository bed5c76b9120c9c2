"""The base class and the value types that all sections of the config share."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)
from pydantic.fields import FieldInfo

CHANGES_NO_RESULT = "changes no result"
"""Marks a key that only says where and how a run goes. Any other key joins its stage's digest."""


class Section(BaseModel):
    # A key's docstring is its text in editors and in docs/config.md.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )

    @classmethod
    def fields_by_key(cls) -> dict[str, FieldInfo]:
        """Return the fields under the names that users write. `from` cannot be a field's name."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _blank_is_default(cls, value: Any) -> Any:
        """Give a blank key its default. YAML reads `account:` with nothing after it as null."""
        if not isinstance(value, dict):
            return value
        return {k: v for k, v in value.items() if v is not None or k not in cls.fields_by_key()}


def as_yaml(text: str) -> Any:
    """Return the number that YAML makes of typed text such as `1.0e+4`, or else the text."""
    with suppress(ValueError):
        if re.fullmatch(r"[-+]?\d[\w.+-]*", text):
            return number if isinstance(number := yaml.safe_load(text), int | float) else text
    return text


def is_whole_number(text: str) -> bool:
    return text.isdecimal() or (not isinstance(n := as_yaml(text), str) and n % 1 == 0)


def _a_plain_number(value: Any) -> Any:
    if isinstance(value, bool) or str(value).lower() in ("yes", "no"):
        raise ValueError("needs a number, not yes or no")
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}([.,' ]\d{3})+", value):
        raise ValueError(f"write {value} with digits alone, as {re.sub('[^0-9]', '', value)}")
    return as_yaml(value) if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    """Wrap a single value in a list, for keys that take either one value or several."""
    return value if isinstance(value, list | tuple) else [value]


NUMBER = BeforeValidator(_a_plain_number)
Count = Annotated[int, NUMBER, Field(ge=0)]
Positive = Annotated[int, NUMBER, Field(ge=1)]
Text = Annotated[str, Field(min_length=1)]
OneOrMore = Annotated[list[Text], BeforeValidator(as_list)]


_CODE = "[A-Za-z][A-Za-z0-9_-]*"


def _language(value: Any) -> Any:
    if value is False:  # YAML reads Norwegian's code as false.
        return "no"
    if not (isinstance(value, str) and re.fullmatch(_CODE, value)):
        raise ValueError("needs a language code, such as et or pt-BR")
    return value


def _direction(written: str) -> str:
    found = re.fullmatch(rf"({_CODE}?)\s*-?>\s*({_CODE})", written)
    if not found or found[1].lower() == found[2].lower():
        raise ValueError(f"needs two different languages, as in et>en, and not {written!r}")
    return f"{found[1]}>{found[2]}"


def sides_of(direction: str) -> tuple[str, str]:
    source, _, target = direction.partition(">")
    return source, target


Language = Annotated[str, BeforeValidator(_language)]
Direction = Annotated[str, AfterValidator(_direction)]


def _size_kind(value: Any) -> str | None:
    if isinstance(value, str) and not is_whole_number(value):
        return "<auto>" if value == "auto" else None
    return "<count>"


_Count = TypeVar("_Count")
OrAuto = Annotated[
    Annotated[Literal["auto"], Tag("<auto>")] | Annotated[_Count, Tag("<count>")],
    Discriminator(_size_kind, "size", "needs a whole number or `auto`"),
]
