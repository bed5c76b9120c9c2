"""What a score must not be shown without: lines seen in training, and what copying would score."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from nmtflow.evaluate.metrics import METRICS

SEEN, UNKNOWN = "†", "‡"

WRONG_LANGUAGE = "wrong_language"
"""The field of scores.json with the share of lines in another of a model's languages."""
_MOST_NAMED, _MOST_SENTENCES, _MOST_WRONG = 4, 6, 0.01


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED + 1:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED} more"]
    return listed(distinct)


def _with_titles(scores: Mapping[str, float]) -> str:
    return listed([f"{METRICS[m].shown(score)} {METRICS[m].title}" for m, score in scores.items()])


def merit(scores: Mapping[str, Any], metric: str) -> float:
    """Return what ranks a run on a set, with the best highest. Seen lines count only if all are."""
    return METRICS[metric].sign * float(scores.get(f"{metric}_unseen", scores[metric]))


@dataclass(frozen=True)
class Marks:
    """The marks of one system on one held-out set."""

    system: str
    held_out: str
    runs: Sequence[Mapping[str, Any]]
    """What each run's scores.json has for the set."""

    def _means(self, ending: str) -> dict[str, float]:
        known = (m for m in METRICS if all(m + ending in run for run in self.runs))
        return {m: fmean(run[m + ending] for run in self.runs) for m in known}

    @property
    def lines(self) -> int:
        return int(self.runs[0]["lines"])

    @property
    def seen(self) -> int:
        """How many of the lines it, a parent or a teacher was trained on."""
        return max(int(run.get("seen_lines", 0)) for run in self.runs)

    @property
    def unknown(self) -> list[str]:
        """The models that it stems from, and whose training text is not known."""
        return [name for run in self.runs for name in run.get("unknown_training", ())]

    @property
    def wrong_language(self) -> float | None:
        """It is known only for a system of several directions."""
        return (
            fmean(r[WRONG_LANGUAGE] for r in self.runs) if WRONG_LANGUAGE in self.runs[0] else None
        )

    @property
    def signs(self) -> str:
        return SEEN * bool(self.seen) + UNKNOWN * bool(self.unknown)

    @property
    def unseen(self) -> dict[str, float]:
        """Its scores on the other lines, if it has seen some but not all."""
        return self._means("_unseen")

    @property
    def copy(self) -> dict[str, float]:
        """The scores of the untranslated source."""
        return self._means("_copy")

    @property
    def as_good_by_copying(self) -> dict[str, float]:
        """Those scores of the untranslated source that its own do not beat."""
        own = self._means("")
        return {m: s for m, s in self.copy.items() if METRICS[m].sign * (own[m] - s) <= 0}

    @property
    def about_copy(self) -> str:
        return f"Copying the source of {self.held_out} scores {_with_titles(self.copy)}."

    @property
    def about_terms(self) -> str:
        terms, used = (sum(run.get(k, 0) for run in self.runs) for k in ("terms", "terms_used"))
        if not terms:
            return ""
        return (
            f"{self.system} uses the glossary's translation for {used / terms:.0%} of the "
            f"{terms // len(self.runs):,} terms in {self.held_out}."
        )

    def after(self, metric: str) -> str:
        """Return what follows a score in a table."""
        unseen = self.unseen.get(metric)
        return self.signs + ("" if unseen is None else f" ({METRICS[metric].shown(unseen)})")


def _about_seen(every: Sequence[Marks]) -> Iterator[str]:
    groups = defaultdict(list)
    for each in (each for each in every if each.seen):
        groups[f"{each.seen:,} of the {each.lines:,} lines of {each.held_out}"].append(each.system)
    for lines, systems in groups.items():
        yield (
            f"The training text of {_some(systems)}, with that of any parent or teacher, has "
            f"{lines}, so the scores there are too high."
        )


def _about_unknown(every: Sequence[Marks]) -> Iterator[str]:
    if marked := [each for each in every if each.unknown]:
        yield (
            f"It cannot be known whether {_some(each.system for each in marked)} learnt from lines "
            f"of {_some(each.held_out for each in marked)}, since nmtflow lacks the training text "
            f"of {_some(name for each in marked for name in each.unknown)}."
        )


def _about_copying(every: Sequence[Marks]) -> Iterator[str]:
    groups = defaultdict(list)
    for each in (each for each in every if each.as_good_by_copying):
        groups[each.held_out, _with_titles(each.as_good_by_copying)].append(each.system)
    if len(groups) > _MOST_SENTENCES:
        names = list(dict.fromkeys(name for systems in groups.values() for name in systems))
        yield (
            f"On {_some(held_out for held_out, _ in groups)}, {'some of ' * bool(names[1:])}"
            f"{_some(names)} {'are' if names[1:] else 'is'} no better than copying the source."
        )
        return
    for (held_out, scores), systems in groups.items():
        yield (
            f"On {held_out}, {_some(systems)} {'are' if systems[1:] else 'is'} no better than "
            f"copying the source, which scores {scores}."
        )


def _about_answers(every: Sequence[Marks]) -> Iterator[str]:
    wrong = defaultdict(list)
    for each in sorted(every, key=lambda each: -(each.wrong_language or 0)):
        if (each.wrong_language or 0) >= _MOST_WRONG:
            wrong[each.system].append(f"{each.wrong_language:.1%} of {each.held_out}")
    for system, shares in wrong.items():
        yield f"{system} writes the wrong language in {_some(shares)}."
    for each in (each for each in every if "faulty_answers" in each.runs[0]):
        means = {
            kind: round(fmean(run["faulty_answers"][kind] for run in each.runs))
            for kind in each.runs[0]["faulty_answers"]
        }
        if any(means.values()):
            yield (
                f"Of the {each.lines:,} answers of {each.system} on {each.held_out}, "
                f"{means['chatter']:,} had chatter, {means['refusal']:,} a refusal, and "
                f"{means['wrong_language']:,} the wrong language."
            )


def legend(every: Sequence[Marks]) -> Iterator[str]:
    """Yield the notes below a table whose cells end in `Marks.after`."""
    yield from (f"{SEEN} {sentence}" for sentence in _about_seen(every))
    if any(each.unseen for each in every):
        yield "The scores on the unseen lines are in brackets."
    yield from (f"{UNKNOWN} {sentence}" for sentence in _about_unknown(every))
    yield from _about_copying(every)
    yield from _about_answers(every)


def sentences(every: Sequence[Marks]) -> Iterator[str]:
    """Yield the same as `legend`, for a text that has no table."""
    for each in every:
        for sentence in _about_seen([each]):
            rest = f" On the unseen lines, it scores {_with_titles(each.unseen)}."
            yield sentence + rest * bool(each.unseen)
    yield from _about_unknown(every)
    yield from _about_copying(every)
    yield from _about_answers(every)
