import shutil

import pytest

from nmtflow.runtime import usage

pytestmark = pytest.mark.slow


def test_a_local_run_sizes_the_next_project_and_runs_nothing_again(project, tmp_path):
    project.configure(cluster={"min_memory": 0})
    other = project.copy_to(tmp_path / "other")
    asked = []
    for each in (project, other):
        each.run("--cores", "1", "results/data/stats.json")
        asked.append({job.name: job for job in usage.read_all(each.results / "usage")})
    first, second = (jobs["split"] for jobs in asked)
    assert second.asked.mem_mb != first.asked.mem_mb
    assert 1.1 < second.asked.mem_mb / first.peak_mb < 1.35
    assert project.would_run("results/data/stats.json") == set()
    shutil.rmtree(tmp_path / "state")
    assert other.would_run("results/data/stats.json") == set()
