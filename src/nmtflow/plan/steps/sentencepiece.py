"""The steps of the tokenizer `sentencepiece`. Bytes and counts are in millions."""

from nmtflow.data.profile import Profile
from nmtflow.plan.sizing.formula import CorpusSize, Formula, Workload
from nmtflow.plan.steps.declaration import FILTER, Stage, Step, TokenizerSteps
from nmtflow.tokenizers.sentencepiece import MODEL, RESERVED_PIECES, SAMPLE_BYTES

STAGE = Stage("sentencepiece", ("tokenizer", "sentencepiece"), after=FILTER, size_key="vocab_size")

# What `vocab_size: auto` chooses, for corpora of up to so many million pairs.
_AUTO = {2000: 0.01, 4000: 0.1, 8000: 0.5, 16_000: 2}
_LARGEST_AUTO = 32_000


def _size(trained_on: CorpusSize, corpus: Profile, for_gpus: bool) -> int:
    # Chinese and Japanese have thousands of characters, which must leave room for words.
    roomy = (size for size in _AUTO if size >= 2e6 * corpus.characters)
    return next((size for size in roomy if corpus.pairs <= _AUTO[size]), _LARGEST_AUTO)


def _vocabulary(size: int, corpus: Profile) -> float:
    """Estimate the pieces. A small corpus gives about one for each of its distinct words."""
    return min(size, RESERVED_PIECES + 1e6 * (corpus.words + corpus.characters))


def _learn(work: Workload, threads: int) -> Formula:
    """Return the cost of learning, which follows the sample and the distinct words in it."""
    corpus = work.train
    share = min(1, SAMPLE_BYTES / 1e6 / (corpus.text or 1))
    # A character of three bytes costs no more than one of one byte.
    per_byte = corpus.word_characters / (corpus.word_bytes or 1)
    distinct = share**corpus.growth
    sample = {
        "text": share * corpus.text,
        "characters": share * corpus.text * per_byte,
        "lines": share * corpus.pairs,
        "chunks": distinct * corpus.chunks,
        "chunk_characters": distinct * corpus.chunk_bytes * per_byte,
    }
    kind = work.config.sentencepiece.type
    terms = {
        f"{each}_{name}": value * (each == kind)
        for each in ("unigram", "bpe")
        for name, value in sample.items()
    }
    return Formula(1, terms, terms)


def _apply(work: Workload, threads: int) -> Formula:
    memory = {"pieces": work.vocabulary / 1e6, "block": min(work.corpus.text, 1)}
    return Formula(threads, memory, {"text": work.corpus.text, "pairs": work.corpus.pairs})


TOKENIZER = TokenizerSteps(
    "sentencepiece",
    STAGE,
    steps=(
        Step(
            "learn_sentencepiece",
            "tokenizers.sentencepiece.steps:learn",
            STAGE,
            _learn,
            target="data",
        ),
        Step(
            "apply_sentencepiece",
            "tokenizers.sentencepiece.steps:apply",
            STAGE,
            _apply,
            target="data",
            for_each_pair=True,
        ),
    ),
    automatic_size=_size,
    vocabulary=_vocabulary,
    model_files=lambda data, subwords, languages: [f"{subwords.root}/{MODEL}"],
    filter_stats=lambda data, subwords: subwords.stats,
    rehearsal_size=400,
    vocabulary_by_pair=True,
)
