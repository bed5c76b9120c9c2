"""The work on each of `systems`: translations that were made elsewhere."""

import re
from functools import cached_property

from nmtflow.config.scoring import COMET
from nmtflow.data.fetch.find import find_translations
from nmtflow.model import layout
from nmtflow.plan.digests import identity
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.sizing.formula import TextWorkload
from nmtflow.plan.steps import scores
from nmtflow.plan.steps.declaration import SPLIT, Stage, Step
from nmtflow.plan.text_work import TextWork, label
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import Output


class OutsideSystem(TextWork):
    def __init__(self, title: str, top: Experiment, output: Output) -> None:
        """`title` is its name in the config, which may be any text."""
        self.title, self.experiment, files = title, top, top.config.systems[title]
        self.name = (
            title if re.fullmatch(r"[A-Za-z0-9][\w.-]*", title, re.A) else label(title, title)
        )
        by_comet = [scores.SCORE_SYSTEM_COMET] * (COMET in top.config.metrics)
        self.steps = (scores.READ_SYSTEM, *by_comet, scores.SCORE_SYSTEM)
        self.folder, self.sets = output.system(self.name), list(files)
        self.corpora = [find_translations(each, top.config) for each in files.values()]

    @property
    def hypotheses(self) -> list[str]:
        return [f"{self.folder}/{layout.hypotheses(name)}" for name in self.sets]

    @cached_property
    def digests(self) -> dict[Stage, str]:
        top = self.experiment
        own = {name: identity(top.corpora.own.get(name, [])) for name in self.sets}
        return {
            scores.OUTSIDE: digest([top.digests[SPLIT], own, self.sets, identity(self.corpora)])
        }

    @cached_property
    def workload(self) -> TextWorkload:
        return self._in_one_shard()

    def declared(self, step: Step) -> Step:
        return step
