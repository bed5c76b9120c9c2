"""The keys that say what is scored, and by which metrics."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.section import as_list

DEFAULT_METRICS: list[Any] = ["bleu", "chrf"]
COMET = "comet"
_LONGEST_NAME = 80


def _lower(name: Any) -> Any:
    return name.lower() if isinstance(name, str) else name


def _system_name(name: str) -> str:
    if not (name.isprintable() and name.strip() and len(name) <= _LONGEST_NAME):
        raise ValueError(f"a system's name needs 1 to {_LONGEST_NAME} visible characters")
    return name


def _one_file(entry: CorpusEntry) -> CorpusEntry:
    if not entry.path:
        raise ValueError("needs one file, which holds the translations alone")
    return entry


def _by_set(value: Any) -> Any:
    if not (isinstance(value, dict) and value):
        raise ValueError("needs a file for each set that it has translated, as in {test: other.en}")
    return value


Metrics = Annotated[
    list[Annotated[Literal["bleu", "chrf", "chrf++", "ter", "comet"], BeforeValidator(_lower)]],
    BeforeValidator(as_list),
    Field(min_length=1),
    AfterValidator(lambda names: list(dict.fromkeys(names))),
]
BleuTokenizer = Literal[
    "auto", "13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab", "flores101", "flores200"
]
Systems = dict[
    Annotated[str, AfterValidator(_system_name)],
    Annotated[
        dict[str, Annotated[CorpusEntry, AfterValidator(_one_file)]], BeforeValidator(_by_set)
    ],
]
