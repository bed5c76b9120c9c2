"""The `apply_sentencepiece` step writes train, dev and test in pieces, and the vocabulary."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from nmtflow.runtime import console
from nmtflow.runtime.files import publish, write_json
from nmtflow.tokenizers import length_filter
from nmtflow.tokenizers.length_filter import LengthFilter
from nmtflow.tokenizers.sentencepiece import escaped
from nmtflow.tokenizers.sentencepiece.learn import size_warnings
from nmtflow.tokenizers.sentencepiece.pairs import blocks
from nmtflow.tokenizers.vocabulary import write_for_trainer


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
    threads: int = 1,
) -> None:
    """Filter and encode the split text.

    `texts` and `outputs` have the source and the target of train, then of dev, then of test.
    """
    processor = SentencePieceProcessor(model_proto=model.read_bytes())
    train, dev = (
        LengthFilter(part, min_tokens, max_tokens, max_ratio) for part in ("train", "dev")
    )
    # Dev comes first, so that a filter that leaves none of it fails the job at once.
    _write(processor, blocks(texts[2:4], dev), outputs[2:4], threads)
    report = {"format": length_filter.FORMAT, "dev": dev.finish()}
    _write(processor, blocks(texts[4:], None), outputs[4:], threads)
    counts = _write(processor, blocks(texts[:2], train), outputs[:2], threads)
    report |= {"train": train.finish(), "warnings": size_warnings(processor, vocab_size)}
    # A piece that train lacks is in the vocabulary too, so that no text has an unknown one.
    usable = (n for n in range(len(processor)) if not processor.is_control(n))
    counts.update({processor.id_to_piece(n): 0 for n in usable if not processor.is_unknown(n)})
    write_for_trainer(counts, outputs[:2], outputs[2:4], vocab, config)
    write_json(stats, report)
