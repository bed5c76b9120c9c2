"""One model's settings, and where the data that it trains on lies.

Data is prepared in the top level's direction, since no step before `train` tells the sides apart.
A stage whose settings are the top level's writes to `data/`. Any other writes to `data-XXXXXXXX/`,
named for the settings that differ up to there, so that experiments that agree share it.
"""

import json
from functools import cached_property
from pathlib import Path
from typing import Self

from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.schema import Bpe, Config
from nmtflow.corpus.find import Corpora, find_corpora
from nmtflow.project.digests import lineage
from nmtflow.runtime.files import digest
from nmtflow.sizing.text import shard_count

_PARTS = ("train", "dev", "test")
# The key by which each stage of the data may differ from the stage before.
_STAGE_KEYS = {"concatenate": "corpora", "split": "clean", "filter": "filter"}


def _turned(entry: CorpusEntry) -> CorpusEntry:
    if entry.path:
        return entry.model_copy(update={"columns": entry.columns and entry.columns[::-1]})
    turned = {"source": entry.target, "target": entry.source, "sha256": entry.sha256[::-1]}
    return entry.model_copy(update=turned)


class Experiment:
    def __init__(
        self, name: str, config: Config, output: str, top: Self | None, sweep: str | None = None
    ) -> None:
        """`top` is None for the top level itself, which has data but no model."""
        self.name, self.config, self.sweep = name, config, sweep
        self._output, self._top = output, top or self
        self.backwards = config.source != self._top.config.source
        self.trained_as = name
        """Whose training it uses: another's, if the two differ only in `translate`."""

    @cached_property
    def data_config(self) -> Config:
        """Its config in the top level's direction, which is that of `corpora` and of its data."""
        if not self.backwards:
            return self.config
        top = self._top.config
        corpora = [each if each in top.corpora else _turned(each) for each in self.config.corpora]
        turned = {"source": top.source, "target": top.target, "corpora": corpora}
        return self.config.model_copy(update=turned)

    @cached_property
    def corpora(self) -> Corpora:
        """To be read with the languages of `data_config`."""
        if self is not self._top and not self.variants["concatenate"]:
            return self._top.corpora
        return find_corpora(self.data_config)

    @cached_property
    def variants(self) -> dict[str, str]:
        """By stage, what follows `data` in the name of its folder."""
        own, top = (each.data_config.model_dump(mode="json") for each in (self, self._top))
        found, differing = {}, {}
        for stage, key in _STAGE_KEYS.items():
            if own[key] != top[key]:
                differing[key] = self.data_config.model_dump(include={key}, exclude_defaults=True)
            found[stage] = f"-{digest(differing)[:8]}" if differing else ""
        return found

    @cached_property
    def drawn_before(self) -> list[str]:
        """The top level's drawn dev and test, which a split of other corpora holds out too."""
        top = self._top
        drawn = self.drawn if self.variants["split"] else {}
        return [path for name in drawn for path in top.sides(f"{top.text}/split/{name}")]

    @cached_property
    def lineage(self) -> dict[str, str]:
        held_out_by = self._top.lineage["split"] if self.drawn_before else None
        return lineage(self.data_config, self.corpora, held_out_by, self.backwards)

    @property
    def drawn(self) -> dict[str, int]:
        sets = {"dev": self.config.dev, "test": self.config.test}
        return {name: size for name, size in sets.items() if isinstance(size, int)}

    @property
    def training_json(self) -> str:
        return json.dumps(self.config.train.onmt_options(), sort_keys=True)

    def with_merges(self, merges: int) -> Self:
        config = self.config.model_copy(update={"bpe": Bpe(merges=merges)})
        return type(self)(self.name, config, self._output, self._top)

    def sides(self, prefix: str) -> list[str]:
        """Two files of the data, in the top level's direction."""
        return [f"{prefix}.{self.data_config.source}", f"{prefix}.{self.data_config.target}"]

    def _folder(self, stage: str) -> str:
        return f"{self._output}/data{self.variants[stage]}"

    @property
    def concatenated(self) -> str:
        return f"{self._folder('concatenate')}/work/corpus"

    @property
    def text(self) -> str:
        """Holds `stats.json`, `split/` and `truecased/`."""
        return self._folder("split")

    @property
    def filtered(self) -> str:
        """Holds `filtered/stats.json`."""
        return self._folder("filter")

    @property
    def bpe(self) -> str:
        return f"{self.filtered}/bpe-{self.config.bpe.merges}"

    @property
    def training(self) -> str:
        return f"{self._output}/training/{self.trained_as}"

    @property
    def model(self) -> str:
        return f"{self._output}/models/{self.name}"

    @property
    def has_checkpoints(self) -> bool:
        return Path(self._output, "training", self.name, "checkpoints").is_dir()

    @cached_property
    def shards(self) -> list[str]:
        count = shard_count(self.corpora.text_bytes())
        return [f"{self.text}/work/tokenized/{n}-of-{count}" for n in range(1, count + 1)]

    @property
    def data_files(self) -> list[str]:
        """What the target `data` makes for it."""
        texts = (f"{f}/{part}" for f in (f"{self.text}/split", self.bpe) for part in _PARTS)
        return [
            f"{self.text}/stats.json",
            *(f"{self.bpe}/{name}" for name in ("codes", "vocab", "onmt.yaml")),
            *(path for prefix in texts for path in self.sides(prefix)),
            *self.sides(f"{self.text}/truecased/model"),
        ]
