"""The steps of the tokenizer `moses-bpe`. Bytes and counts are in millions."""

from nmtflow.config.schema import Config
from nmtflow.data.names import Languages
from nmtflow.plan import recipes
from nmtflow.plan.sizing.formula import Formula, Terms, Workload, text_blocks
from nmtflow.plan.steps.declaration import FILTER, SPLIT, Stage, Step, TokenizerSteps, shard_names
from nmtflow.runtime.paths import DataFolder, SubwordFolder
from nmtflow.tokenizers import DEFAULT
from nmtflow.tokenizers.moses_bpe import CODES

BPE = Stage("bpe", ("tokenizer", "bpe"), after=FILTER, size_key="merges")
_SPACING_SAMPLE_MB = 3  # Of both sides together; `learn_spacing` reads one of them.


def _tokenize(work: Workload, threads: int) -> Formula:
    corpus, share = work.corpus, work.shards**-work.corpus.growth
    terms = {
        "text": corpus.text / work.shards,
        "chunks": corpus.chunks * share,
        "chunk_bytes": corpus.chunk_bytes * share,
    }
    memory = terms | text_blocks(corpus.text, threads) | {"workers": threads * (threads > 1)}
    return Formula(threads, memory, terms)


def _streaming(work: Workload, threads: int, held: Terms) -> Formula:
    """Return the cost of a step that holds `held` in memory while the corpus streams past."""
    lengths = {"text": work.corpus.text, "running_words": work.corpus.running_words}
    return Formula(threads, held | text_blocks(work.corpus.text, threads), held | lengths)


def _words(work: Workload) -> Terms:
    return {"words": work.corpus.words, "word_bytes": work.corpus.word_bytes}


def _merges(work: Workload) -> Terms:
    # A corpus runs out of pairs to merge at about two for each distinct word.
    return {"merges": min(work.size / 1e6, 2 * work.corpus.words)}


def _casing(work: Workload, threads: int) -> Formula:
    listed = work.corpus.words * work.shards ** (1 - work.corpus.growth)  # Each shard has a list.
    return _streaming(work, threads, _words(work) | {"listed_words": listed})


def _filter(work: Workload, threads: int) -> Formula:
    return _streaming(work, 1, {"words": work.corpus.words, "pairs": work.corpus.pairs})


def _learn_bpe(work: Workload, threads: int) -> Formula:
    symbols = {"words": work.corpus.words, "word_characters": work.corpus.word_characters}
    return _streaming(work, threads, symbols | _merges(work))


def _apply_bpe(work: Workload, threads: int) -> Formula:
    held_out = {"held_out": work.held_out_text}
    return _streaming(work, threads, _words(work) | _merges(work) | held_out)


def _preprocess(work: Workload, threads: int) -> Formula:
    return _streaming(work, 1, _words(work) | _merges(work) | {"slice": min(work.corpus.words, 1)})


def _learn_spacing(work: Workload, threads: int) -> Formula:
    share = min(1, _SPACING_SAMPLE_MB / (work.train.text or 1))
    sample = {"text": share * work.train.text, "pairs": share * work.train.pairs}
    return Formula(1, sample, sample)


def _warn_of_missing_rules(config: Config) -> None:
    from nmtflow.tokenizers.moses_bpe.moses import warn_of_missing_rules  # Slow to import.

    warn_of_missing_rules(config.languages)


def _model_files(data: DataFolder, subwords: SubwordFolder, languages: Languages) -> list[str]:
    truecaser = f"{data.truecaser}.{languages.source}"
    return [truecaser, f"{subwords.root}/{CODES}", data.spacing_model(languages.target)]


_HERE = "tokenizers.moses_bpe"
_LANGUAGES = {"lang": lambda work: [work.config.source, work.config.target]}


def _as_text(name: str, stage: Stage) -> Step:
    """Declare a step that writes the text of a stage, when the user names it as a target."""
    return Step(
        name,
        f"{_HERE}.store:as_text",
        stage,
        lambda work, threads: _streaming(work, threads, _words(work)),
        wildcards={"part": lambda _: ["train", "dev", "test"], **_LANGUAGES},
        fitted_as="stage_text",
    )


TOKENIZER = TokenizerSteps(
    DEFAULT,
    BPE,
    steps=(
        Step(
            "tokenize",
            f"{_HERE}.tokenize:tokenize",
            SPLIT,
            _tokenize,
            wildcards={"shard": shard_names},
            warn=_warn_of_missing_rules,
        ),
        Step("train_truecaser", f"{_HERE}.truecase:train_truecaser", SPLIT, _casing, target="data"),
        Step("truecase", f"{_HERE}.truecase:truecase", SPLIT, _casing),
        Step("filter", f"{_HERE}.filter:filter_pairs", FILTER, _filter),
        Step("learn_bpe", f"{_HERE}.bpe:learn_bpe", BPE, _learn_bpe, target="data"),
        Step("apply_bpe", f"{_HERE}.bpe:apply_bpe", BPE, _apply_bpe, "data", for_each_pair=True),
        Step("preprocess", f"{_HERE}.bpe:preprocess", BPE, _preprocess, target="data"),
        Step(
            "learn_spacing",
            f"{_HERE}.detokenize:learn",
            SPLIT,
            _learn_spacing,
            wildcards=_LANGUAGES,
        ),
        _as_text("tokenized_text", SPLIT),
        _as_text("truecased_text", SPLIT),
        _as_text("filtered_text", FILTER),
    ),
    automatic_size=lambda size, corpus, for_gpus: recipes.merges(size, for_gpus),
    # A small corpus runs out of merges. Each character is there twice: ending a word, and not.
    vocabulary=lambda merges, corpus: min(merges, 1e6 * corpus.words) + 2e6 * corpus.characters,
    model_files=_model_files,
    filter_stats=lambda data, _: data.filter_stats,
    rehearsal_size=100,
    needs_spaces=True,
)
