"""Against a stand-in for LSF, since no real one can be installed."""

import json
import os
import re
import shutil
import signal
import sys
import threading
import time
from contextlib import chdir
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import lsf_standin
import pytest
from projects import Project

from nmtflow.cli.init import init
from nmtflow.config.cluster import Cluster
from nmtflow.workflow import lsf, lsf_executor, lsf_job

LSF = ("--profile", "lsf", "--seconds-between-status-checks", "1", "--latency-wait", "5")
FIRST_RESULT = "results/data/work/corpus/contents.json"


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    folder = tmp_path / "standin"
    monkeypatch.setenv("PATH", f"{lsf_standin.install(folder)}:{os.environ['PATH']}")
    monkeypatch.setenv("LSF_ENVDIR", str(folder))
    monkeypatch.delenv("SNAKEMAKE_LSF_MEMFMT", raising=False)
    yield partial(lsf_standin.jobs, folder)
    for job in (folder / "jobs").iterdir():
        (job / "kill").touch()


@pytest.fixture
def plain(tmp_path):
    """The demo, in a folder that the plugin can bear."""
    init(tmp_path / "plain", demo=True)
    return Project(tmp_path / "plain")


def add_line(file, line):
    with Path(os.environ["LSF_ENVDIR"], file).open("a") as settings:
        print(line, file=settings)


def was_used(project):
    with chdir(project.folder):
        return lsf_job.was_used("results")


@pytest.mark.slow
def test_jobs_run_as_they_were_submitted_and_neither_fetch_nor_check(plain, jobs):
    fetched = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            fetched.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=plain.folder / "demo"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/corpus"
    # The first job's setup spoils the config, as a user might who edits it during the run.
    setup = ['echo "${LSB_JOBID:-login} {a}" >>ran', 'test -z "$LSB_JOBID" || echo [ >config.yaml']
    plain.configure(
        corpora=[{"source": f"{url}.et", "target": f"{url}.en"}],
        cluster={"partition": ["short", "normal"], "account": "my $(group)", "setup": setup},
    )
    output = plain.run("results/data/stats.json", *LSF, "--set-resources", "split:mem_mb=777")
    server.shutdown()
    assert json.loads((plain.results / "data/stats.json").read_text())["sets"]["dev"] == 200
    assert fetched == ["/corpus.et", "/corpus.en"]
    assert output.index("Rehearsing") < output.index("has been submitted")
    assert (plain.folder / "ran").read_text().splitlines()[-3:] == [
        "login {a}",
        "101 {a}",
        "102 {a}",
    ]
    for job, name in zip(jobs(), ("concatenate", "split"), strict=True):
        asked = json.loads((plain.results / f"usage/{name}.json").read_text())["asked"]
        assert (job["q"], job["P"], job["gpu"]) == ("short normal", "my $(group)", None)
        assert (job["n"], job["W"]) == (asked["threads"], asked["minutes"])
        whole = asked["mem_mb"] + lsf_executor.SNAKEMAKE_MB
        assert job["reserved_mb"] == job["free_mb"] == job["limit_mb"] == whole
        assert "span[hosts=1]" in job["R"]
        assert "Reading" not in Path(job["o"]).read_text()
    assert asked["mem_mb"] == 777
    assert was_used(plain)
    (plain.folder / "config.yaml").write_text("{source: et, target: en, corpora: [demo/corpus]}")
    plain.run(FIRST_RESULT, "--cores", "1", "--force")
    assert not was_used(plain)


