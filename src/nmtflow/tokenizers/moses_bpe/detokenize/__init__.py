"""The way back, from a model's subwords to text as people write it.

Three questions are asked in turn: whether a quotation mark opens or closes (`quotes`), whether a
word takes a capital (`capitals`), and whether a space parts two tokens (`spaces`). Each has a guess
that suits most languages, and `corrections` to it that are learnt from the training text.

Saved corrections amend those guesses and name the fields of those modules' contexts. Fields may be
added, but to change what a guess or a field means is to make a new version of the file.
"""

from nmtflow.tokenizers.moses_bpe.detokenize.detokenizer import Detokenizer
from nmtflow.tokenizers.moses_bpe.detokenize.learning import learn

__all__ = ["Detokenizer", "learn"]
