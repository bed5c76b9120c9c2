"""This package turns a model's subwords into text as people write it.

Three questions are asked in turn: whether a quotation mark opens or closes (`quotes`), whether a
word takes a capital (`capitals`), and whether a space separates two tokens (`spaces`). Each has a
guess that suits most languages, and `corrections` to it that are learnt from the training text.

Saved corrections amend those guesses, and name the fields of those modules' contexts. Fields may be
added, but a change to what a guess or a field means needs a new version of the saved file.
"""

from nmtflow.tokenizers.moses_bpe.detokenize.detokenizer import Detokenizer
from nmtflow.tokenizers.moses_bpe.detokenize.learning import learn

__all__ = ["Detokenizer", "learn"]