def submitted(project, jobs, *arguments, stop=signal.SIGKILL):
    """Return the first job that a run submits, and stop the run, to save the wait for its end."""
    process = project.start(*arguments, *LSF)
    said = ""
    for line in process.stdout:
        said += line
        if "has been submitted" in line:
            time.sleep(1)
            break
    process.send_signal(stop)
    process.communicate()
    assert jobs(), said
    return jobs()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("per_task", "unit", "variable", "reserved"),
    [
        ("N", "GB", None, 1001),
        ("Y", "KB", None, 1004),
        ("Y", "MB", "perjob", 4004),
        ("N", "MB", "percpu", 251),
    ],
)
def test_memory_is_reserved_in_the_way_of_the_site(plain, jobs, per_task, unit, variable, reserved):
    add_line("lsb.params", f"RESOURCE_RESERVE_PER_TASK={per_task}")
    add_line("lsf.conf", f"LSF_UNIT_FOR_LIMITS={unit}")
    plain.variables = {"SNAKEMAKE_LSF_MEMFMT": variable} if variable else {}
    plain.configure(check=False, cluster={"setup": ["sleep 600"]})
    memory = f"concatenate:mem_mb={1001 - lsf_executor.SNAKEMAKE_MB}"
    job = submitted(plain, jobs, "data", "--set-resources", memory, "--set-threads=concatenate=4")
    assert (job["n"], job["q"]) == (4, None)
    assert (job["reserved_mb"], job["free_mb"], job["limit_mb"]) == (reserved, 1001, 1001)


@pytest.mark.slow
def test_the_users_own_limit_wins(plain, jobs):
    plain.configure(check=False, cluster={"setup": ["sleep 600"]})
    own = ("--set-resources", "concatenate:lsf_extra='-M 3GB'")
    assert submitted(plain, jobs, "data", *own)["M"] == ["3GB"]


@pytest.mark.slow
def test_a_rule_of_an_importing_workflow_gets_its_own_figure_and_no_limit(plain, jobs):
    add_line("lsb.params", "RESOURCE_RESERVE_PER_TASK=Y")
    add_line("lsf.conf", "LSF_UNIT_FOR_LIMITS=GB")
    with (plain.folder / "Snakefile").open("a") as file:
        file.write(
            "\nrule mine:\n    output: 'mine'\n    threads: 2\n    resources: mem_mb=600\n"
            "    shell: 'sleep 600'\n"
        )
    job = submitted(plain, jobs, "mine")
    assert (job["n"], job["reserved_mb"], job["limit_mb"]) == (2, 600, None)


@pytest.mark.slow
def test_the_allowance_covers_the_snakemake_in_a_job_and_the_limit_holds(plain, jobs):
    grow = f"{sys.executable} -c 'import time; a = b\"x\" * 300_000_000; time.sleep(20)'"
    plain.configure(check=False, cluster={"setup": ["cat /proc/$PPID/status >parent", grow]})
    plain.fails(FIRST_RESULT, *LSF, "--set-resources", "concatenate:mem_mb=100")
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", (plain.folder / "parent").read_text())[1]) / 1024
    assert lsf_executor.SNAKEMAKE_MB / 2 < peak_mb <= lsf_executor.SNAKEMAKE_MB
    assert "TERM_MEMLIMIT" in Path(jobs()[0]["o"]).read_text()


def test_a_site_that_cannot_be_asked_is_refused(plain, jobs):
    Path(os.environ["LSF_ENVDIR"], "lsb.params").unlink()
    output = plain.fails("data", *LSF)
    assert "`bparams -a`" in output and "LSF is down" in output and "SNAKEMAKE_LSF_MEMFMT" in output
    plain.variables = {"SNAKEMAKE_LSF_MEMFMT": "per_job"}
    assert "SNAKEMAKE_LSF_MEMFMT is `per_job`" in plain.fails("data", *LSF)
    assert not jobs()


def test_the_event_log_is_found_without_badmin_and_may_be_missing(jobs, monkeypatch):
    events = Path(os.environ["LSF_ENVDIR"], "work/one/logdir/lsb.events")
    assert lsf_executor.Executor.get_lsf_config()["LSB_EVENTS"] == os.devnull
    events.touch()
    assert lsf_executor.Executor.get_lsf_config()["LSB_EVENTS"] == str(events)
    monkeypatch.setenv("LSF_ENVDIR", str(events.parent))
    assert lsf_executor.Executor.get_lsf_config()["LSB_EVENTS"] == os.devnull


