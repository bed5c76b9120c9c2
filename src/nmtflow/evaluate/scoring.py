"""The steps `score` and `score_system` compute sacreBLEU's scores and bootstrap in little memory.

sacreBLEU holds every reference's n-grams at once, and then an array of samples x lines x
statistics, which takes gigabytes for 50,000 lines. Here its own functions get a few lines, or one
sample, at a time. Some of those functions are private, so sacreBLEU is pinned, and the tests
compare our results with its command's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any
from uuid import uuid4
from zipfile import is_zipfile

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric, Score
from sacrebleu.significance import _compute_p_value

from nmtflow.config.scoring import COMET
from nmtflow.data.ancestry import Ancestry
from nmtflow.evaluate.languages import Classifier
from nmtflow.evaluate.marks import WRONG_LANGUAGE, Marks, sentences
from nmtflow.evaluate.metrics import METRICS
from nmtflow.model.archive import ModelArchive
from nmtflow.model.glossary import Glossary
from nmtflow.model.layout import (
    ANSWERS,
    COMET_SCORES,
    MANIFEST,
    SEEN,
    ScoredSet,
    hypotheses,
    read_search,
)
from nmtflow.model.overlap import indexed
from nmtflow.runtime import console, paths
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, read_lines, sha256, write_json

SAMPLES = 1000
SEED = 12345
DIGITS = 4

_LINES_AT_ONCE = 200

Statistics = NDArray[Any]
"""A row of counts for each line. The score of some lines follows from the sum of their rows."""


def _statistics(metric: Metric, lines: Iterable[tuple[str, ...]]) -> Statistics:
    """Return the metric's counts for each hypothesis, which its references follow."""
    remaining, parts = iter(lines), []
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        hypotheses, *references = zip(*chunk, strict=True)
        parts.append(np.array(metric._extract_corpus_statistics(hypotheses, references)))
    return np.concatenate(parts)


def _resampled(score_of: Callable[[Any], Score], statistics: Statistics) -> NDArray[np.floating]:
    """Return the score of each bootstrap sample of the lines."""
    # In single precision and in this order, so that sums over 2**24 round as sacreBLEU's do.
    rows, chance = statistics.astype(np.float32), np.random.default_rng(SEED)
    draws = (chance.choice(len(rows), size=len(rows)) for _ in range(SAMPLES))
    # All of one type: sacreBLEU fails to average a score of 0, a float, with its float32 others.
    return np.array([score_of(rows.take(draw, 0).sum(0)).score for draw in draws])


class Measurement:
    """A measurement is one metric's score of one file of translations, with its bootstrap."""

    def __init__(
        self, statistics: Statistics, score_of: Callable[[Any], Score], signature: str
    ) -> None:
        self.statistics, self._score_of, self.signature = statistics, score_of, signature
        self.lines, self.score = len(statistics), self.score_on(slice(None))

    def score_on(self, lines: slice | NDArray[np.bool_]) -> float:
        return float(self._score_of(self.statistics[lines].sum(0).tolist()).score)

    @cached_property
    def samples(self) -> NDArray[np.floating]:
        """The scores of the resampled sets. Files of one length are resampled alike."""
        return _resampled(self._score_of, self.statistics)

    def p_value(self, baseline: "Measurement") -> float:
        """Return the p-value of a paired bootstrap test against the baseline."""
        if np.array_equal(self.statistics, baseline.statistics):
            return 1  # sacreBLEU gives these its smallest p.
        differences = np.abs(self.samples - baseline.samples)
        return _compute_p_value(differences - differences.mean(), abs(baseline.score - self.score))


def interval(samples: NDArray[np.floating]) -> tuple[float, float]:
    """Return the mean of bootstrap samples, and half the width of the interval that has 95%."""
    whole = Score("whole", 0)
    whole.estimate_ci([Score("sample", sample) for sample in samples])
    return float(whole._mean), float(whole._ci)


