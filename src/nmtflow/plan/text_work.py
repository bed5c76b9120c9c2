"""Work on the text of one item of `corpora`, which all the experiments that name it share."""

import math
import re
from dataclasses import fields, replace
from typing import Any

from nmtflow.data.corpora import Corpus
from nmtflow.data.names import Languages
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.sizing import estimate
from nmtflow.plan.sizing.formula import TextWorkload, Workload
from nmtflow.plan.state import profile_of
from nmtflow.plan.steps.declaration import Stage, Step
from nmtflow.runtime.files import digest

# A shard should be short enough to lose, and there should be few enough for any site's limits.
_SHARD_SECONDS, _MOST_SHARDS = 1200, 64
_LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS = 10_000, 4
_LONGEST_LABEL = 60


def label(words: str, settings: object) -> str:
    """Return a name for files and jobs. It stays the same when other work is added to a project."""
    plain = "_".join(re.findall(r"[A-Za-z0-9.-]+", words))[:_LONGEST_LABEL].lstrip(".-")
    return f"{plain or 'text'}-{digest(settings)[:6]}"


class TextWork:
    """It stands where other jobs have their `Experiment`. A subclass sets the fields below."""

    name: str
    """The wildcard `text` of its jobs."""
    steps: tuple[Step, ...]
    corpora: list[Corpus]
    """What its first step reads."""
    experiment: Experiment
    """The one whose model does the work, or else one that needs it."""

    @property
    def languages(self) -> Languages:
        return Languages(self.experiment.data_config.source, self.experiment.data_config.target)

    @property
    def digests(self) -> dict[Stage, str]:
        raise NotImplementedError

    @property
    def workload(self) -> TextWorkload:
        raise NotImplementedError

    def _in_one_shard(self, **own: Any) -> TextWorkload:
        whole = self.experiment.workload
        model = {each.name: getattr(whole, each.name) for each in fields(Workload)}
        own |= {"shards": 1, "text": profile_of(self.corpora, self.languages)}
        return TextWorkload(**model | own)

    def _cpu_seconds(self, step: Step, work: TextWorkload) -> float:
        step = self.declared(step)
        return estimate.cpu_seconds(step.sized_as, step.cost(work, 1))

    @staticmethod
    def _sharded(work: TextWorkload, seconds: float) -> TextWorkload:
        small = min(int(1e6 * work.text.pairs / _LINES_WORTH_A_SHARD), _MOST_SMALL_SHARDS)
        shards = max(1, small * (not work.on_gpu), math.ceil(seconds / _SHARD_SECONDS))
        blocks = math.ceil(1e6 * work.text.pairs / (work.sampled_block or 1)) or 1
        return replace(work, shards=min(shards, blocks, _MOST_SHARDS))

    def declared(self, step: Step) -> Step:
        return self.experiment.declared(step)

    def jobs(self, step: Step) -> list[dict[str, str]]:
        """Return the wildcards of each job of one of its steps."""
        return step.jobs(self.workload, {"text": self.name})
