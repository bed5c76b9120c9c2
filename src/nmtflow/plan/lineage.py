"""Makes a project's experiments, each after its parent and the models that make its corpora."""

from collections.abc import Iterable

from nmtflow.config.schema import Config
from nmtflow.config.train import Train
from nmtflow.data.corpora import Corpora
from nmtflow.data.fetch.download import fetch_missing
from nmtflow.model.parent import Parent
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.outside import OutsideSystem
from nmtflow.plan.parents import Parents, refuse_misfit
from nmtflow.plan.scoring import Scorer, Scorers, Scoring
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.plan.synthesis import Synthesis, made_entries, translator_of
from nmtflow.plan.text_work import TextWork
from nmtflow.runtime.paths import Output


def _without_parent(config: Config) -> Config:
    """Return the config of the top level, which has only data, and so needs no parent."""
    if not config.train.parent:
        return config
    return config.model_copy(update={"train": Train(gpus=config.train.gpus, dev=config.train.dev)})


class Lineage:
    """The experiments, and the work on single corpora that they share."""

    def __init__(self, config: Config, output: Output, fetch: bool) -> None:
        self._config, self._output, self._fetch = config, output, fetch
        self._parents, self._scorers = Parents(config, output, fetch), Scorers(output, fetch)
        self._made: dict[str, Experiment] = {}
        self._syntheses: dict[str, Synthesis] = {}
        self.synthetic: dict[str, dict[int, Synthesis]] = {}
        """What makes each experiment's synthetic corpora, by their places in `corpora`."""
        self.top = Experiment(
            "", _without_parent(config), output, None, filters=self._filters(config)
        )
        self.experiments = {name: self._experiment(name) for name in config.runs()}
        splits = {e.variants[SPLIT]: e for e in reversed([self.top, *self.experiments.values()])}
        self._scorings = {variant: self._scorings_for(each) for variant, each in splits.items()}
        scorings = {each.name: each for some in self._scorings.values() for each in some}
        self.outside = [OutsideSystem(title, self.top, output) for title in config.systems]
        outside = {each.name: each for each in self.outside}
        self.text_work: dict[str, TextWork] = {**self._syntheses, **scorings, **outside}

    def _filters(self, config: Config) -> list[str | None]:
        return [scorer.digest for scorer in self._scorers.of(config.clean)]

    def _with_its_text(self, name: str) -> Experiment:
        """Return an experiment after fetching its corpora, which decide its digest and size."""
        experiment = self._experiment(name)
        for each in (self.top, experiment) if self._fetch else ():
            fetch_missing(each.corpora)
        return experiment

    def _parent(self, config: Config) -> Parent | None:
        if not (written := config.train.parent):
            return None
        other = self._parents.experiment_named(written)
        parent = self._with_its_text(other).as_parent if other else self._parents.outside(written)
        refuse_misfit(parent, config)
        return parent

    def _syntheses_for(self, config: Config) -> dict[int, Synthesis]:
        found = {}
        for place, entry, language in made_entries(config, self._config):
            name = translator_of(str(entry.model), language, self._config, self._parents)
            own = Synthesis(
                entry, self._with_its_text(str(name)), config, self._config, self._output
            )
            found[place] = self._syntheses.setdefault(own.name, own)
            found[place].share_with(entry, config)
            if self._fetch:
                fetch_missing(Corpora(train=own.corpora))
        return found

    def _experiment(self, name: str) -> Experiment:
        if name not in self._made:
            config, sweep = self._config.runs()[name]
            parent, self.synthetic[name] = self._parent(config), self._syntheses_for(config)
            made = {place: each.corpus for place, each in self.synthetic[name].items()}
            self._made[name] = Experiment(
                name, config, self._output, self.top, sweep, parent, made, self._filters(config)
            )
        return self._made[name]

    def _scorings_for(self, user: Experiment) -> list[Scoring]:
        places = range(len(user.data_config.corpora))
        return [
            Scoring(corpora, scorer, user)
            for scorer in self.scorers(user)
            for corpora in filter(None, map(user.corpora.of_entry, places))
        ]

    def in_order(self) -> Iterable[Experiment]:
        """Return the experiments, each after those that it needs."""
        return self._made.values()

    def scorers(self, experiment: Experiment) -> list[Scorer]:
        return self._scorers.of(experiment.config.clean)

    def scores(self, experiment: Experiment, step: str) -> list[str]:
        """Return the files of scores that one step writes for an experiment's split."""
        own = self._scorings[experiment.variants[SPLIT]]
        return [path for e in own if e.scorer.step.name == step for path in e.files(self._output)]
