"""This module keeps a user's text as text in Markdown, in LaTeX and in a spreadsheet."""

import re

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # After the end of a row, LaTeX would take `[` or `*` for an option of that. `--` is a dash.
    | {sign: f"{{{sign}}}" for sign in "[]*-`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def latex(text: str) -> str:
    return re.sub(r"\{-\}(?!\{-)", "-", text.translate(_LATEX))


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def spreadsheet(text: str) -> str:
    """Return a cell that no spreadsheet takes for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def fenced(text: str, language: str) -> str:
    """Return a block of code in Markdown, which no line of the text can end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}{fence}"
