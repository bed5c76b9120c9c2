"""The `split` step holds out dev and test, and then cleans and shuffles the other pairs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from nmtflow import console
from nmtflow.config.corpus import Clean
from nmtflow.corpus import lines, pairs, shuffle
from nmtflow.corpus.block import DropReason, DropReasons
from nmtflow.corpus.clean import Cleaner, HashSet, LeakDetector
from nmtflow.corpus.content import as_submitted
from nmtflow.corpus.draw import HeldOutSampler, draw
from nmtflow.corpus.find import VALIDATION, Corpora, Corpus, Source
from nmtflow.corpus.names import Languages
from nmtflow.corpus.own import read_own
from nmtflow.corpus.pairs import SIDES, Pairs
from nmtflow.corpus.parallel import Workers
from nmtflow.corpus.stats import Contents, DropCount, Stats
from nmtflow.corpus.words import relevant
from nmtflow.errors import UserError
from nmtflow.paths import DataFolder
from nmtflow.runtime import files


def _read(path: Path, what: str, total: int) -> Iterator[Pairs]:
    with console.progress(what, total, "pairs") as advance:
        for batch in pairs.read(path):
            yield batch
            advance(len(batch))


def _append(outputs: Sequence[Path], batch: Pairs) -> None:
    for side, path in zip(SIDES, outputs, strict=True):
        with path.open("ab") as file:
            file.write(lines.to_bytes(batch[side]))


def _fill_buckets(
    batches: Iterable[Pairs],
    find_drops: Callable[[Pairs], DropReasons],
    buckets: shuffle.Buckets,
    stats: Stats,
    workers: Workers,
) -> None:
    """Clean the pairs and write the kept ones to the buckets. Fail if none is kept."""

    def partition(waiting: list[Pairs]) -> tuple[list[Pairs], list[DropCount]]:
        batch = pa.concat_batches(waiting)
        waiting.clear()
        return buckets.partition(batch, find_drops(batch))

    for parts, dropped in workers.map(partition, pairs.regrouped(batches, buckets.batch_bytes)):
        buckets.add(parts)
        stats.add_drops(dropped)
    if not stats.kept():
        summary = "".join(f"\n  {name}: {each.summary()}" for name, each in stats.corpora.items())
        raise UserError(
            f"no pair is left to train on:{summary}\n"
            "Add corpora, hold out fewer pairs, or turn off a step under `clean`."
        )


def _drain_buckets(
    buckets: shuffle.Buckets, outputs: Sequence[Path], stats: Stats, workers: Workers
) -> None:
    """Append each bucket's pairs to the training files, in their shuffled order."""
    with console.progress("shuffling", len(buckets.paths), "buckets") as advance:
        for batch, dropped in workers.map(buckets.drain, buckets.paths):
            _append(outputs, batch)
            stats.add_drops(dropped)
            advance(1)


def _finish_stats(stats: Stats, sets: dict[str, Pairs]) -> None:
    """Record the size of each set, log the totals, and warn about a corpus that lost most pairs."""
    stats.sets = {"train": stats.kept(), **{name: len(sets[name]) for name in sorted(sets)}}
    for name, corpus in stats.corpora.items():
        console.log(f"{name}: {corpus.summary()}")
        if 2 * sum(corpus.dropped.values()) > corpus.read:
            stats.warn([f"{name}: most of it was dropped ({corpus.summary()}). See stats.json."])
    console.log(", ".join(f"{name}: {count:,} pairs" for name, count in stats.sets.items()))


def _read_drawn(paths: list[Path], languages: Languages) -> dict[str, Pairs]:
    sets = {}
    for sides in zip(paths[::2], paths[1::2], strict=True):
        corpus = Corpus(name=sides[0].stem, files=[Source(path=path) for path in sides])
        sets[corpus.name], _ = read_own([corpus], languages)
    return sets


def split(
    concatenated: Path,
    contents: Path,
    corpora: Corpora,
    source: str,
    target: str,
    counts: dict[str, int],
    seed: int,
    clean: Clean,
    stats_file: Path,
    threads: int = 1,
    drawn_before: list[Path] = [],  # noqa: B006 (never changed)
    needs_spaces: bool = True,
) -> None:
    """Write the train, dev and test text to the folder `split` beside `stats_file`, and that file.

    `counts` has the size of each set to draw. `drawn_before` has both sides of each set that
    another split drew; those sets are then held out, and none is drawn. A `train.dev` is
    held out too, and is written in place of dev.
    """
    languages = Languages(source, target)
    known = Contents.model_validate_json(contents.read_bytes())
    stats = known.stats
    sampler, cleaner = HeldOutSampler(seed, languages), Cleaner(clean, languages)
    stats.warn(cleaner.warnings())

    own = {}
    for name, found in corpora.held_out().items():
        with as_submitted(found):
            own[name], warnings = read_own(found, languages)
        stats.warn(relevant(warnings, needs_spaces))
    batches = _read(concatenated, "drawing dev and test", stats.kept())
    drawn = _read_drawn(drawn_before, languages) or draw(
        batches, counts, list(own.values()), known.hold_out, sampler, cleaner
    )
    sets = own | drawn
    leaks = LeakDetector(list(sets.values()))
    if corpora.validation:
        sets["dev"] = sets.pop(VALIDATION)
    held_out = HashSet(map(shuffle.pair_ids, drawn.values()))
    drawn_texts = HashSet(map(sampler.random_keys, drawn.values()))

    def find_drops(batch: Pairs) -> DropReasons:
        drop_reasons = cleaner.drop_reasons(batch, leaks)
        if drawn_before:  # They were drawn from other corpora, so only their text identifies them.
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.HELD_OUT
            return drop_reasons
        if clean.drop_duplicates:
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.DUPLICATE
        drop_reasons[held_out.holds(shuffle.pair_ids(batch))] = DropReason.HELD_OUT
        return drop_reasons

    data = DataFolder(str(stats_file.parent))
    with ExitStack() as stack:
        drafts = {}
        for name in ("train", *sets):
            paths = [Path(data.split, f"{name}.{code}") for code in languages]
            drafts[name] = [stack.enter_context(files.publish(path)) for path in paths]
            for draft in drafts[name]:
                draft.write_bytes(b"")  # A killed attempt may have left one.
            _append(drafts[name], sets.get(name, pairs.empty()))
        folder, size = concatenated.with_name("buckets"), concatenated.stat().st_size
        buckets = stack.enter_context(shuffle.buckets(folder, size, sampler, clean.drop_duplicates))
        workers = stack.enter_context(Workers(threads))
        batches = _read(concatenated, "cleaning", stats.kept())
        _fill_buckets(batches, find_drops, buckets, stats, workers)
        _drain_buckets(buckets, drafts["train"], stats, workers)
    _finish_stats(stats, sets)
    files.write_json(stats_file, stats.model_dump())
