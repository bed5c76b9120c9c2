"""What real sites do and the test cluster does not, acted by scripts in front of its commands."""

import subprocess

import pytest
from clusters import FOUR_JOBS, TWO_JOBS, only_in
from projects import BIN

SUBMIT = ("data", "--profile", "slurm")
AT_LEARN_BPE = '[[ "$*" == *job-name=learn_bpe* ]]'


def test_the_id_is_found_inside_a_banner(cluster, project, site_wrapper):
    site_wrapper("sbatch", 'echo "Welcome, 2 news"; echo "$($real "$@");big"; echo "Used 17 hours"')
    project.run(*SUBMIT)
    assert cluster.queue("%E")["split"].startswith(f"afterok:{cluster.queue()['concatenate']}(")


@pytest.mark.parametrize("before", ['$real "$@" >/dev/null', ":"])
def test_an_sbatch_that_times_out_gives_one_job(cluster, project, site_wrapper, before):
    timeout = f'{before}; echo "Socket timed out" >&2; exit 1'
    site_wrapper("sbatch", f'if {AT_LEARN_BPE} && mkdir "$0.once"; then {timeout}; fi; $real "$@"')
    project.run(*SUBMIT)
    assert f":{cluster.queue()['learn_bpe-500']}(" in cluster.queue("%E")["apply_bpe-500"]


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


def test_ctrl_c_says_that_nothing_was_queued(cluster, project, site_wrapper):
    site_wrapper("sbatch", f'if {AT_LEARN_BPE}; then kill -INT $PPID; else $real "$@"; fi')
    assert "interrupted. Nothing was queued" in project.fails(*SUBMIT)
    assert cluster.idle()


def test_jobs_find_module_wait_for_late_inputs_and_ignore_the_paths_of_setup(
    cluster, project, tmp_path, monkeypatch
):
    # `module` is a function that the job does not inherit.
    (tmp_path / "init").mkdir()
    (tmp_path / "init/bash").write_text('module() { echo "$* $UNSET_VARIABLE" >>loaded; }')
    project.variables["MODULESHOME"] = str(tmp_path)
    file = "results/data/work/corpus/contents.json"
    late = only_in("split", f"mv {file} late; (sleep 4; mv late {file}) & true")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (project.folder / "numpy.py").write_text("raise ImportError('the numpy of another Python')")
    project.forked = False  # A forked Snakemake has imported the real one already.
    setup = ["module load cuda", late, 'export PYTHONPATH="$PWD"', "cd /"]
    project.configure(cluster={"setup": setup})
    project.run(*TWO_JOBS)
    cluster.finish()
    assert (project.folder / "loaded").read_text() == "load cuda \n" * 2
    assert (project.results / "data/stats.json").exists()


def test_jobs_submitted_inside_salloc_get_their_own_requests(cluster, project):
    own = only_in("split", "srun printenv SLURM_MEM_PER_NODE SLURM_CPUS_PER_TASK >seen")
    project.configure(cluster={"setup": [own]})
    cluster.resume()
    held = ["salloc", "--mem-per-cpu=900", "--ntasks=3", "--time=5", "--partition=gpu"]
    request = ["--set-resources", "split:mem_mb=777"]
    subprocess.run([*held, BIN / "snakemake", *TWO_JOBS, *request], cwd=project.folder, check=True)
    cluster.finish()
    assert (project.folder / "seen").read_text().split() == ["777", "1"]
    assert (project.results / "data/stats.json").exists()


def test_a_site_that_refuses_mem(cluster, project, site_wrapper, tmp_path):
    site_wrapper("sbatch", '[[ "$*" == *--mem=* ]] && echo "no --mem" >&2 && exit 1; $real "$@"')
    assert "`cluster.memory`" in project.fails(*FOUR_JOBS)
    assert cluster.idle()
    (tmp_path / "nmtflow").mkdir()
    (tmp_path / "nmtflow/config.yaml").write_text("cluster: {memory: per_cpu}")
    project.variables["XDG_CONFIG_HOME"] = str(tmp_path)
    project.run(*FOUR_JOBS, "--set-resources", "split:mem_mb=900", "--set-threads", "split=2")
    assert "MinMemoryCPU=450M" in cluster("scontrol", "show", "job", cluster.queue()["split"])


def test_a_limit_on_queued_jobs_is_named_and_nothing_is_half_queued(cluster, project):
    project.configure(cluster={"account": "nmt", "qos": "few"})
    assert "the QOS few lets you have 5 in all" in project.fails(*SUBMIT)
    assert cluster.idle()
