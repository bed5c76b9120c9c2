"""The `split` step holds out dev and test, and then cleans and shuffles the other pairs."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from nmtflow.config.corpus import Clean
from nmtflow.data import lines
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.block import DropReason, DropReasons
from nmtflow.data.clean import pairs, seen, shuffle
from nmtflow.data.clean.draw import Documents, Draw, HeldOutSampler
from nmtflow.data.clean.filters import Cleaner, add_to_spread
from nmtflow.data.clean.held_out import HeldOutSet, read_own, read_written, refuse_overlap
from nmtflow.data.clean.held_rows import HeldRows
from nmtflow.data.clean.leaks import HashSet, LeakDetector
from nmtflow.data.clean.pairs import SIDES, Pairs, column, read_pairs
from nmtflow.data.clean.scores import PairScores
from nmtflow.data.clean.stats import Contents, Stats
from nmtflow.data.corpora import VALIDATION, Corpora, as_submitted
from nmtflow.data.names import Languages
from nmtflow.data.origins import ORIGIN, repeats_file
from nmtflow.data.parallel import Workers
from nmtflow.data.words import relevant
from nmtflow.runtime import console, files
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import DataFolder


def _append(outputs: Sequence[Path], batch: Pairs) -> None:
    for side, path in zip(SIDES, outputs, strict=True):
        with path.open("ab") as file:
            file.write(lines.to_bytes(batch[side]))


def _refuse_nothing_left(stats: Stats) -> None:
    # A top level whose corpora are all synthetic has none of its own, and only holds out its sets.
    if stats.corpora and not stats.kept():
        summary = "".join(f"\n  {name}: {each.summary()}" for name, each in stats.corpora.items())
        raise UserError(
            f"no pair is left to train on:{summary}\n"
            "Add corpora, hold out fewer pairs, or turn off a step under `clean`."
        )


def _finish_stats(stats: Stats, sets: dict[str, HeldOutSet]) -> None:
    """Record the size of each set, log the totals, and warn about a corpus that lost most pairs."""
    stats.sets = {"train": stats.kept(), **{name: len(sets[name].pairs) for name in sorted(sets)}}
    for name, corpus in stats.corpora.items():
        console.log(f"{name}: {corpus.summary()}")
        if 2 * sum(corpus.dropped.values()) > corpus.read:
            stats.warn([f"{name}: most of it was dropped ({corpus.summary()}). See stats.json."])
    console.log(", ".join(f"{name}: {count:,} pairs" for name, count in stats.sets.items()))


def _read_drawn(paths: list[Path], languages: Languages) -> dict[str, Pairs]:
    both = zip(paths[::2], paths[1::2], strict=True)
    return {sides[0].stem: read_written(sides, languages).pairs for sides in both}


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
    similarities: list[Path] = [],  # noqa: B006
    answers: list[Path] = [],  # noqa: B006
    digest: str = "",
    avoided: Ancestry = Ancestry(),  # noqa: B008 (it is frozen)
    stats_before: Path | None = None,
    held_rows: list[Path] = [],  # noqa: B006
) -> None:
    """Write the train, dev and test text to the folder `split` beside `stats_file`, and that file.

    `counts` has the size of each set to draw. `drawn_before` has both sides of each set that
    another split drew; those sets are then held out, and none is drawn. So are the documents that
    they came from, which `stats_before` names. A `train.dev` is held out too, and is written in
    place of dev. `similarities` and `answers` have the scores for `clean.min_similarity` and
    `clean.command`. `digest` is recorded, so that a later run can tell whether this split is
    current apart from a new test set. Text that is `avoided` is drawn last.
    With more than two languages, `held_rows` has what the step `hold_out` drew for all pairs.
    """
    languages = Languages(source, target)
    known = Contents.model_validate_json(contents.read_bytes())
    stats = known.stats
    similar, answered = (PairScores(each) if each else None for each in (similarities, answers))
    sampler, cleaner = HeldOutSampler(seed, languages), Cleaner(clean, languages, similar, answered)
    stats.warn(cleaner.warnings())
    if similar and clean.min_similarity is not None:
        stats.warnings = relevant(stats.warnings, needs_spaces, filters=True)
        for batch in pairs.read(concatenated):
            add_to_spread(stats, batch, similar.of(batch), clean.min_similarity)

    own = {}
    for name, found in corpora.held_out().items():
        with as_submitted(found):
            own[name] = read_own(found, languages)
        stats.warn(relevant(own[name].warnings, needs_spaces))
    own_pairs = [text for each in own.values() for text in each.references]
    read = partial(read_pairs, concatenated, "drawing dev and test", stats.kept())
    rows = HeldRows.read(held_rows)
    drawn = _read_drawn(drawn_before, languages) or rows.drawn(languages, counts)
    stats.warn(rows.shortfalls(languages, counts))
    drawn = drawn or Draw(
        read, known, sampler, cleaner, languages, seen.loaded(avoided, concatenated.parent)
    ).sets(counts, own_pairs, may_share=not clean.drop_held_out)
    sets = own | {name: HeldOutSet([each], list(stats.corpora)) for name, each in drawn.items()}
    if clean.drop_held_out:
        refuse_overlap(sets if corpora.validation else own)
    leaks = LeakDetector([*own_pairs, *drawn.values(), *rows.texts()])
    if corpora.validation:
        sets["dev"] = sets.pop(VALIDATION)
    held_out = HashSet(() if drawn_before else (column(each, "id") for each in drawn.values()))
    drawn_texts = HashSet(map(sampler.random_keys, drawn.values()))
    documents = Documents(stats)
    if not drawn_before:
        stats.held_out_documents = documents.names_in(drawn.values())
    elif stats_before:
        stats.held_out_documents = files.read_json(stats_before).get("held_out_documents", [])
    is_held_out = documents.among(stats.held_out_documents)

    def find_drops(batch: Pairs) -> DropReasons:
        made = np.isin(column(batch, "corpus"), known.made)
        checked = made | clean.drop_held_out
        # Another pair has a short sentence with another translation, and it is still the same.
        leaking = checked & leaks.among(batch, made | bool(held_rows)) if checked.any() else None
        drop_reasons = cleaner.drop_reasons(batch, leaking)
        drop_reasons[is_held_out[documents.of(batch)]] = DropReason.HELD_OUT_DOCUMENT
        if drawn_before:  # They were drawn from other corpora, so only their text identifies them.
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.HELD_OUT
            return drop_reasons
        if clean.drop_duplicates:
            drop_reasons[drawn_texts.holds(sampler.random_keys(batch))] = DropReason.DUPLICATE
        drop_reasons[held_out.holds(column(batch, "id"))] = DropReason.HELD_OUT
        return drop_reasons

    data = DataFolder.around(stats_file)
    with ExitStack() as stack:
        paths = (Path(data.split, f"train.{code}") for code in languages)
        drafts = [stack.enter_context(files.publish(path)) for path in paths]
        for draft in drafts:
            draft.write_bytes(b"")  # A killed attempt may have left one.
        folder, size = concatenated.with_name("buckets"), concatenated.stat().st_size
        buckets = stack.enter_context(shuffle.buckets(folder, size, sampler, clean.drop_duplicates))
        workers = stack.enter_context(Workers(threads))
        batches = read_pairs(concatenated, "cleaning", stats.kept())
        buckets.fill(batches, find_drops, stats, workers)
        _refuse_nothing_left(stats)
        origins, repeats = (
            stack.enter_context(stack.enter_context(files.publish(path)).open("wb"))
            for path in (Path(data.origins), repeats_file(Path(data.origins)))
        )
        for batch, repeated in buckets.drain(stats, workers) if stats.kept() else ():
            _append(drafts, batch)
            origins.write(column(batch, "corpus").astype(ORIGIN).data)
            repeats.write(repeated.tobytes())
    for name, each in (
        dict.fromkeys(("dev", "test"), HeldOutSet([pairs.empty()], [])) | sets
    ).items():
        each.write(data, name, languages)
    files.write_text(data.split_digest, digest)
    _finish_stats(stats, sets)
    files.write_json(stats_file, stats.model_dump())