def _by_sacrebleu(metric: Metric, files: list[Path], cache: Path) -> Measurement:
    metric.num_refs = len(files) - 1
    signature = metric.get_signature()
    signature.update("bs", SAMPLES)
    signature.update("seed", SEED)
    key = digest([type(metric).__name__, signature.format(), *map(sha256, files)])
    if is_zipfile(stored := cache / f"{key}.npz"):  # False for one that is missing or cut short.
        statistics = np.load(stored)["statistics"]
    else:
        statistics = _statistics(metric, zip(*map(read_lines, files), strict=True))
        cache.mkdir(parents=True, exist_ok=True)
        # Two jobs may have the same translations, so each has a draft of its own.
        np.savez_compressed(draft := stored.with_stem(f".{uuid4()}"), statistics=statistics)
        draft.replace(stored)
    return Measurement(statistics, metric._compute_score_from_stats, signature.format())


def _by_comet(hypothesis: Path) -> Measurement:
    scored = read_json(hypothesis.with_name(COMET_SCORES))
    statistics = np.array([(line, 1) for line in scored["sets"][hypothesis.stem]])
    return Measurement(statistics, lambda s: Score("COMET", s[0] / s[1]), scored["signature"])


def measure(
    hypothesis: Path,
    reference: Path,
    language: str,
    metrics: Sequence[str],
    bleu_tokenizer: str,
    cache: Path,
) -> dict[str, Measurement]:
    """Score a file of translations by each metric, against a reference and any beside that.

    The folder `cache` keeps the counts of each line, since TER's take long to find.
    """
    files = [hypothesis, *paths.references(reference)]
    counts = [sum(1 for _ in read_lines(path)) for path in files]
    for path, count in zip(files, counts, strict=True):
        if count != counts[0]:
            raise UserError(
                f"{hypothesis} has {counts[0]:,} lines but {path} has {count:,}.\n"
                "If either was edited, delete it and run again."
            )
    return {
        name: _by_sacrebleu(build(language, bleu_tokenizer), files, cache)
        if (build := METRICS[name].build)
        else _by_comet(hypothesis)
        for name in metrics
    }


def _fields(measured: dict[str, Measurement]) -> dict[str, Any]:
    """Return the fields of scores.json for one held-out set."""
    fields: dict[str, Any] = {}
    for name, found in measured.items():
        mean, half_width = interval(found.samples)
        fields |= {
            "lines": found.lines,
            name: round(found.score, DIGITS),
            f"{name}_mean": round(mean, DIGITS),
            f"{name}_ci": round(half_width, DIGITS),
            f"{name}_signature": found.signature,
        }
    return fields


def _index(model: Path, ancestry: Ancestry, scratch: Path) -> Ancestry:
    """Give a model folder its index, unless it has one that knows as much. Return what that has."""
    from nmtflow.data.clean.seen import write_index  # Arrow is slow to import.

    if not ((kept := indexed(model)) and {*kept.unknown} <= {*ancestry.unknown}):
        write_index(ancestry, model / SEEN, scratch, sha256(model / MANIFEST))
    found = indexed(model)
    assert found
    return found


def _seen_lines(index: Path, source: Path, reference: Path) -> NDArray[np.bool_]:
    """Return a mask of the lines of a set that were trained on, with any of their references."""
    from nmtflow.data.clean.seen import Index
    from nmtflow.data.lines import from_bytes

    sources, *every = (from_bytes(p.read_bytes()) for p in (source, *paths.references(reference)))
    seen: NDArray[np.bool_] = np.any([Index(index).has_seen([sources, e]) for e in every], 0)
    return seen


def _scores_on(
    lines: slice | NDArray[np.bool_], measured: dict[str, Measurement], ending: str
) -> dict[str, float]:
    return {name + ending: round(each.score_on(lines), DIGITS) for name, each in measured.items()}


