"""The keys that name corpora and say how they are cleaned."""

import codecs
import re
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from nmtflow.config.section import NUMBER, Direction, Positive, Section, Text, as_list

_TWO_COLUMNS = "needs two columns, source then target: numbers from 1, or header names"


MTDATA, SACREBLEU = "mtdata:", "sacrebleu:"
Repair = Literal[
    "fix-encoding",
    "unquote",
    "join-subwords",
    "unescape",
    "detokenize",
    "swap-sides",
    "remove-colors",
    "remove-accelerators",
    "none",
]


def is_public_name(written: str) -> bool:
    """Return whether this names a corpus in a catalogue, as `sacrebleu:wmt18` does."""
    return written.startswith((MTDATA, SACREBLEU))


def is_url(written: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]*://", written))


def _location(written: str) -> str:
    if "\0" in written:
        raise ValueError("cannot hold a NUL")
    if is_url(written):
        parts = urlsplit(written)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a URL must start with http:// or https://, and name a host")
    return written


def _columns(value: Any) -> Any:
    def valid(column: Any) -> bool:
        return column >= 1 if type(column) is int else isinstance(column, str) and column != ""

    both = value if isinstance(value, list | tuple) else [value] * 2
    # YAML reads Norwegian's code as false.
    both = ["no" if column is False else column for column in both]
    if len(both) == 2 and all(map(valid, both)):
        return both
    raise ValueError(_TWO_COLUMNS)


def _encoding(name: str) -> str:
    try:
        b"\n\0\0\0".decode(name, "replace")  # Refuses codecs that are not for text, such as hex.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(
            f"`{name}` is not a known encoding; some are cp1252, cp1257, latin-1 and gb18030"
        ) from None


