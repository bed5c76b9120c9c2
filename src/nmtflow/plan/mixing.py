"""What is known of an experiment's mixture of corpora before any job has run."""

from collections.abc import Sequence

from nmtflow.config import mixing
from nmtflow.config.mixing import Part, Weight
from nmtflow.config.schema import Config
from nmtflow.data.corpora import Corpora
from nmtflow.data.names import Languages
from nmtflow.plan.direction import entries_for_data
from nmtflow.plan.state import profile_of
from nmtflow.runtime.console import some_of


def weights(config: Config, top: Config) -> list[Weight]:
    """Return the weight of each item of `corpora`, or nothing if none has one or is synthetic."""
    found, entries = [], entries_for_data(config, top)
    for entry in entries:
        made_source = (
            entry.back_translate if config.source == top.source else entry.forward_translate
        )
        tagged = bool(made_source) if entry.tag is None else entry.tag
        found.append(Weight(entry.repeat, entry.share, entry.max_pairs, tagged))
    return found if any(map(any, found)) or any(each.monolingual for each in entries) else []


def names(corpora: Corpora, config: Config) -> list[str]:
    """Return a name for each item of `corpora`."""
    found = []
    for place, entry in enumerate(config.corpora):
        own = [corpus.name for corpus in corpora.of_entry(place)] or [str(entry.path)]
        found.append(some_of(own))
    return found


def _sizes(corpora: Corpora, config: Config) -> list[int]:
    """Estimate the pairs of each item that are left once dev and test are drawn."""
    languages = Languages(config.source, config.target)
    found = [corpora.of_entry(place) for place in range(len(config.corpora))]
    sizes = [1e6 * profile_of(each, languages).pairs for each in found]
    drawn_from = [size * all(c.hold_out for c in e) for size, e in zip(sizes, found, strict=True)]
    taken = min(1, sum(config.drawn.values()) / (sum(drawn_from) or 1))
    return [round(size - taken * part) for size, part in zip(sizes, drawn_from, strict=True)]


def expected(asked: Sequence[Weight], corpora: Corpora, config: Config) -> list[Part]:
    return mixing.parts(asked, _sizes(corpora, config))


def used_share(asked: Sequence[Weight], corpora: Corpora, config: Config) -> float:
    """Return the share of the training pairs that `max_pairs` leaves."""
    if not any(each.max_pairs for each in asked) or not sum(sizes := _sizes(corpora, config)):
        return 1
    return sum(part.pairs for part in mixing.parts(asked, sizes)) / sum(sizes)
