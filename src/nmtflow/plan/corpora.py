"""What is known of a run's corpora before any job has read them: their files, size and weights.

No step before `train` tells the sides apart. So the data of two languages is prepared in the top
level's direction, and with more languages, each pair's in alphabetical order.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, TypeVar

from nmtflow.config import mixing
from nmtflow.config.corpus import CorpusEntry, TrainingEntry
from nmtflow.config.mixing import Part, Weight
from nmtflow.config.schema import Config
from nmtflow.config.section import sides_of
from nmtflow.data.corpora import Corpora, Corpus, content_of, existing
from nmtflow.data.fetch.download import shown_url
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile, together
from nmtflow.plan.directions import pair_of
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.console import some_of
from nmtflow.runtime.files import digest, stamp

SHARD_BYTES = 1_000_000_000
"""How much text one job of a sharded step gets. No result depends on it."""
_PROFILE_FORMAT = 1
_NEW_CHARACTERS = 0.2

_Entry = TypeVar("_Entry", bound=CorpusEntry)


@dataclass(frozen=True)
class Identity:
    """What stands for some corpora in a digest: how they are read, and their content.

    Dates would miss a file replaced by an older one, and take a touch for a change.
    """

    corpora: list[dict[str, Any]] = field(repr=False)
    digest: str

    @classmethod
    def of(cls, corpora: Sequence[Corpus]) -> Self:
        described = [
            {k: v for k, v in each.model_dump(exclude={"files"}).items() if v not in (None, [])}
            | {"files": list(map(content_of, each.files))}
            for each in corpora
        ]
        # A synthetic corpus is named for its model, and is the same if that is renamed.
        both = zip(corpora, described, strict=True)
        return cls(described, digest([own["files"] if c.is_synthetic else own for c, own in both]))

    def __str__(self) -> str:
        return self.digest


@dataclass(frozen=True)
class Mixture:
    """Each list has one item for each of `corpora`, or none if all their pairs count alike."""

    weights: list[Weight]
    names: list[str]
    expected: list[Part]
    used: float
    """The share of the training pairs that `max_pairs` leaves."""


def profile_of(corpora: Sequence[Corpus], languages: Languages) -> Profile:
    """Estimate the size of some corpora, once for each state of their files.

    A missing download counts as empty, and a file that cannot be read as usual text.
    """
    corpora = existing(corpora)
    stamps = [[c.columns, c.encoding, *(stamp(file.path) for file in c.files)] for c in corpora]
    stamps += [[n] for n, corpus in enumerate(corpora) if corpus.side is not None]
    stamps += [[n, "align"] for n, corpus in enumerate(corpora) if corpus.align]
    stamps += [
        [n, c.name, c.repair] for n, c in enumerate(corpora) if c.repair or c.files[0].member
    ]

    def estimate() -> dict[str, float]:
        from nmtflow.data.read.profiler import estimate_profile  # The readers are slow to import.

        # As floats, since the history knows a job by a digest of these.
        return {name: float(n) for name, n in asdict(estimate_profile(corpora, languages)).items()}

    return Profile(**Cache("profiles", _PROFILE_FORMAT, languages, stamps).answer(estimate))


@dataclass(frozen=True)
class Files:
    """The files of one list of corpora, which are looked at once for all the runs that have it."""

    corpora: Corpora
    train: Identity
    drawn_from: Identity
    """Those of the training corpora that dev and test may be drawn from."""
    profile: Profile
    shards: int
    sets: dict[str, Identity]
    """The user's own held-out sets."""
    set_profiles: dict[str, Profile]

    @classmethod
    def of(cls, corpora: Corpora, languages: Languages) -> Self:
        drawn_from = Identity.of([each for each in corpora.train if each.hold_out])
        train = Identity.of(corpora.train), drawn_from, profile_of(corpora.train, languages)
        shards = max(1, math.ceil(corpora.text_bytes() / SHARD_BYTES))
        return cls(corpora, *train, shards, {}, {}).with_sets(corpora, languages)

    def with_sets(self, corpora: Corpora, languages: Languages) -> Self:
        """Return the same training text with the held-out sets of `corpora`."""
        own = corpora.held_out().items()
        sets = {name: Identity.of(each) for name, each in own}
        profiles = {name: profile_of(each, languages) for name, each in own}
        return replace(self, corpora=corpora, sets=sets, set_profiles=profiles)

    def sets_without(self, names: Collection[str]) -> dict[str, Identity]:
        return {name: each for name, each in self.sets.items() if name not in names}


