from pathlib import Path

import pytest

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry, Outcome, failures
from nmtflow.runtime.request import Estimate, Request


@pytest.mark.parametrize(("step", "expected"), [(900, 5), (901, 0)])
def test_only_failures_with_no_progress_between_them_count(tmp_path, step, expected):
    (progress := tmp_path / "progress.json").write_text(f'{{"step": {step}}}')
    request = Request(1, 100, 5)
    known = {"rule": "train", "name": "train", "command": "", "log": Path(), "progress": progress}
    job = Job(**known, request=request, estimate=Estimate(request, 100, 5))
    entry = Entry(job=job, outcome=Outcome.PREEMPTED, retries=4, reached=900)
    assert failures(entry) == expected
