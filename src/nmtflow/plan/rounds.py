"""Groups the pairs of a project's languages by when their dev and test were drawn.

The pairs of one *round* hold out their rows together, in one job. A language that is added later
makes a further round, which yields to the earlier ones: it draws only what they do not train on. So
their splits stay as they are.
"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from nmtflow.config.schema import Config
from nmtflow.plan.added_sets import AddedSets, shared_lines
from nmtflow.plan.choices import Choices, RunChoices, Values
from nmtflow.plan.corpora import PairFiles
from nmtflow.plan.steps.data import HOLD_OUT
from nmtflow.runtime.paths import Output

UNSEEN_BY = "test.unseen_by"


class Round(NamedTuple):
    name: str
    settings: Values
    """`pairs` has the digest of each pair's text, and `sets` that of each of the user's sets."""
    digest: str


class Rounds(NamedTuple):
    """Finds the rounds of one variant of the split."""

    pairs: Sequence[PairFiles]
    texts: dict[str, str]
    """The digest of each pair's text, by its name."""
    config: Config
    common: Values
    """The settings that all rounds have. `after` is that of the first."""
    variant: str
    output: Output
    run: RunChoices

    def _round(self, before: Sequence[Round], own: Values) -> Round:
        name = f"{len(before) + 1}{self.variant}"
        settings = self.common | own | ({"after": before[-1].digest} if before else {})
        return Round(name, settings, self.run.digest_if(HOLD_OUT.of(name), settings))

    def _overlap(self, members: Sequence[str], keys: set[str]) -> AddedSets | None:
        """Compare some sets with the training text of some pairs, unless that does not exist."""
        sets = {
            key: (own, pair.languages)
            for pair in self.pairs
            for name, own in pair.files.corpora.held_out().items()
            if (key := pair.key_of(name)) in keys
        }
        files = {k: [f.path for c in own for f in c.files] for k, (own, _) in sets.items()}
        unread = [key for key in sets if not all(map(Path.exists, files[key]))]
        sets, found = {k: v for k, v in sets.items() if k not in unread}, dict[str, int]()
        for pair in (each for each in self.pairs if each.name in members and keys):
            data = self.output.data(self.variant, pair.name)
            train = [Path(data.split, f"train.{code}") for code in pair.languages]
            if not all(map(Path.exists, train)):
                return None
            found |= shared_lines(sets, self.config, train, pair, data)
        return AddedSets([], found, unread)

    def found(self, choices: Choices, ancestors: list[str]) -> tuple[list[Round], AddedSets]:
        """Return the recorded rounds that still hold, and one more for any other pairs."""
        allowed = [name for name, each in self.config.extra_tests.items() if each.allow_overlap]
        sets = {
            pair.key_of(name): identity.digest
            for pair in self.pairs
            for name, identity in pair.files.sets_without(allowed).items()
        }
        rounds, left, added = list[Round](), dict(self.texts), AddedSets([])
        for number in count(1):
            records = choices.records_of(HOLD_OUT.of(f"{number}{self.variant}"))
            own = {k: r.settings[k] for r in records[:1] for k in ("pairs", "sets", UNSEEN_BY)}
            if not (own and own["pairs"].items() <= left.items()):
                break
            kept = self._round(rounds, own)
            if kept.digest != records[0].digest or not own["sets"].items() <= sets.items():
                break
            overlap = self._overlap(list(own["pairs"]), sets.keys() - own["sets"].keys())
            added = overlap or added
            if not overlap or overlap.overlapping:
                break
            rounds.append(kept)
            left = {name: each for name, each in left.items() if name not in own["pairs"]}
        settled = {code for pair in self.pairs if pair.name not in left for code in pair.languages}
        # With no language in common, no sentence would show which rows the others train on.
        is_apart = any(settled.isdisjoint(pair.languages) for pair in self.pairs)
        if left and (self.variant or (is_apart and self.config.drawn)):
            rounds, left = [], dict(self.texts)
        if left:
            rounds.append(self._round(rounds, {"pairs": left, "sets": sets, UNSEEN_BY: ancestors}))
        held = {key.rpartition(".")[0] for key in rounds[0].settings["sets"]}
        return rounds, added._replace(names=[n for n in self.config.extra_tests if n not in held])