@dataclass(frozen=True)
class PairFiles:
    """The files that a run has for one pair of languages."""

    languages: Languages
    name: str
    """That of its folders. In a project of two languages it is empty."""
    files: Files
    draws: bool = True
    """Whether the top level has a corpus of it from which dev and test can be drawn."""

    def key_of(self, held_out: str) -> str:
        return f"{held_out}.{self.name}"

    def counts(self, config: Config) -> dict[str, int]:
        return config.drawn if self.draws else {}

    def held_out(self, config: Config) -> dict[str, Profile]:
        """Return the size of each of its sets, even if that is drawn."""
        size = self.files.profile.pair_bytes / 1e6
        drawn = {
            name: Profile(text=n * size, pairs=n / 1e6) for name, n in self.counts(config).items()
        }
        return self.files.set_profiles | drawn


def profile_of_all(pairs: Sequence[PairFiles]) -> Profile:
    """Return the size of several pairs' training text. They share most of their characters."""
    whole = together(parts := [each.files.profile for each in pairs])
    most = max(part.characters for part in parts)
    shared = replace(whole, characters=most + _NEW_CHARACTERS * (whole.characters - most))
    return shared if parts[1:] else parts[0]


def _reversed(entry: _Entry) -> _Entry:
    changes: dict[str, object] = {"columns": entry.columns and entry.columns[::-1]}
    if entry.source:
        changes |= {"source": entry.target, "target": entry.source, "sha256": entry.sha256[::-1]}
    if isinstance(entry, TrainingEntry):
        changes["back_translate"] = entry.forward_translate
        changes["forward_translate"] = entry.back_translate
    return entry.model_copy(update=changes)


def _is_reversed(config: Config, top: Config) -> bool:
    return config.source != top.source and not top.languages[2:]


def entries_as_data(config: Config, top: Config) -> list[TrainingEntry]:
    """Return each item of `corpora` in the direction of its data.

    Without a `direction`, an item of the top level is in that one's, and any other in its run's.
    """
    tops = [each.as_data() for each in top.corpora] if _is_reversed(config, top) else None

    def is_turned(entry: TrainingEntry) -> bool:
        if entry.direction:  # A corpus that is read is turned as it is found.
            own = sides_of(entry.direction)
            return bool(entry.monolingual) and own != pair_of(own, top)
        return tops is not None and entry.as_data() not in tops

    return [_reversed(each) if is_turned(each) else each for each in config.corpora]


def as_data(config: Config, top: Config, with_synthetic: bool) -> Config:
    """Return the config in the top level's direction, without the keys that only weigh corpora."""
    entries = (e for e in entries_as_data(config, top) if with_synthetic or not e.monolingual)
    changes: dict[str, object] = {"source": top.source, "target": top.target}
    changes["corpora"] = [each.as_data() for each in entries]
    dev = config.train.dev
    if _is_reversed(config, top) and dev and dev != top.train.dev and not dev.direction:
        changes["train"] = config.train.model_copy(update={"dev": _reversed(dev)})
    return config.model_copy(update=changes)


def weights(config: Config, top: Config) -> list[Weight]:
    """Return the weight of each item of `corpora`, or nothing if none has one or is synthetic."""
    found, entries = [], entries_as_data(config, top)
    for entry in entries:
        own = sides_of(entry.direction) if entry.direction else (config.source, config.target)
        synthetic_source = (
            entry.back_translate if own == pair_of(own, top) else entry.forward_translate
        )
        tagged = bool(synthetic_source) if entry.tag is None else entry.tag
        found.append(Weight(entry.repeat, entry.share, entry.max_pairs, tagged))
    return found if any(map(any, found)) or any(each.monolingual for each in entries) else []


def expected_mixture(
    asked: Sequence[Weight], pair: PairFiles, data: Config, left_out: Collection[int] = ()
) -> Mixture:
    """Estimate what each item of `corpora` gives to an epoch, once dev and test are drawn."""
    corpora, languages = pair.files.corpora, pair.languages
    found = [[] if place in left_out else corpora.of_entry(place) for place in range(len(asked))]
    sizes = [1e6 * profile_of(each, languages).pairs if each else 0 for each in found]
    drawn_from = [size * all(c.hold_out for c in e) for size, e in zip(sizes, found, strict=True)]
    taken = min(1, sum(pair.counts(data).values()) / (sum(drawn_from) or 1))
    left = [round(size - taken * part) for size, part in zip(sizes, drawn_from, strict=True)]
    names = [
        some_of([corpus.name for corpus in own] or [shown_url(str(entry.path))])
        for own, entry in zip(found, data.corpora, strict=False)
    ]
    parts = mixing.parts(asked, left)
    used = sum(part.pairs for part in parts) / sum(left) if sum(left) else 1
    return Mixture(list(asked), names, parts, used)
