"""The top level of config.yaml."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    Tag,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from nmtflow.config.cluster import Cluster
from nmtflow.config.corpus import (
    Clean,
    ExtraTest,
    HeldOutEntry,
    TrainingEntry,
    with_possible_shares,
)
from nmtflow.config.experiments import MOST_RUNS, directions_between, inherited, merged, runs
from nmtflow.config.scoring import DEFAULT_METRICS, BleuTokenizer, Metrics, Systems
from nmtflow.config.search import OPTIONS, Search, Terms, are_expressions
from nmtflow.config.section import (
    CHANGES_NO_RESULT,
    NUMBER,
    Count,
    Direction,
    Language,
    OneOrMore,
    OrAuto,
    Positive,
    Section,
    Text,
    as_list,
    is_whole_number,
    sides_of,
)
from nmtflow.config.train import ResolvedTrain, Train

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_MOST_SETS_SHOWN = 12


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name may hold only letters, digits, `_`, `.` and `-`")
    return name


def _test_name(name: str) -> str:
    if _name(name) in ("train", "dev", "test"):
        raise ValueError(f"the name `{name}` is taken; choose another")
    return name


def _held_out_kind(value: Any) -> str:
    is_count = isinstance(value, int | float) or (isinstance(value, str) and is_whole_number(value))
    return "<count>" if is_count else "<corpus>"


LanguageList = Annotated[list[Language], BeforeValidator(as_list), Field(min_length=1)]
Directions = Annotated[list[Direction], BeforeValidator(as_list)]
# The field holds the first language of a list. `directions` then has the others.
FirstLanguage = Annotated[
    Language, BeforeValidator(lambda value: value, json_schema_input_type=LanguageList)
]
TokenizerName = Literal["moses-bpe", "sentencepiece", "auto"]
HeldOut = Annotated[
    Annotated[Positive, Tag("<count>")] | Annotated[HeldOutEntry, Tag("<corpus>")],
    Discriminator(_held_out_kind),
]


class Filter(Section):
    min_tokens: Positive = 1
    """Drop a train or dev pair if a side has fewer tokens than this."""
    max_tokens: Positive = 100
    """Drop it if a side has more tokens than this."""
    max_ratio: float = Field(default=9.0, ge=1, allow_inf_nan=False)
    """Drop it if one side has more than this many times the tokens of the other."""
    max_loss: Annotated[float, NUMBER, Field(ge=0, le=1), CHANGES_NO_RESULT] = 0.5
    """Stop the run if these limits drop more than this share of one corpus."""

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError("`min_tokens` is above `max_tokens`, which would drop every pair")
        return self


class SentencePieceKeys(Section):
    # 256 pieces stand for bytes, so a smaller vocabulary would hold hardly any letters.
    vocab_size: OrAuto[Annotated[Positive, Field(ge=300, le=1_000_000)]] = "auto"
    """Pieces for both languages together, from 300. `auto` chooses by the corpus."""
    type: Literal["unigram", "bpe"] = "unigram"
    """SentencePiece's algorithm: `unigram` or `bpe`."""


class Bpe(Section):
    merges: OrAuto[Positive] = "auto"
    """Merges, learnt jointly over both languages. `auto` chooses by the corpus."""
    split_unknown: bool = True
    """Whether a subword that the training text never has is split into ones that it has."""


def _search_key(name: str) -> Any:
    kind, option = OPTIONS[name]
    limits = Field(ge=option.least, le=option.most, strict=kind is float)
    key = Field(default=getattr(Search(), name), description=option.help)
    return kind if kind is bool else Annotated[kind, limits, NUMBER], key


_PLAIN_KEYS = [name for name, (kind, _) in OPTIONS.items() if kind in (bool, int, float)]
_SearchKeys: Any = create_model(
    "SearchKeys", __base__=Section, **{name: _search_key(name) for name in _PLAIN_KEYS}
)


class Translate(_SearchKeys):  # type: ignore[misc]
    protect: OneOrMore = Field(default=[], description=OPTIONS["protect"][1].help)
    glossary: Text | None = Field(default=None, description=OPTIONS["glossary"][1].help)

    @field_validator("protect")
    @classmethod
    def _are_expressions(cls, values: list[str]) -> list[str]:
        if wrong := [each for each in values if not are_expressions([each])]:
            raise ValueError(f"{wrong[0]!r} is not a regular expression")
        return values

    def search(self, terms: Terms) -> Search:
        return Search(**self.model_dump() | {"glossary": terms}).as_tuples()


