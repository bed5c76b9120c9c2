"""How many shards a file gets, and what their jobs ask for, by the formulas of `synthesize`."""

import math
from dataclasses import replace
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.cluster import history
from nmtflow.cluster.job import with_floors
from nmtflow.config.cluster import Cluster
from nmtflow.config.schema import Config
from nmtflow.data.profile import Profile
from nmtflow.model import layout
from nmtflow.model.shards.shape import architecture_of
from nmtflow.model.shards.work import Task
from nmtflow.plan.sizing import estimate, gpu
from nmtflow.plan.sizing.formula import Formula, TextWorkload
from nmtflow.plan.steps.requests import request
from nmtflow.plan.steps.synthesis import SYNTHESIZE
from nmtflow.runtime.request import Estimate

MOST_SHARDS = 64
# Somebody waits for this file, but each job must still be worth its start and its place in a queue.
_SHARD_SECONDS = {"cpu": 600, "cuda": 3600}
_LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS = 10_000, 4
_JOINED_MB_PER_SECOND = 50


class Sizes:
    """The cost of translating one text with one model."""

    def __init__(self, model: Path, task: Task, lines: int, text_bytes: int) -> None:
        manifest, shape = layout.read_manifest(model, verify=False), architecture_of(model)
        published = SYNTHESIZE.for_published if manifest.tokenizer == tokenizers.PUBLISHED else None
        self._step, self._task, self._lines = published or SYNTHESIZE, task, lines
        # The formulas take the beam from a config, and all else from the model's shape.
        languages = {"source": manifest.source, "target": manifest.target}
        config = Config.model_validate(
            languages | {"corpora": ["input"], "translate": {"beam": task.search.beam}}
        )
        text = Profile(text=2 * text_bytes / 1e6, pairs=lines / 1e6)  # It counts both sides.
        self._whole = TextWorkload(
            config, text, {}, 1, 0, shape.vocabulary, shape, text=text, on_gpu=task.device == "cuda"
        )

    def shards(self) -> int:
        seconds = estimate.cpu_seconds(self._step.sized_as, self._step.cost(self._whole, 1))
        small = min(self._lines // _LINES_WORTH_A_SHARD, _MOST_SMALL_SHARDS)
        if self._whole.on_gpu:
            small, seconds = 1, gpu.translating(seconds, self._lines)[1]
        wanted = max(small, math.ceil(seconds / _SHARD_SECONDS[self._task.device]))
        return min(wanted, self._lines, MOST_SHARDS)

    def of_shard(self, shards: int, keys: Cluster, cluster_name: str) -> Estimate:
        work = replace(self._whole, shards=shards)
        found = request(self._step, work, cluster_name, history.load(cluster_name))
        return with_floors(replace(found, basis=None), keys)

    def of_join(self, keys: Cluster, cluster_name: str) -> Estimate:
        written = self._whole.text.text * (self._task.n_best or 1)
        formula = Formula(1, {"base": 110}, {"base": 3, "text": written / _JOINED_MB_PER_SECOND})
        found = estimate.corrected(estimate.basis_of("join", formula, cluster_name), [])
        return with_floors(replace(found, basis=None), keys)
