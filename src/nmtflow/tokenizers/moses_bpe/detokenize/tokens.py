"""Makes plain tokens of Moses tokens or subwords, and sorts them into kinds."""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# The kind of what lies beyond either end of a line.
EDGE = "<edge>"
LINK = "link"
OPENING_TAG, CLOSING_TAG = "<>", "</>"

_SPECIAL = frozenset({"<unk>", "<s>", "</s>", "<blank>"})
_ESCAPE = re.compile(r"&(?:amp|lt|gt|apos|quot|#124|#91|#93);")
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "THAI", "LAO", "KHMER", "MYANMAR")

# Runs of tokens that are written as one, whatever the language.
_PART = r"[.-]*[^\W_][\w.,-]*"
_PATH = rf"(?:(?: [/_=%#~+])+(?: {_PART})?| [?&:@] {_PART}(?= [=/]))*"
_WHOLE = re.compile(
    rf"""(?<!\S)(?:
        (?:(?i:https?|s?ftp|file)\ :(?:\ /){{2,3}}\ |(?=www\.\w)){_PART}(?-x:{_PATH})
      | (?:[\w.-]+\ [_+]\ ){{0,4}}[\w.-]+\ @\ \w[\w-]*(?:\.[\w-]+)*\.[a-z]{{2,}}\.?
      | &\ (?:amp\ ;\ )*(?:amp|lt|gt|apos|quot|nbsp|\#\ (?:\d+|x[0-9a-fA-F]+))\ ;
      | <\ (?:/\ )?[a-zA-Z][a-zA-Z0-9]*\ (?:/\ )?>
      | [א-ת]+\ ["״]\ [א-ת](?:ים|ות|ית)?(?!\ [-־])  # Hebrew's gershayim, in an acronym
      | [?!](?:\ [?!])+ | [<>!=]\ = | [Cc]\ \+\ \+
      | [\U0001f1e6-\U0001f1ff]\ [\U0001f1e6-\U0001f1ff]
    )(?!\S)""",
    re.VERBOSE,
)
_LINK = re.compile(r"://.|^www\.\w|.@.")


def join_subwords(subwords: Iterable[str]) -> str:
    """Return the Moses tokens that the subwords spell, separated by spaces.

    The model's special symbols, such as `<unk>`, are not text and are left out.
    """
    return "".join(
        " " if piece in _SPECIAL else piece[:-2] if piece.endswith("@@") else f"{piece} "
        for piece in subwords
    )


def plain_tokens(moses: str) -> list[str]:
    """Return the tokens unescaped, with each address, tag or entity in the text joined into one."""
    text = " ".join(_ESCAPE.sub(lambda match: html.unescape(match[0]), moses).split())
    return _WHOLE.sub(lambda match: match[0].replace(" ", ""), text).split()


def _character_kind(character: str) -> str:
    category = unicodedata.category(character)[0]
    if category == "N":
        return "0" if character.isdecimal() else character
    if category not in "LM":
        return character
    return "字" if unicodedata.name(character, "").startswith(_UNSPACED) else "a"


@lru_cache(maxsize=1 << 16)
def kind(token: str) -> str:
    """Return the token's kind, which says how it starts and ends.

    A word is `a` and a number `0`, and mixed tokens are such as `'a` or `0.`. A punctuation mark is
    its own kind.
    """
    if _LINK.search(token):
        return LINK
    if token[0] == "<" and token[-1] == ">":
        return CLOSING_TAG if "/" in token else OPENING_TAG
    if token[0] in "?!" and token[-1] in "?!":
        return token[0]
    if not is_word(token):
        return token
    first, last = _character_kind(token[0]), _character_kind(token[-1])
    return first if first == last else first + last


@lru_cache(maxsize=1 << 16)
def is_word(token: str) -> bool:
    """Return whether the token is a word, a number or an address, rather than a mark."""
    return token[0] not in "&<" and any(c.isalpha() or c.isdecimal() for c in token)


def shape(token: str, token_kind: str) -> str:
    """Return a finer kind, which also shows a capital, a lone letter and a number's length."""
    if token_kind == "0":
        return "0" * min(len(token), 4)
    if token_kind == "a":
        return ("A" if token[0].isupper() else "a") + "a" * (len(token) > 1)
    return token_kind
