"""The `learn_sentencepiece` step learns one vocabulary for both languages."""

import re
from collections import Counter
from io import BytesIO
from pathlib import Path

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtflow.runtime import console
from nmtflow.runtime.files import publish
from nmtflow.tokenizers.length_filter import LengthFilter
from nmtflow.tokenizers.sentencepiece import RESERVED_PIECES, SAMPLE_BYTES
from nmtflow.tokenizers.sentencepiece.pairs import blocks

# The most of the vocabulary that single characters may take. Rarer ones are spelt in bytes.
_ALPHABET_SHARE = 0.75
# The learner's time is quadratic in the length of a repeated string, so longer lines are cut.
_LONGEST_LINE = 1000
_RESERVED_MARKS = re.compile("[▁▅]")


def _sample(train: list[Path], length_filter: LengthFilter) -> list[str]:
    """Return the distinct lines at the head of train, which is shuffled.

    A line that is repeated would make pieces of rare words, and slows the learner down greatly.
    """
    lines: dict[str, None] = {}
    size = 0
    for block in blocks(train, length_filter):
        lines.update((line[:_LONGEST_LINE], None) for side in block for line in side)
        size += sum(len(line.encode()) + 1 for side in block for line in side)
        if size >= SAMPLE_BYTES:
            break
    if not lines:
        length_filter.finish()  # This raises the error that says why.
    # The learner skips a line that holds its own mark for unknown text, and may be left with none.
    return [_RESERVED_MARKS.sub(" ", line) for line in lines]


def _without_rare_characters(lines: list[str], vocab_size: int) -> list[str]:
    """Put a space in place of each character that the vocabulary has no room for.

    SentencePiece fails if 98% of the text has more distinct characters than it has pieces.
    """
    room = int(_ALPHABET_SHARE * (vocab_size - RESERVED_PIECES))
    if len(set().union(*lines)) <= room:
        return lines
    counts = Counter(character for line in lines for character in line if character != " ")
    rare = {ord(character): " " for character, _ in counts.most_common()[room:]}
    return [line.translate(rare) for line in lines]


def learn(
    train: list[Path],
    vocab_size: int,
    algorithm: str,
    min_tokens: int,
    max_tokens: int,
    max_ratio: float,
    model: Path,
) -> None:
    """Write `model`, with fewer than `vocab_size` pieces if the text has no more to give."""
    lines = _sample(train, LengthFilter("train", min_tokens, max_tokens, max_ratio))
    console.log(f"Learning up to {vocab_size:,} pieces from {len(lines):,} distinct lines")
    learnt = BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(_without_rare_characters(lines, vocab_size)),
        model_writer=learnt,
        model_type=algorithm,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        byte_fallback=True,
        split_digits=True,
        # The default, NFKC, would rewrite full-width marks and ellipses.
        normalization_rule_name="identity",
        # The order of its sums follows the number of threads, and would change the pieces.
        num_threads=1,
        minloglevel=1,
    )
    with publish(model) as draft:
        draft.write_bytes(learnt.getvalue())
    for warning in size_warnings(SentencePieceProcessor(model_proto=learnt.getvalue()), vocab_size):
        console.warn(warning)


def size_warnings(model: SentencePieceProcessor, vocab_size: int) -> list[str]:
    if len(model) >= vocab_size:
        return []
    return [
        f"the SentencePiece vocabulary was reduced from {vocab_size:,} to {len(model):,} pieces, "
        "because the corpus is too small to give more."
    ]
