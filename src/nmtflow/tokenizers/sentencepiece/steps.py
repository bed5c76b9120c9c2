"""The steps `learn_sentencepiece` and `apply_sentencepiece`, with one vocabulary for both sides."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtflow.config import mixing
from nmtflow.runtime import console
from nmtflow.runtime.files import publish, write_json
from nmtflow.tokenizers import length_filter
from nmtflow.tokenizers.length_filter import LengthFilter, blocks
from nmtflow.tokenizers.sentencepiece import RESERVED_PIECES, SAMPLE_BYTES, escaped
from nmtflow.tokenizers.vocabulary import write_for_trainer

# The most of the vocabulary that single characters may take. Rarer ones are spelt in bytes.
_ALPHABET_SHARE = 0.75
# The learner's time is quadratic in the length of a repeated string, so longer lines are cut.
_LONGEST_LINE = 1000
_RESERVED_MARKS = re.compile("[▁▅]")


def _sample(train: list[Path], length_filter: LengthFilter, most_bytes: float) -> list[str]:
    """Return the distinct lines at the head of train, which is shuffled.

    A line that is repeated would make pieces of rare words, and slows the learner down greatly.
    """
    lines: dict[str, None] = {}
    size = 0
    for block in blocks(train, length_filter):
        lines.update((line[:_LONGEST_LINE], None) for side in block for line in side)
        size += sum(len(line.encode()) + 1 for side in block for line in side)
        if size >= most_bytes:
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
    temperature: float = 1,
) -> None:
    """Write `model`, with fewer than `vocab_size` pieces if the text has no more to give.

    `train` has both sides of each pair of languages. A pair counts for the share that `temperature`
    gives it in training, so the lines of a small one may count several times.
    """
    pairs = [train[start : start + 2] for start in range(0, len(train), 2)]
    shares = mixing.shares(
        [sum(path.stat().st_size for path in each) for each in pairs], temperature
    )
    samples = [
        _sample(
            each, LengthFilter("train", min_tokens, max_tokens, max_ratio), share * SAMPLE_BYTES
        )
        for each, share in zip(pairs, shares, strict=True)
    ]
    weights = [share / sum(map(len, own)) for share, own in zip(shares, samples, strict=True)]
    counts: Counter[str] = Counter()
    for weight, own in zip(weights, samples, strict=True):
        counts.update(dict.fromkeys(own, round(weight / min(weights))))
    lines = _without_rare_characters(list(counts) if pairs[1:] else samples[0], vocab_size)
    if pairs[1:]:
        lines = [f"{line}\t{count}" for line, count in zip(lines, counts.values(), strict=True)]
    console.log(f"Learning up to {vocab_size:,} pieces from {len(lines):,} distinct lines")
    learnt = BytesIO()
    counted: dict[str, Any] = {"input_format": "tsv"} if pairs[1:] else {}
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        **counted,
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
    for warning in _size_warnings(
        SentencePieceProcessor(model_proto=learnt.getvalue()), vocab_size
    ):
        console.warn(warning)


def _size_warnings(model: SentencePieceProcessor, vocab_size: int) -> list[str]:
    if len(model) >= vocab_size:
        return []
    return [
        f"the SentencePiece vocabulary was reduced from {vocab_size:,} to {len(model):,} pieces, "
        "because the corpus is too small to give more."
    ]


def _write(
    model: SentencePieceProcessor, text: Iterator[list[list[str]]], sides: list[Path], threads: int
) -> Counter[str]:
    """Write the blocks of `text` in pieces, and return the count of each piece."""
    counts: Counter[str] = Counter()
    with ExitStack() as stack, console.progress(sides[0].stem, None, "pairs") as advance:
        drafts = [stack.enter_context(publish(path)) for path in sides]
        files = [stack.enter_context(draft.open("wb")) for draft in drafts]
        for block in text:
            for lines, file in zip(block, files, strict=True):
                pieces = model.encode(list(map(escaped, lines)), out_type=str, num_threads=threads)
                counts.update(chain.from_iterable(pieces))
                file.write("".join([" ".join(line) + "\n" for line in pieces]).encode())
            advance(len(block[0]))
    return counts


def apply(
    model: Path,
    vocab_size: int,
    texts: list[Path],
    min_tokens: int,
    max_tokens: int,
    max_ratio: float,
    outputs: list[Path],
    vocab: Path,
    config: Path,
    stats: Path,
    threads: int,
    max_loss: float = 1,
    split_stats: Path | None = None,
) -> None:
    """Filter and encode the split text.

    `texts` and `outputs` have the source and the target of train, then of dev, then of test.
    """
    processor = SentencePieceProcessor(model_proto=model.read_bytes())
    train, dev = (
        LengthFilter(part, min_tokens, max_tokens, max_ratio, max_loss, split_stats)
        for part in ("train", "dev")
    )
    # Dev comes first, so that a filter that leaves none of it fails the job at once.
    _write(processor, blocks(texts[2:4], dev), outputs[2:4], threads)
    report = {"format": length_filter.FORMAT, "dev": dev.finish()}
    _write(processor, blocks(texts[4:], None), outputs[4:], threads)
    counts = _write(processor, blocks(texts[:2], train), outputs[:2], threads)
    report |= {"train": train.finish(), "warnings": _size_warnings(processor, vocab_size)}
    # A piece that train lacks is in the vocabulary too, so that no text has an unknown one.
    usable = (n for n in range(len(processor)) if not processor.is_control(n))
    counts.update({processor.id_to_piece(n): 0 for n in usable if not processor.is_unknown(n)})
    write_for_trainer(counts, outputs[:2], outputs[2:4], vocab, config)
    write_json(stats, report)
