"""Which directions a run learns, which it is only scored in, and how often each is drawn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from nmtflow.config.schema import Config
from nmtflow.config.section import sides_of
from nmtflow.data.corpora import Corpora
from nmtflow.data.names import Languages
from nmtflow.model.parent import Parent
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers import PUBLISHED

# The usual temperature of 5 would show a direction that is only a few times smaller too often.
_MILD_IMBALANCE, _MILD_TEMPERATURE, _TEMPERATURE = 10, 2.0, 5.0


class Direction(NamedTuple):
    languages: Languages
    pair: Languages
    """The same two in the order of their data."""
    sets: list[str]
    """The held-out sets that it has."""
    zero_shot: bool = False
    left_out: Sequence[int] = ()
    """The places in `corpora` of the synthetic corpora that were made for its reverse."""
    pairs: int = 0
    """About how many pairs it has to train on."""
    share: float = 1


def pair_of(direction: Sequence[str], top: Config) -> Languages:
    """Return the order in which the data of a direction is prepared."""
    return Languages(*direction).as_pair if top.languages[2:] else Languages(top.source, top.target)


def temperature(sizes: Sequence[float]) -> float:
    known = list(filter(None, sizes)) or [1]
    return _MILD_TEMPERATURE if max(known) <= _MILD_IMBALANCE * min(known) else _TEMPERATURE


def draws(corpora: Corpora) -> bool:
    """Return whether dev and test can be drawn from the top level's corpora of one pair."""
    return any(corpus.hold_out for corpus in corpora.train)


def _sets(config: Config, corpora: Corpora | None) -> list[str]:
    drawn = config.drawn if corpora and draws(corpora) else {}
    names = ("dev", "test", *config.extra_tests)
    return [name for name in names if name in drawn or (corpora and name in corpora.own)]


def _can_try(direction: Languages, trained: Sequence[Languages], parent: Parent | None) -> bool:
    """Return whether a model can be asked for a direction that it is not trained on."""
    if parent and parent.tokenizer == PUBLISHED:
        return True
    known = [*trained, *(parent.trained_on if parent else ())]
    sources = {*(each.source for each in known), *(each.target for each in trained)}
    return direction.source in sources and direction.target in {each.target for each in known}


def directions_of(
    config: Config,
    top: Config,
    own: Mapping[Languages, Corpora],
    scored_on: Mapping[Languages, Corpora],
    parent: Parent | None,
) -> list[Direction]:
    """Return those of a run's directions that have a corpus, and then those with only a test."""
    trained, untrained = list[Direction](), list[Direction]()
    for languages in (Languages(*each) for each in config.all_directions):
        pair = pair_of(languages, top)
        if not (config.directions or top.directions):
            return [Direction(languages, pair, ["dev", "test", *config.extra_tests])]
        left_out = [
            place
            for place, entry in enumerate(config.corpora)
            if entry.monolingual and sides_of(entry.direction or ">") == languages.reverse
        ]
        found = Direction(languages, pair, _sets(config, scored_on.get(pair)), False, left_out)
        corpora = own[pair].train if pair in own else []
        if not config.train.steps:
            own_directions = parent.trained_on if parent and parent.tokenizer != PUBLISHED else ()
            is_asked = config.names_directions or not (config.directions and own_directions)
            trained += [found] * bool(found.sets and (is_asked or languages in own_directions))
        elif any(corpus.entry not in left_out for corpus in corpora):
            trained.append(found)
        elif {*found.sets} - {"dev"}:
            untrained.append(found._replace(zero_shot=True))
    known = [each.languages for each in trained]
    return trained + [each for each in untrained if _can_try(each.languages, known, parent)]


def refuse_unusable(name: str, config: Config, found: Sequence[Direction]) -> None:
    """Raise an error unless a run has something to train on, to validate on and to score on."""
    trained = [each for each in found if not each.zero_shot]
    asked = some_of(list(map(">".join, config.all_directions)))
    if config.train.steps and not trained:
        raise UserError(f"{name} has no corpus for {asked}.\nAdd one to `corpora`.")
    for key, among in (("dev", trained), ("test", found)):
        if not any(key in each.sets for each in among):
            raise UserError(
                f"`{key}` has no text for {name}, which translates {asked}.\nName a set in those "
                "languages, or give a number of pairs to draw from the top level's corpora."
            )


def refuse_empty(top: Config) -> NoReturn:
    raise UserError(
        f"the top level has no text to hold out for {some_of(top.languages)}.\n"
        "Name a corpus that no model makes, or `dev` and `test` of your own."
    )


def refuse_unused(top: Config, used: Sequence[Languages]) -> None:
    """Raise an error if the config names a language or a direction for which nothing is found."""
    pairs, codes = set(map(frozenset, used)), {code for each in used for code in each}
    lacking = [code for code in top.languages if code not in codes]
    if top.names_directions:
        lacking = [">".join(each) for each in top.all_directions if frozenset(each) not in pairs]
    if lacking:
        raise UserError(
            f"no corpus and no test set has {some_of(lacking)}.\nCheck the codes against the names "
            "of the files, add a corpus, or take that out of the config."
        )