def _checksum(value: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", value):
        raise ValueError("needs the 64 hexadecimal digits that `sha256sum` prints")
    return value.lower()


def _none_alone(repairs: list[Repair]) -> list[Repair]:
    if "none" in repairs and len(repairs) > 1:
        raise ValueError("takes `none` or a list of repairs, but not both")
    return repairs


Location = Annotated[Text, AfterValidator(_location)]
Checksums = Annotated[list[Annotated[str, AfterValidator(_checksum)]], BeforeValidator(as_list)]


class CorpusEntry(Section):
    """The files of a corpus, and how to read them."""

    _WAYS_OF_NAMING: ClassVar[str] = "either `path`, or both `source` and `target`"

    path: Location | None = None
    """A folder, glob, file, prefix, URL or [public name](data.md#corpora-by-name)."""
    source: Location | None = None
    """In place of `path`: the file or URL of the source side."""
    target: Location | None = None
    """With `source`: the file or URL of the target side."""
    columns: Annotated[tuple[int | str, int | str], BeforeValidator(_columns)] | None = None
    """The source's and the target's column in a table: numbers from 1, or header names.
    For two files, that of each. For a model to translate, one is enough."""
    direction: Direction | None = None
    """Its source and target, as in `et>en`, if the project has [more languages](languages.md)
    and its files do not say."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """The encoding of a file that is not UTF-8, such as `cp1257`."""
    repair: Annotated[list[Repair], BeforeValidator(as_list), AfterValidator(_none_alone)] = []
    """[What to undo](data.md#warnings-and-repairs) in its text, such as `detokenize`.
    What is surely damaged is mended anyway, unless this is `none`."""
    trust: bool | None = None
    """Whether to use all of it even if it looks misaligned or in another language."""
    sha256: Checksums = []
    """Pins a download: one checksum for each file that is fetched."""
    hold_out: bool = True
    """Whether dev and test pairs may be drawn from this corpus."""

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_a_path(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("needs one name, or {source: FILE, target: FILE}, not a list")
        for scheme in (MTDATA, SACREBLEU) if isinstance(value, dict) else ():
            if scheme[:-1] in value:
                raise ValueError(f"write `{scheme}{value[scheme[:-1]]}`, with no space")
        return value if isinstance(value, dict | cls) else {"path": value}

    @model_validator(mode="after")
    def _one_way_of_naming(self) -> Self:
        expected = 1 + len(self.targets) if self.source else 1
        if len(self._locations()) != expected or bool(self.source) != bool(self.target):
            raise ValueError(f"needs {self._WAYS_OF_NAMING}")
        is_one_table = not (self.monolingual or self.source)
        if self.columns and self.columns[0] == self.columns[1] and is_one_table:
            raise ValueError(f"`columns` {_TWO_COLUMNS}")
        if self.public_name:
            if self.source or self.columns:
                raise ValueError("a public name stands for a whole corpus, with its columns")
        elif self.sha256 and len(self.sha256) != sum(map(is_url, self._locations())):
            raise ValueError("`sha256` pins downloads, and needs one checksum for each URL")
        return self

    def _locations(self) -> list[str]:
        return [location for location in (self.path, self.source, *self.targets) if location]

    @property
    def monolingual(self) -> str | None:
        """The text from which a model makes this corpus, if one does."""
        return None

    @property
    def targets(self) -> list[str]:
        return list(as_list(self.target or []))

    @property
    def public_name(self) -> str | None:
        return next(filter(is_public_name, self._locations()), None)

    def checksums(self) -> list[tuple[str, str | None]]:
        """Return each path or URL, with its checksum if it has one."""
        left = iter(self.sha256)
        return [(each, next(left, None) if is_url(each) else None) for each in self._locations()]


def _one_or_several(value: Any) -> str:
    return "<several>" if isinstance(value, list | tuple) else "<one>"


References = Annotated[
    Annotated[Location, Tag("<one>")]
    | Annotated[list[Location], Field(min_length=1), Tag("<several>")],
    Discriminator(_one_or_several),
]


class HeldOutEntry(CorpusEntry):
    """A set to score on. It may have several references."""

    target: References | None = None  # type: ignore[assignment]
    """With `source`: the file or URL of the reference, or a list of several."""


class ExtraTest(HeldOutEntry):
    allow_overlap: bool = False
    """Whether to leave its sentences in the training data, so that adding it trains nothing."""


_MIXING = ("repeat", "share", "max_pairs", "tag")
_TRANSLATING = ("model", "beam", "sample", "drop_loops", "gpus", "shards")
_SHARES_TOLERANCE = 0.011  # Three times 0.33 is meant as the whole.
Amount = Annotated[float, NUMBER, Field(gt=0, allow_inf_nan=False)]


class TrainingEntry(CorpusEntry):
    """One item of `corpora`. A model may make it, and it has its weight in the training."""

    _WAYS_OF_NAMING: ClassVar[str] = (
        "either `path`, or both `source` and `target`, or `back_translate`, or `forward_translate`"
    )

    repeat: Annotated[Amount, Field(le=10_000)] | None = None
    """How often each of its pairs is in an epoch. It may be a fraction."""
    share: Annotated[Amount, Field(le=1)] | None = None
    """In place of `repeat`: its share of the pairs in an epoch, such as 0.4."""
    max_pairs: Positive | None = None
    """Train on only a seeded sample of so many of its pairs."""
    tag: bool | None = None
    """Whether its sources start with a tag in training. By default, only back-translations do."""
    align: bool = False
    """Whether it is [translated documents](documents.md), whose sentences are yet to be paired."""
    back_translate: Location | None = None
    """In place of `path`: text in the target language, for which a model makes the sources."""
    forward_translate: Location | None = None
    """In place of `path`: text in the source language, for which a model makes the targets."""
    model: Text | None = Field(default=None, alias="with")
    """The model that translates that text: an experiment, a folder or `hf:ORG/NAME`."""
    beam: Positive = 4
    """The width of its beam search."""
    sample: Annotated[Positive, Field(ge=2)] | None = None
    """In place of `beam`: draw each subword from so many of the likeliest ones."""
    drop_loops: bool = True
    """Whether a translation is dropped if it repeats itself or lacks letters, unlike its text."""
    gpus: Annotated[Literal[0, 1], NUMBER] | None = None
    """Whether each job that translates gets a GPU. By default, only very long work does."""
    shards: Annotated[Positive, Field(le=1000)] | None = None
    """How many jobs share the translating. By default, that follows from the work."""

    @property
    def monolingual(self) -> str | None:
        return self.back_translate or self.forward_translate

    def _locations(self) -> list[str]:
        texts = filter(None, (self.back_translate, self.forward_translate))
        return [*super()._locations(), *texts]

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        given = self.model_fields_set
        if self.monolingual and not self.model:
            raise ValueError("needs `with`, to name the model that translates the text")
        for key in () if self.monolingual else sorted(given.intersection(_TRANSLATING)):
            name = type(self).model_fields[key].alias or key
            raise ValueError(f"`{name}` is for `back_translate` and `forward_translate`")
        for one, other in (("repeat", "share"), ("beam", "sample")):
            if {one, other} <= given:
                raise ValueError(f"takes `{one}` or `{other}`, but not both")
        is_remote = self.public_name or any(map(is_url, self._locations()))
        if self.align and (self.monolingual or self.columns or is_remote):
            raise ValueError("`align` takes documents on the disk, with no `columns` or `with`")
        if self.monolingual and "hold_out" in given and self.hold_out:
            raise ValueError("dev and test are never drawn from what a model has made")
        return self

    def as_data(self) -> Self:
        """Return the entry without the keys that have no bearing on the text that it gives."""
        given = self.model_fields_set.intersection([*_MIXING, "gpus", "shards"])
        return self.model_copy(update=dict.fromkeys(given)) if given else self


def with_possible_shares(corpora: list[TrainingEntry]) -> list[TrainingEntry]:
    """Raise a `ValueError` unless the corpora can have the shares that they ask for."""
    total = sum(each.share or 0 for each in corpora)
    if all(each.share for each in corpora):
        if abs(total - 1) > _SHARES_TOLERANCE:
            raise ValueError(f"the shares add up to {total:g}. Make that 1, or leave one out")
    elif round(total, 9) >= 1:
        raise ValueError(f"the shares add up to {total:g}, which leaves none for the other corpora")
    return corpora


class Clean(Section):
    drop_duplicates: bool = True
    """Keep only one copy of a pair that occurs several times."""
    drop_held_out: bool = True
    """Drop pairs that repeat a dev or test sentence."""
    drop_copies: bool = True
    """Drop pairs whose sides are the same."""
    drop_wrong_language: bool = False
    """Drop pairs with a side that is clearly in another language."""
    drop_mismatched: bool = False
    """Drop pairs whose sides have different numbers or URLs."""
    min_similarity: Annotated[float, NUMBER, Field(ge=-1, le=1)] | None = None
    """Drop pairs whose sides are [less alike in meaning](filtering.md) than this, such as 0.5."""
    similarity_model: Text = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """The sentence encoder that judges that, and aligns documents: `hf:ORG/NAME`, or a folder."""
    command: Text | None = None
    """[Your own filter](filtering.md#your-own-filter), which answers 1 or 0 for each pair."""
