"""The second step: holds out dev and test, then cleans and shuffles the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from nmtflow import console
from nmtflow.config.corpus import Clean
from nmtflow.corpus import lines, pairs, shuffle
from nmtflow.corpus.block import DropReason, DropReasons
from nmtflow.corpus.clean import Cleaner, HashSet, Leaks
from nmtflow.corpus.draw import HeldOutSampler, draw
from nmtflow.corpus.find import Corpora, Corpus, Source
from nmtflow.corpus.names import Languages
from nmtflow.corpus.own import read_own
from nmtflow.corpus.pairs import SIDES, Pairs
from nmtflow.corpus.parallel import Workers
from nmtflow.corpus.stats import Contents, Entry, Stats
from nmtflow.corpus.words import relevant
from nmtflow.errors import UserError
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


def _deal(
    batches: Iterable[Pairs],
    judge: Callable[[Pairs], DropReasons],
    buckets: shuffle.Buckets,
    stats: Stats,
    workers: Workers,
) -> None:
    def deal(run: list[Pairs]) -> tuple[list[Pairs], list[Entry]]:
        batch = pa.concat_batches(run)
        run.clear()
        return buckets.deal(batch, judge(batch))

    for dealt, dropped in workers.map(deal, pairs.regrouped(batches, buckets.run_bytes)):
        buckets.add(dealt)
        stats.enter(dropped)
    if not stats.kept():
        drop_reasons = "".join(
            f"\n  {name}: {account.summary()}" for name, account in stats.corpora.items()
        )
        raise UserError(
            f"no pair is left to train on:{drop_reasons}\n"
            "Add corpora, hold out fewer pairs, or turn off a step under `clean`."
        )


def _gather(
    buckets: shuffle.Buckets, outputs: Sequence[Path], stats: Stats, workers: Workers
) -> None:
    with console.progress("shuffling", len(buckets.paths), "buckets") as advance:
        for batch, dropped in workers.map(buckets.empty, buckets.paths):
            _append(outputs, batch)
            stats.enter(dropped)
            advance(1)


def _close_accounts(stats: Stats, sets: dict[str, Pairs]) -> None:
    stats.sets = {"train": stats.kept(), **{name: len(sets[name]) for name in sorted(sets)}}
    for name, account in stats.corpora.items():
        console.log(f"{name}: {account.summary()}")
        if 2 * sum(account.dropped.values()) > account.read:
            stats.warn([f"{name}: most of it was dropped ({account.summary()}). See stats.json."])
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
    """Writes `stats_file`, and the folder `split` beside it. `counts` are the sets to draw.

    `drawn_before` has both sides of each set that another split drew, to hold out in their place.
    """
    languages = Languages(source, target)
    known = Contents.model_validate_json(contents.read_bytes())
    stats, sampler, cleaner = (
        known.stats,
        HeldOutSampler(seed, languages),
        Cleaner(clean, languages),
    )
    stats.warn(cleaner.warnings())

    own = {}
    for name, found in corpora.own.items():
        own[name], warnings = read_own(found, languages)
        stats.warn(relevant(warnings, needs_spaces))
    batches = _read(concatenated, "drawing dev and test", stats.kept())
    drawn = _read_drawn(drawn_before, languages) or draw(
        batches, counts, list(own.values()), known.hold_out, sampler, cleaner
    )
    sets = own | drawn
    leaks, held_out = Leaks(list(sets.values())), HashSet(map(shuffle.places, drawn.values()))
    drawn_texts = HashSet(map(sampler.random_keys, drawn.values()))

    def judge(batch: Pairs) -> DropReasons:
        drop_reasons = cleaner.judge(batch, leaks)
        if drawn_before:  # Their places are those of other corpora, so their text must tell.
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.HELD_OUT
            return drop_reasons
        if clean.drop_duplicates:
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.DUPLICATE
        drop_reasons[held_out.holds(shuffle.places(batch))] = DropReason.HELD_OUT
        return drop_reasons

    with ExitStack() as stack:
        drafts = {}
        for name in ("train", *sets):
            paths = [stats_file.parent / "split" / f"{name}.{code}" for code in languages]
            drafts[name] = [stack.enter_context(files.publish(path)) for path in paths]
            for draft in drafts[name]:
                draft.write_bytes(b"")  # A killed try may have left one.
            _append(drafts[name], sets.get(name, pairs.none()))
        folder, size = concatenated.with_name("buckets"), concatenated.stat().st_size
        buckets = stack.enter_context(shuffle.buckets(folder, size, sampler, clean.drop_duplicates))
        workers = stack.enter_context(Workers(threads))
        _deal(_read(concatenated, "cleaning", stats.kept()), judge, buckets, stats, workers)
        _gather(buckets, drafts["train"], stats, workers)
    _close_accounts(stats, sets)
    files.write_json(stats_file, stats.model_dump())
