"""The terms of the data steps. Bytes and counts are in millions."""

from dataclasses import astuple, replace
from math import ceil

from nmtflow.config.schema import Config
from nmtflow.sizing.formula import Formula, Terms, Texts
from nmtflow.sizing.profile import Profile

SHARD_BYTES = 1_000_000_000


def shard_count(text_bytes: int) -> int:
    """How many jobs tokenize the corpus. No result depends on it."""
    return max(1, ceil(text_bytes / SHARD_BYTES))


def _together(*parts: Profile) -> Profile:
    sums = Profile(*map(sum, zip(*map(astuple, (Profile(), *parts)), strict=True)))
    return replace(sums, growth=max((part.growth for part in parts), default=0))


def _reading(corpus: Profile, threads: int) -> Formula:
    records = corpus.pairs * min(1, (corpus.xml + corpus.table) / (corpus.text or 1))
    memory = {
        "blocks": min(corpus.text, 16),
        "blocks_ahead": min(corpus.text, 64) * (threads - 1),
        "pairs": corpus.pairs,
        "xz_window": min(corpus.xz, 64),
        "records": min(corpus.xml + corpus.table, 8),
    }
    time = {name: getattr(corpus, name) for name in ("text", "pairs", "table", "bz2", "xz", "gz")}
    return Formula(threads, memory, time | {"xml": corpus.xml, "records": records})


def _split(config: Config, train: Profile, held_out: float, threads: int) -> Formula:
    # As `corpus.shuffle` chooses its runs and buckets, for pairs with their hashes.
    size = train.text + 52 * train.pairs
    bucket = min(size / 8 + 1, max(25, min(size / 256, 100)))
    identified = float(config.clean.drop_wrong_language)
    memory = {
        "bucket": bucket,
        "buckets_ahead": bucket * (threads - 1),
        "buckets": min(size / bucket, 256),
        "held_out": held_out,
        "identifier": identified,
    }
    time = {"text": train.text, "pairs": train.pairs, "identified": identified * train.text}
    return Formula(threads, memory, time | {"held_out": held_out})


def _blocks(text: float, threads: int) -> Terms:
    return {"blocks": min(text, 16), "blocks_ahead": min(text, 64) * (threads - 1)}


def _tokenize(corpus: Profile, shards: int, threads: int) -> Formula:
    share = shards**-corpus.growth
    terms = {
        "text": corpus.text / shards,
        "chunks": corpus.chunks * share,
        "chunk_bytes": corpus.chunk_bytes * share,
    }
    memory = terms | _blocks(corpus.text, threads) | {"workers": threads * (threads > 1)}
    return Formula(threads, memory, terms)


def formulas(config: Config, texts: Texts, shards: int, threads: int) -> dict[str, Formula]:
    """By rule name."""
    corpus = _together(texts.train, *texts.own.values())
    held_out = sum(size for _, size in texts.held_out(config).values())
    words = {"words": corpus.words, "word_bytes": corpus.word_bytes}
    lengths = {"text": corpus.text, "running_words": corpus.running_words}
    # Each shard has its own list of words.
    listed = {"listed_words": corpus.words * shards ** (1 - corpus.growth)}
    # A corpus runs out of pairs to merge at about two for each distinct word.
    merges = {"merges": min(config.bpe.merges / 1e6, 2 * corpus.words)}
    symbols = {"words": corpus.words, "word_characters": corpus.word_characters} | merges

    def streaming(held: Terms, threads: int = threads) -> Formula:
        return Formula(threads, held | _blocks(corpus.text, threads), held | lengths)

    return {
        "concatenate": _reading(texts.train, threads),
        "split": _split(config, texts.train, held_out, threads),
        "tokenize": _tokenize(corpus, shards, threads),
        "train_truecaser": streaming(words | listed),
        "truecase": streaming(words | listed),
        "filter": streaming({"words": corpus.words, "pairs": corpus.pairs}, 1),
        "learn_bpe": streaming(symbols),
        "apply_bpe": streaming(words | merges | {"held_out": held_out}),
        "preprocess": streaming(words | merges | {"slice": min(corpus.words, 1)}, 1),
        "stage_text": streaming(words),
    }