# A trainer that pauses, is then killed at the limit, and at last fails by itself.
TRAINER = """#!/bin/bash
[ $# = 1 ] && exit
echo "$NMTFLOW_ALLOCATION" >>seats
try=$(wc -l <seats)
mkdir -p results/usage results/training/baseline
echo "{\\"step\\": $try}" >results/training/baseline/progress.json
end() { echo "{\\"status\\": $1}" >results/usage/train-baseline.json; }
case $try in
    1) end 75; exit 75;;
    2) end null; touch "../standin/jobs/$LSB_JOBID/expire"; sleep 600;;
    *) end 1; echo "error: its own fault." >results/logs/train-baseline.log; exit 1;;
esac
"""


@pytest.mark.slow
def test_a_training_goes_on_after_a_time_limit_but_not_after_its_own_error(plain, jobs):
    (trainer := plain.folder / "trainer").write_text(TRAINER)
    trainer.chmod(0o755)
    (data := plain.results / "data/bpe-500").mkdir(parents=True)
    for name in ("onmt.yaml", "vocab", "train.et", "train.en", "dev.et", "dev.en"):
        (data / name).touch()
    plain.configure(
        check=False,
        train={"gpus": 1},
        cluster={"trainer_python": str(trainer), "partition": "short", "gpu": {"partition": "gpu"}},
    )
    output = plain.fails("results/training/baseline/trained.json", *LSF, "--allowed-rules", "train")
    assert [(job["q"], job["gpu"]) for job in jobs()] == [("gpu", "num=1:j_exclusive=yes")] * 3
    assert output.count("goes on in a new job") == 2
    assert "train failed: its own fault." in output
    seats = map(json.loads, (plain.folder / "seats").read_text().splitlines())
    assert all(seat["deadline"] > time.time() - 600 for seat in seats)


def test_the_keys_become_arguments_that_a_shell_leaves_alone():
    cluster = Cluster(constraint="avx2 && !old", nodelist="a,b", sbatch=["-U", "my course"])
    assert lsf.resources(cluster, gpus=0) == {
        "lsf_extra": "-R 'select[avx2 && !old]' -m 'a b' -U 'my course'"
    }


def test_faults_are_refused_together_before_any_job(plain, jobs):
    plain.configure(output="$(touch x)", check=False)
    output = plain.fails("data", *LSF, "--set-resources", "split:nodes=2")
    assert "command holds '$(touch" in output and "has one node" in output
    assert not jobs() and not was_used(plain)


def test_a_folder_that_the_plugin_would_misread_is_refused(project, jobs):
    assert "Move or rename the folder" in project.fails(*LSF)
    assert not jobs()


@pytest.mark.skipif(bool(shutil.which("bsub")), reason="this machine has LSF")
def test_a_machine_without_lsf_says_so(plain):
    assert "`bsub` is not on PATH" in plain.fails(*LSF)


@pytest.mark.slow
def test_stopping_snakemake_kills_its_job(plain, jobs):
    plain.configure(check=False, cluster={"setup": ["sleep 600"]})
    submitted(plain, jobs, "data", stop=signal.SIGINT)
    while jobs()[0]["stat"] != "EXIT":
        time.sleep(0.2)
    assert "TERM_OWNER" in Path(jobs()[0]["o"]).read_text()


@pytest.mark.slow
def test_a_job_notices_that_its_corpus_was_edited_while_it_waited(plain, jobs, tmp_path):
    bsub = Path(shutil.which("bsub"))
    real = bsub.rename(tmp_path / "real-bsub")
    bsub.write_text(f'#!/bin/bash\nsed -i 1s/a/e/ demo/corpus.e?\nexec {real} "$@"\n')
    bsub.chmod(0o755)
    plain.configure(check=False)
    assert "has changed or gone since this job was submitted" in plain.fails(FIRST_RESULT, *LSF)