def _means(sets: list[ScoredSet], found: dict[str, Any], metrics: list[str]) -> dict[str, Any]:
    """Return the scores on each set, as means over the directions that are not zero-shot."""
    by_set = defaultdict(list)
    for each in sorted((each for each in sets if each.ending), key=lambda each: each.zero_shot):
        by_set[each.held_out].append(each)
    means = {}
    for name, own in by_set.items():
        rows = [found[each.name] for each in own if each.zero_shot == own[0].zero_shot]
        averaged = [m + ending for m in metrics for ending in ("", "_copy")] + [WRONG_LANGUAGE]
        means[name] = {
            "directions": len(rows),
            **{k: sum(row[k] for row in rows) for k in ("lines", "seen_lines") if k in rows[0]},
            **{k: round(fmean(row[k] for row in rows), DIGITS) for k in averaged if k in rows[0]},
            **{k: rows[0][k] for k in ("unknown_training",) if k in rows[0]},
        }
    return means


def score(
    sets: list[ScoredSet],
    scores: Path,
    metrics: list[str],
    bleu_tokenizer: str,
    cache: Path,
    ancestry: Ancestry = Ancestry(),  # noqa: B008 (it is frozen)
    samples: dict[str, list[str]] = {},  # noqa: B006 (never changed)
) -> None:
    """Score each NAME.hyp against its raw references, also on the lines that `ancestry` lacks.

    For a system of several directions, `samples` has some text in each of its languages.
    """
    folder, by_name = scores.parent, {}
    languages = Classifier(samples) if samples else None
    is_model = (folder / MANIFEST).exists()  # Else it is an external system.
    known = _index(folder, ancestry, cache) if is_model else None
    # COMET would need a job to score the source.
    for_copy = [name for name in metrics if name != COMET] or ["chrf"]
    for each in sets:
        hypothesis, language = folder / hypotheses(each.name), each.target
        source, reference = each.source_file, each.reference
        scored = partial(
            measure,
            reference=reference,
            language=language,
            bleu_tokenizer=bleu_tokenizer,
            cache=cache,
        )
        measured = scored(hypothesis, metrics=list(dict.fromkeys([*metrics, *for_copy])))
        fields = _fields(measured)
        fields |= _scores_on(slice(None), scored(source, metrics=for_copy), "_copy")
        if known:
            seen = _seen_lines(folder / SEEN, source, reference)
            fields |= {"seen_lines": int(seen.sum()), "unknown_training": list(known.unknown)}
            if seen.any() and not seen.all():
                fields |= _scores_on(~seen, measured, "_unseen")
        if languages:
            fields[WRONG_LANGUAGE] = round(
                languages.share_wrong(hypothesis, reference, language), DIGITS
            )
            fields |= {"source": each.source, "target": language, "zero_shot": each.zero_shot}
        if is_model and (terms := read_search(folder, each.ending).glossary):
            glossary = Glossary(terms, *each.direction)
            counts = glossary.count(zip(read_lines(source), read_lines(hypothesis), strict=True))
            fields |= dict(zip(("terms", "terms_used"), counts, strict=True))
        if (folder / ANSWERS).exists():
            fields["faulty_answers"] = read_json(folder / ANSWERS)["sets"][hypothesis.stem]
        by_name[each.name] = fields
    write_json(scores, _means(sets, by_name, list(dict.fromkeys([*metrics, *for_copy]))) | by_name)
    for name in (scores.name, SEEN, *[COMET_SCORES] * (COMET in metrics)) if is_model else ():
        ModelArchive.of(folder).keep(name)
    marks = [Marks(folder.name, held_out, [found]) for held_out, found in by_name.items()]
    for marked, found in zip(marks, by_name.values(), strict=True):
        own = ((METRICS[name], found[name], found[f"{name}_ci"]) for name in metrics)
        shown = (
            f"{m.title} {m.shown(value)}{marked.signs} ± {m.shown(ci)}" for m, value, ci in own
        )
        console.tell_result(f"{folder.name} on {marked.held_out}: {', '.join(shown)}")
    for sentence in sentences(marks):
        console.log(sentence)
