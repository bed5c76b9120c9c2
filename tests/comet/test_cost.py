"""The request of a job, against jobs that were measured."""

from dataclasses import replace
from pathlib import Path

import pytest
from workloads import workload

from nmtflow.data.profile import Profile
from nmtflow.evaluate.comet.model import CometModel, EncoderSize, Hparams
from nmtflow.plan.requests import request
from nmtflow.plan.steps.scores import SCORE_COMET, CometWorkload

LARGE = CometModel("large", Path())
BASE = replace(LARGE, size=EncoderSize(12, 768, 3072), checkpoint_mb=1179)


def work(model, lines, references=1):
    """Return the work on this many lines of news, half of them in dev and half in test."""
    own = {"source": "s", "target": [f"t{n}" for n in range(references)]}
    news = Profile(text=236, pairs=1, words=1, characters=1)
    half = Profile(text=236 * lines / 2e6, pairs=lines / 2e6)
    measured = replace(workload(news, dev=own, test=own), own={"dev": half, "test": half})
    return CometWorkload.of(measured, model)


@pytest.mark.parametrize(("model", "mb", "seconds"), [(LARGE, 3609, 64.7), (BASE, 2335, 31.4)])
def test_the_formula_gives_what_32_lines_of_news_took(model, mb, seconds):
    formula = SCORE_COMET.cost(work(model, 32), 1)
    assert sum(formula.mb.values()) == pytest.approx(mb, rel=0.02)
    assert sum(formula.cpu_seconds.values()) == pytest.approx(seconds, rel=0.1)


def test_references_cost_time_only_if_the_model_reads_them():
    def asked(model, references):
        return request(SCORE_COMET, work(model, 4000, references), "", []).request

    one, two = asked(LARGE, 1), asked(LARGE, 2)
    assert one.threads == 4 and two.minutes > 1.8 * one.minutes and two.mem_mb < 1.05 * one.mem_mb
    estimation = replace(LARGE, hparams=Hparams(inputs=("mt", "src")))
    assert asked(estimation, 1) == asked(estimation, 2)
