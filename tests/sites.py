"""Jobs, and short ways to ask where a site puts them, for the tests that need no submission."""

import sys
from dataclasses import replace
from pathlib import Path

from clusters import first_time_in

from nmtflow.cluster.job import Job
from nmtflow.cluster.site import Site, violations
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.request import Estimate, Request

SPLIT_FAILS_ONCE = first_time_in("split", f"{sys.executable} -c 'raise MemoryError'")
"""This `setup` line makes the recovery job queue `split` again."""


def job(own=(), least_mb=100, least_minutes=1, **figures):
    request = replace(Request(threads=1, mem_mb=500, minutes=2), **figures)
    estimate = Estimate(request, least_mb, least_minutes)
    return Job(
        rule="train",
        name="train",
        command="",
        log=Path(),
        request=request,
        estimate=estimate,
        own=own,
    )


def placed(asked, count=1, **keys):
    """Return the spec of a job, in a run of `count` such jobs that passes the check."""
    site = Site(Cluster(**keys), check=True)
    assert not violations(site, [asked] * count)
    return site.resolve(asked)


def refused(asked, **keys):
    """Return the one error that the check finds."""
    [error] = violations(Site(Cluster(**keys), check=True), [asked])
    return str(error)


def options(spec):
    """Return the value that sbatch obeys for each option, which is the last one given."""
    return dict(word.removeprefix("--").partition("=")[::2] for word in spec.arguments)


def assert_finished(project, retried=()):
    """Assert that every job has succeeded, and that just these were tried more than once."""
    jobs = project.jobs("status")
    assert {name: each["state"] for name, each in jobs.items()} == dict.fromkeys(jobs, "done")
    assert [name for name, each in jobs.items() if each["tries"]] == list(retried)
    assert (project.results / "data/stats.json").exists()
