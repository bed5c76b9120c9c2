"""This module applies a spacing model to turn a translation model's output into text."""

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
    """This writes a model's output as its training text was written.

    `path` is the spacing model that `learn` wrote.
    """

    def __init__(self, path: Path) -> None:
        self._model = read_spacing_model(path)

    def detokenize(self, subwords: list[str], source: str = "") -> str:
        """Return one line of text, made from the subwords of truecased, escaped Moses tokens.

        `source` is the raw line that was translated. It helps to tell whether the line starts
        with a capital, and which way an unpaired quotation mark faces.
        """
        model = self._model
        tokens = plain_tokens(join_subwords(subwords))

        def role(_at: int, quote: quotes.Quote, guess: str) -> str:
            return correct(guess, quote, model["quotes"])

        kinds = quotes.kinds_with_roles(tokens, model["language"], role, source)
        for at, start, guess in capitals.starts(tokens, kinds):
            answer = correct(guess, start, model["capitals"])
            if start.left == EDGE and answer != capitals.ALL_CAPITALS:
                answer = self._as_source(source, start) or answer
            tokens[at] = capitals.recase(tokens[at], answer, model["language"])
        before = [" "] * len(tokens)
        for at, gap, guess in spaces.gaps(tokens, kinds):
            if correct(guess, gap, model["spaces"]) == spaces.JOIN:
                before[at] = ""
        text = "".join(space + token for space, token in zip(before, tokens, strict=True))
        return _ESCAPED_AGAIN.sub("", text.lstrip())

    def _as_source(self, source: str, start: capitals.Start) -> str | None:
        """Return the case that the source starts in, or None if it should not be followed.

        It is not followed if the corpus hardly ever starts a line in that case.
        """
        first = next(filter(str.isalnum, source), "")
        share = self._model["lower_case_lines"]
        # A whole sentence without a capital was typed in haste, or is from a lower-cased corpus.
        careless = source.islower() and start.last in (".", "?", "!")
        if first.islower() and share >= _IN_USE and not careless:
            return capitals.KEEP
        if first.istitle() and 1 - share >= _IN_USE:
            return capitals.CAPITAL
        return None
