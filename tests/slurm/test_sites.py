"""What real sites do and the test cluster does not, acted by scripts in front of its commands."""

import pytest

SUBMIT = ("data", "--profile", "slurm")
AT_LEARN_BPE = '[[ "$*" == *job-name=learn_bpe* ]]'


def test_the_id_is_found_inside_a_banner(cluster, project, site_wrapper):
    site_wrapper("sbatch", 'echo "Welcome, 2 news"; echo "$($real "$@");big"; echo "Used 17 hours"')
    project.run(*SUBMIT)
    assert cluster.queue("%E")["split"].startswith(f"afterok:{cluster.queue()['concatenate']}(")


def test_an_sbatch_that_times_out_leaves_no_job(cluster, project, site_wrapper):
    timeout = 'echo "Socket timed out" >&2; exit 1'
    site_wrapper(
        "sbatch", f'if {AT_LEARN_BPE}; then $real "$@" >/dev/null; {timeout}; fi; $real "$@"'
    )
    assert "Socket timed out" in project.fails(*SUBMIT)
    assert not cluster.queue()


@pytest.mark.parametrize("status", [1, 0])
def test_a_failed_or_empty_answer_is_not_an_empty_queue(cluster, project, site_wrapper, status):
    project.run(*SUBMIT)
    before = cluster.queue()
    site_wrapper("squeue", f'if mkdir "$0.once" 2>/dev/null; then exit {status}; fi; $real "$@"')
    project.variables["SQUEUE_STATES"] = "RUNNING"
    project.run(*SUBMIT)
    assert cluster.queue() == before


def test_a_killed_submission_starts_nothing_and_the_next_clears_it(cluster, project, site_wrapper):
    wrapper = site_wrapper("sbatch", f'if {AT_LEARN_BPE}; then kill -9 $PPID; else $real "$@"; fi')
    project.fails(*SUBMIT)
    left = cluster.queue()
    assert cluster.queue("%r")["concatenate"].startswith("JobHeld")
    wrapper.unlink()
    project.run("--unlock")
    project.run(*SUBMIT)
    assert not set(left.values()) & set(cluster.queue().values())
    assert not cluster.queue("%r")["concatenate"].startswith("JobHeld")


def test_what_setup_does_to_paths_does_not_reach_our_steps(cluster, project, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (project.folder / "numpy.py").write_text("raise ImportError('the numpy of another Python')")
    project.configure(cluster={"setup": ['export PYTHONPATH="$PWD"', "cd /"]})
    project.run("results/data/stats.json", "--profile", "slurm")
    cluster.finish()
    assert (project.results / "data/stats.json").exists()
