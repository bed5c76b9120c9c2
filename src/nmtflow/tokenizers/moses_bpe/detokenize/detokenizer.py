"""Turning a model's output into text."""

import re
from pathlib import Path

from nmtflow.tokenizers.moses_bpe.detokenize import capitals, quotes, spaces
from nmtflow.tokenizers.moses_bpe.detokenize.corrections import correct
from nmtflow.tokenizers.moses_bpe.detokenize.spacing_model import read_spacing_model
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import EDGE, join_subwords, plain_tokens

# A corpus is taken to use a way of starting a line if this share of its lines does.
_IN_USE = 0.01
_ESCAPED_AGAIN = re.compile(r"(?<=&amp;)(?:amp;)+")


class Detokenizer:
    """Writes a model's output as its training text was written. `path` is what `learn` made."""

    def __init__(self, path: Path) -> None:
        self._habits = read_spacing_model(path)

    def restore(self, subwords: list[str], source: str = "") -> str:
        """One line of text from BPE pieces of truecased, escaped Moses tokens.

        `source` is the raw line that was translated. It helps to tell whether the line starts
        with a capital, and which way an unpaired quotation mark faces.
        """
        habits = self._habits
        tokens = plain_tokens(join_subwords(subwords))
        kinds = quotes.kinds_with_roles(
            tokens,
            habits["language"],
            lambda _, at, guess: correct(guess, at, habits["quotes"]),
            source,
        )
        for at, start, guess in capitals.starts(tokens, kinds):
            answer = correct(guess, start, habits["capitals"])
            if start.left == EDGE and answer != capitals.ALL_CAPITALS:
                answer = self._as_source(source, start) or answer
            tokens[at] = capitals.recase(tokens[at], answer, habits["language"])
        before = [" "] * len(tokens)
        for at, gap, guess in spaces.gaps(tokens, kinds):
            if correct(guess, gap, habits["spaces"]) == spaces.JOIN:
                before[at] = ""
        text = "".join(space + token for space, token in zip(before, tokens, strict=True))
        return _ESCAPED_AGAIN.sub("", text.lstrip())

    def _as_source(self, source: str, start: capitals.Start) -> str | None:
        """The case that the source starts in, unless the corpus hardly ever starts a line so."""
        first = next(filter(str.isalnum, source), "")
        share = self._habits["lower_case_lines"]
        # A whole sentence without a capital was typed in haste, or is from a lower-cased corpus.
        careless = source.islower() and start.last in (".", "?", "!")
        if first.islower() and share >= _IN_USE and not careless:
            return capitals.KEEP
        if first.istitle() and 1 - share >= _IN_USE:
            return capitals.CAPITAL
        return None
