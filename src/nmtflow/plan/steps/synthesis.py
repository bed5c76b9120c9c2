"""The steps that make a corpus from monolingual text. Bytes and counts are in millions."""

from dataclasses import replace

from nmtflow.plan.sizing.formula import CorpusWorkload, Formula, Workload
from nmtflow.plan.steps.declaration import Stage, Step, shard_names
from nmtflow.plan.steps.model import TRANSLATING

SYNTHESIS = Stage("synthesis", version=2, per_text=True)


def _read(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    text = work.text
    # The shuffle holds one bucket, several times over.
    memory = {"base": 110, "bucket": 5 * min(text.text / 5, max(25, min(text.text / 170, 100)))}
    time = {"base": 2, "text": text.text / 10, "records": (text.xml + text.table + text.bz2) / 5}
    return Formula(1, memory | {"lines": 2 * text.pairs}, time | {"lines": 3 * text.pairs})


def _join(work: Workload, threads: int) -> Formula:
    assert isinstance(work, CorpusWorkload)
    return Formula(1, {"base": 110}, {"base": 2, "text": 2.5 * work.text.text})


def _like_translating(step: Step) -> Step:
    """Declare a shard's job with the cost, and the history, of translating a held-out set."""

    def cost(work: Workload, threads: int) -> Formula:
        assert isinstance(work, CorpusWorkload)
        return step.cost(work, 1 if work.sampled_block or work.on_gpu else threads)

    return replace(
        step,
        name="synthesize",
        function="model.files:synthesize",
        stage=SYNTHESIS,
        cost=cost,
        target=None,
        wildcards={"shard": shard_names},
        fitted_as=step.sized_as,
        for_pretrained=step.for_pretrained and _like_translating(step.for_pretrained),
    )


SYNTHESIZE = _like_translating(TRANSLATING)
STEPS = (
    Step("read_monolingual", "data.clean.monolingual:read", SYNTHESIS, _read),
    SYNTHESIZE,
    Step("join_synthetic", "model.synthetic:join", SYNTHESIS, _join),
)