def _part_of(section: type[Section]) -> BeforeValidator:
    """Accept any part of a section. It is checked once it has been merged with the top level."""
    return BeforeValidator(lambda value: value, json_schema_input_type=section)


class _Languages(Section):
    """The keys that name languages, as they may be written."""

    source: LanguageList | None = None
    target: LanguageList | None = None
    directions: Directions | None = None

    def listed(self) -> list[tuple[str, str]]:
        """Return the directions that they ask for, or none if a key is missing."""
        if not self.directions:
            return directions_between(self.source or [], self.target or [])
        found = list(map(sides_of, dict.fromkeys(self.directions)))
        for side, (key, codes) in enumerate({"source": self.source, "target": self.target}.items()):
            if other := next((e for e in found if codes and e[side] not in codes), None):
                raise ValueError(
                    f"`directions` has {'>'.join(other)}, so `{key}` needs {other[side]}"
                )
        return found


def _languages_in(written: dict[str, Any]) -> _Languages:
    return _Languages.model_validate({key: written.get(key) for key in _Languages.model_fields})


def language_keys(directions: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Return the fields of a config that has these directions."""
    several = list(map(">".join, directions)) if directions[1:] else []
    return {"source": directions[0][0], "target": directions[0][1], "directions": several}


class Changes(_Languages):
    """What one experiment changes."""

    corpora: Annotated[list[TrainingEntry], BeforeValidator(as_list)] | None = None
    clean: Annotated[dict[str, Any], _part_of(Clean)] = {}
    filter: Annotated[dict[str, Any], _part_of(Filter)] = {}
    tokenizer: TokenizerName | None = None
    bpe: Annotated[dict[str, Any], _part_of(Bpe)] = {}
    sentencepiece: Annotated[dict[str, Any], _part_of(SentencePieceKeys)] = {}
    train: Annotated[dict[str, Any], _part_of(Train)] = {}
    translate: Annotated[dict[str, Any], _part_of(Translate)] = {}
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """`KEY: [values]`, such as `bpe.merges: [8000, 16000]`: one run for each combination."""

    @model_validator(mode="before")
    @classmethod
    def _same_pairs_for_all(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key in Config.model_fields and key not in cls.model_fields:
                hint = "; the training's own is `train.seed`" if key == "seed" else ""
                raise ValueError(f"`{key}` holds for all experiments: set it at the top{hint}")
        return {} if value is None else value

    @field_validator("sweep")
    @classmethod
    def _sweeps_settings(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        sweepable = [k for k in cls.model_fields if k not in (*_Languages.model_fields, "sweep")]
        for key in sweep:
            if key.partition(".")[0] not in sweepable:
                raise ValueError(
                    f"cannot sweep `{key}`. Name a key such as `bpe.merges` or `train.seed`, "
                    f"under one of: {', '.join(sweepable)}"
                )
        return sweep


class ExperimentRun(NamedTuple):
    config: "Config"
    sweep: str | None


class Config(Section):
    source: FirstLanguage
    """The language to translate from, as the corpus files name it: `et`, `est`, `pt-BR`."""
    target: FirstLanguage
    """The language to translate into. With lists, one model learns
    [every direction that has a corpus](languages.md)."""
    directions: Directions = []
    """In place of `source` and `target`: only these directions, as in `[et>en, fi>en]`."""
    corpora: Annotated[
        list[TrainingEntry],
        BeforeValidator(as_list),
        Field(min_length=1),
        AfterValidator(with_possible_shares),
    ]
    """The training text: folders, globs, files, prefixes or URLs."""
    subfolders: bool = True
    """Whether the subfolders of a folder of text are read too."""
    dev: HeldOut = 2000
    """Pairs to hold out for validation, or a corpus of your own."""
    test: HeldOut = 2000
    """Pairs to hold out for scoring, or a corpus of your own."""
    extra_tests: dict[Annotated[str, AfterValidator(_test_name)], ExtraTest] = {}
    """`NAME: corpus`, for each further set to score on."""
    seed: Count = 1
    """Seeds the split and the shuffle."""
    output: Annotated[Text, CHANGES_NO_RESULT] = "results"
    """The folder for all results."""
    check: Annotated[bool, CHANGES_NO_RESULT] = True
    """Whether a submission runs the checks first."""
    clean: Clean = Clean()
    """Which training pairs are dropped."""
    filter: Filter = Filter()
    """Limits on the lengths of train and dev pairs."""
    tokenizer: TokenizerName = "auto"
    """`moses-bpe` or `sentencepiece`, or `auto` to choose by the languages."""
    bpe: Bpe = Bpe()
    """The subwords of the tokenizer `moses-bpe`."""
    sentencepiece: SentencePieceKeys = SentencePieceKeys()
    """The subwords of the tokenizer `sentencepiece`."""
    train: Train = Train()
    """The model and its training."""
    translate: Translate = Translate()
    """How dev and test are translated."""
    metrics: Metrics = DEFAULT_METRICS
    """[What to score by](scores.md): `bleu`, `chrf`, `chrf++`, `ter`, `comet`. The first ranks."""
    bleu_tokenizer: BleuTokenizer = "auto"
    """sacreBLEU's tokenizer for BLEU, such as `intl` or `char`. `auto` follows the target."""
    comet_model: Text = "hf:Unbabel/wmt22-comet-da"
    """The model of the metric `comet`: `hf:ORG/NAME`, or a folder."""
    systems: Systems = {}
    """`NAME: {SET: file}`, for [translations made elsewhere](scores.md#other-systems)."""
    experiments: dict[Annotated[str, AfterValidator(_name)], Changes] = {}
    """`NAME: changes`, for each model to compare. By default there is one, `baseline`."""
    cluster: Annotated[Cluster, CHANGES_NO_RESULT] = Cluster()
    """Where and how jobs run. Changing these keys never runs a finished step again."""

    _runs: dict[str, ExperimentRun] = PrivateAttr(default={})
    _written: dict[str, Any] = PrivateAttr(default={})

    def runs(self) -> dict[str, ExperimentRun]:
        """Return each run by the name of its model, with a whole config of its own."""
        return self._runs or {"baseline": ExperimentRun(self, None)}

    @property
    def drawn(self) -> dict[str, int]:
        """The size of each set that is drawn from the corpora, and is not the user's own."""
        sets = {"dev": self.dev, "test": self.test}
        return {name: size for name, size in sets.items() if isinstance(size, int)}

    @property
    def all_directions(self) -> list[tuple[str, str]]:
        """`source` and `target` are only those of the first."""
        return list(map(sides_of, self.directions)) or [(self.source, self.target)]

    @property
    def languages(self) -> list[str]:
        return list(dict.fromkeys(code for each in self.all_directions for code in each))

    @property
    def names_directions(self) -> bool:
        """Whether the user has asked for each direction by itself, and so expects to get it."""
        return bool(self._written.get("directions"))

    def _languages_with(self, own: _Languages) -> dict[str, Any]:
        """Return the keys that name the languages of a run. It takes only the top level's pairs."""
        if not (own.source or own.target or own.directions):
            return {key: self._written.get(key) for key in _Languages.model_fields}
        if own.directions:
            return dict(own)
        sources, targets = (list(dict.fromkeys(s)) for s in zip(*self.all_directions, strict=True))
        return {
            "source": own.source or sources,
            "target": own.target or targets,
            "directions": None,
        }

    def with_changes(self, changes: dict[str, Any]) -> "Config":
        """Return the whole config of a run that makes these changes to this top level."""
        # With the corpora as they are already validated, since there may be thousands.
        shared = self._written | {"experiments": {}, "systems": {}, "corpora": self.corpora}
        written = merged(inherited(shared, changes), changes)
        run = Config.model_validate(written | self._languages_with(_languages_in(changes)))
        pairs = set(map(frozenset, self.all_directions))
        ours = [each for each in run.all_directions if frozenset(each) in pairs]
        is_narrowed = ours and not run.names_directions and {*run.languages} <= {*self.languages}
        return run.model_copy(update=language_keys(ours)) if is_narrowed else run

    @model_validator(mode="before")
    @classmethod
    def _with_first_direction(cls, written: Any) -> Any:
        keys = (
            (written.get(key) for key in ("source", "target")) if isinstance(written, dict) else ()
        )
        if not (any(isinstance(each, list) for each in keys) or "directions" in written):
            return written
        own = _languages_in(written)
        firsts = {k: v[0] for k, v in (("source", own.source), ("target", own.target)) if v}
        return written | (language_keys(found) if (found := own.listed()) else firsts)

    @field_validator("output")
    @classmethod
    def _usable_in_rules(cls, value: str) -> str:
        if value.startswith("-") or re.search(r"[{}\\\n\0]|<\w+>", value):
            raise ValueError(
                "cannot start with `-`, or hold braces, `<word>`, `\\` or a line break"
            )
        return value

    @field_validator("experiments")
    @classmethod
    def _not_too_many(cls, experiments: dict[str, Changes]) -> dict[str, Changes]:
        count = sum(math.prod(map(len, each.sweep.values())) for each in experiments.values())
        if count > MOST_RUNS:
            raise ValueError(
                f"these make {count:,} runs, and the limit is {MOST_RUNS:,}. "
                "Sweep fewer values, or divide them among several projects"
            )
        return experiments

    @model_validator(mode="after")
    def _two_languages(self) -> Self:
        if self.source.lower() == self.target.lower():
            raise ValueError("`source` and `target` must differ: they name the files of each side")
        spellings = {code.lower(): code for code in self.languages}
        for code in (code for code in self.languages if spellings[code.lower()] != code):
            raise ValueError(f"`{code}` and `{spellings[code.lower()]}` are one language; keep one")
        return self

    @model_validator(mode="after")
    def _systems_have_known_sets(self) -> Self:
        known = ["dev", "test", *self.extra_tests]
        if self.systems and self.directions:  # A system says which direction it has translated.
            known = [f"{name}.{a}-{b}" for name in known for a, b in self.all_directions]
        for name, sets in self.systems.items():
            if unknown := [each for each in sets if each not in known]:
                raise ValueError(
                    f"`systems.{name}` names the set `{unknown[0]}`, and the sets are: "
                    + ", ".join(known[:_MOST_SETS_SHOWN])
                    + ", ..." * (len(known) > _MOST_SETS_SHOWN)
                )
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _with_runs(cls, written: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        # From what was written, since each run must know which of its keys the user has set.
        config = validate(written)
        if isinstance(written, dict):
            config._written = written
            config._runs = _runs(config, written["experiments"]) if config.experiments else {}
        if taken := config.systems.keys() & {*config.runs(), *config.experiments}:
            raise ValueError(f"`{min(taken)}` names both a system and an experiment; rename one")
        return config


class ResolvedConfig(Config):
    """The config of one run with every choice written out, so that it holds no `auto`."""

    train: ResolvedTrain


def _runs(top: Config, experiments: dict[str, Any]) -> dict[str, ExperimentRun]:
    found: dict[str, ExperimentRun] = {}
    faults: dict[object, InitErrorDetails] = {}

    def refuse(entry: str, problem: str) -> None:
        where, context = ("experiments", entry), {"error": ValueError(problem)}
        faults[where] = InitErrorDetails(type="value_error", loc=where, input=None, ctx=context)

    names, pairs = set(), set(map(frozenset, top.all_directions))
    for key, changed in experiments.items():
        entry = str(key)
        for name, changes in runs(entry, changed):
            try:
                config = top.with_changes(changes)
            except ValidationError as error:
                for fault in error.errors():
                    where = ("experiments", entry, *fault["loc"])
                    # pydantic can make an error again by its name only if it has a page for it.
                    own = PydanticCustomError(fault["type"], fault["msg"])
                    kind = fault["type"] if "url" in fault else own
                    faults[where] = cast(InitErrorDetails, fault | {"loc": where, "type": kind})
                continue
            if other := next((e for e in config.all_directions if frozenset(e) not in pairs), None):
                refuse(
                    entry,
                    f"has {'>'.join(other)}, and the top level has neither that nor its reverse"
                    if top.directions
                    else f"may only swap `{top.source}` and `{top.target}`, or take both "
                    "directions. For a further language, list it at the top",
                )
            if name.lower() in names:
                refuse(entry, f"two runs would be named `{name}`; remove or rename one")
            names.add(name.lower())
            found[name] = ExperimentRun(config, entry if top.experiments[entry].sweep else None)
    if faults:
        raise ValidationError.from_exception_data("Config", list(faults.values()))
    return found
