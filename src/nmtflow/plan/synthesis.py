"""The corpora that a model makes, and the models that make them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nmtflow.config.corpus import TrainingEntry
from nmtflow.config.schema import Config
from nmtflow.config.search import SAMPLED_BLOCK
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.fetch.find import find_monolingual
from nmtflow.plan import advice
from nmtflow.plan.digests import identity
from nmtflow.plan.direction import entries_for_data
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.parents import Parents
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.formula import TextWorkload
from nmtflow.plan.steps import synthesis
from nmtflow.plan.steps.declaration import TRAIN, Stage
from nmtflow.plan.text_work import TextWork, label
from nmtflow.runtime import cuda
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import Output

# With less to do, a job array on CPUs is done before a GPU would be free.
_WORTH_A_GPU_SECONDS = 50 * 3600
_GPU_SHARDS_ARE_LONGER = 6  # Each waits in the queue anew.


def made_entries(config: Config, top: Config) -> Iterator[tuple[int, TrainingEntry, str]]:
    """Yield the place of each synthetic item of a run, the item, and its text's language."""
    for place, entry in enumerate(entries_for_data(config, top) if config.train.steps else ()):
        if entry.monolingual:
            yield place, entry, top.target if entry.back_translate else top.source


def translator_of(written: str, language: str, config: Config, parents: Parents) -> str | None:
    """Return the experiment that `with` names, or that takes the model which it names as it is."""
    as_it_is = (
        name
        for name, (run, _) in config.runs().items()
        if (run.train.parent, run.train.steps, run.source) == (written, 0, language)
    )
    return parents.experiment_named(written) or next(as_it_is, None)


def lacking_translators(config: Config, parents: Parents) -> dict[str, dict[str, Any]]:
    """Return an experiment for each model from outside the project that is to translate.

    Such a model is then checked, converted and scored like any other that is taken as it is.
    """
    found: dict[str, dict[str, Any]] = {}
    for run, _ in config.runs().values():
        for _, entry, source in made_entries(run, config):
            if entry.model and not translator_of(entry.model, source, config, parents):
                [target] = {config.source, config.target} - {source}
                own = parents.outside(entry.model, "with").name.partition("@")[0].split("/")[-1]
                words, ending = re.findall(r"[A-Za-z0-9][\w.-]*", own, re.A), f"-{source}-{target}"
                name = "_".join(words or ["model"]).removesuffix(ending) + ending
                train = {"from": entry.model, "steps": 0}
                changes = {"source": source, "target": target, "train": train}
                if name in config.runs() or found.setdefault(name, changes) != changes:
                    found[label(name, entry.model)] = changes
    return found


class Synthesis(TextWork):
    """One monolingual text with the model that translates it."""

    steps = synthesis.STEPS

    def __init__(
        self, entry: TrainingEntry, model: Experiment, user: Config, top: Config, output: Output
    ) -> None:
        """`entry` is in the direction of `top`. `user` is a run that trains on the result."""
        self.entry, self.experiment, self._user = entry, model, user
        self.side = int(bool(entry.back_translate))
        """Which side of the data the text is."""
        self._refuse_wrong_direction()
        self.corpora = find_monolingual(entry, top)
        text = self.corpora[0].name if len(self.corpora) == 1 else Path(str(entry.monolingual)).name
        settings = entry.as_data().model_dump(exclude_defaults=True) | {"with": model.name}
        self.name = label(f"{text}-{model.name}", settings)
        self.title = f"{text}, translated by {model.name}"
        self.folder = output.synthetic(self.name)
        self.seed = top.seed if entry.sample else 0

    def share_with(self, entry: TrainingEntry, user: Config) -> None:
        """Take in what a further run asks of the same work. The larger request wins."""
        both = {key: [getattr(e, key) for e in (self.entry, entry)] for key in ("gpus", "shards")}
        asked = {k: max((v for v in own if v is not None), default=None) for k, own in both.items()}
        self.entry = self.entry.model_copy(update=asked)
        self._user = user if user.train.on_gpu else self._user

    @property
    def is_from_outside(self) -> bool:
        """Whether its model is taken as it is, and so does not follow from the project's data."""
        parent = self.experiment.parent
        return bool(parent and not parent.experiment and not self.experiment.trains)

    def _refuse_wrong_direction(self) -> None:
        model, own = self.experiment, self.languages[self.side]
        faults = list(advice.misfit_direction(model))
        if model.config.source != own:
            faults = [
                f"{model.name} translates from {model.config.source} into {own}. It needs an "
                f"experiment with `source: {own}` and `target: {model.config.source}`."
            ]
        for fault in faults:
            raise UserError(
                f"`with: {self.entry.model}` cannot translate {self.entry.monolingual}, which must "
                f"be `{own}` text.\n{fault}"
            )

    @cached_property
    def digests(self) -> dict[Stage, str]:
        model: object = self.experiment.digests[TRAIN]
        if self.is_from_outside and (parent := self.experiment.parent):
            model = [parent.digest, self.experiment.needs_of_parent]
        search = self.entry.model_dump(include={"beam", "sample", "drop_loops"})
        made_of = [identity(self.corpora), self.side, model]
        return {synthesis.SYNTHESIS: digest([made_of, search, self.seed])}

    @property
    def corpus(self) -> Corpus:
        """The corpus that it will make."""
        made = self.digests[synthesis.SYNTHESIS]
        files = [Source(path=Path(f"{self.folder.pairs}.{c}"), made=made) for c in self.languages]
        return Corpus(name=self.title, files=files, hold_out=False, made_from=self.corpora)

    @cached_property
    def workload(self) -> TextWorkload:
        entry, config, cluster = self.entry, self.experiment.workload.config, self._user.cluster
        search = config.translate.model_copy(update={"beam": 1 if entry.sample else entry.beam})
        config = config.model_copy(update={"translate": search})
        work = self._in_one_shard(config=config, sampled_block=SAMPLED_BLOCK * bool(entry.sample))
        seconds = self._cpu_seconds(synthesis.SYNTHESIZE, work)
        # CTranslate2 needs CUDA 12's cuBLAS, which only those builds are known to bring.
        build = cuda.best_for([]).name if cluster.trainer_env == "auto" else cluster.trainer_env
        is_able = not cluster.trainer_python and build != cuda.FOR_CPUS
        is_worth_it = is_able and self._user.train.on_gpu and seconds > _WORTH_A_GPU_SECONDS
        if entry.gpus or (entry.gpus is None and is_worth_it):
            work = replace(work, on_gpu=True)
            seconds = gpu.translating(seconds, 1e6 * work.text.pairs)[1] / _GPU_SHARDS_ARE_LONGER
        return replace(work, shards=entry.shards) if entry.shards else self._sharded(work, seconds)
