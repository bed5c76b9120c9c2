"""Against a stand-in for LSF, since no real one can be installed."""

import json
import os
import shutil
import signal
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
from nmtflow.workflow import lsf

LSF = ("--profile", "lsf", "--seconds-between-status-checks", "1", "--latency-wait", "5")


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    folder = tmp_path / "standin"
    monkeypatch.setenv("PATH", f"{lsf_standin.install(folder)}:{os.environ['PATH']}")
    yield partial(lsf_standin.jobs, folder)
    for job in (folder / "jobs").iterdir():
        (job / "kill").touch()


@pytest.fixture
def plain(tmp_path):
    """The demo, in a folder that the plugin can bear."""
    init(tmp_path / "plain", demo=True)
    return Project(tmp_path / "plain")


def was_used(project):
    with chdir(project.folder):
        return lsf.was_used("results")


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
        assert job["R"] == [f"rusage[mem={asked['mem_mb']}.0]", "span[hosts=1]"]
        assert "Reading" not in Path(job["o"]).read_text()
    assert asked["mem_mb"] == 777
    assert was_used(plain)
    (plain.folder / "config.yaml").write_text("{source: et, target: en, corpora: [demo/corpus]}")
    plain.run("results/data/work/corpus/contents.json", "--cores", "1")
    assert not was_used(plain)


# A trainer that pauses, is then killed at the limit, and at last fails by itself.
TRAINER = """#!/bin/bash
[ $# = 1 ] && exit
echo "$NMTFLOW_SEAT" >>seats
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
    (plain.folder / "demo/$(touch x).et").write_text("Tere.\n")
    (plain.folder / "demo/$(touch x).en").write_text("Hello.\n")
    plain.configure(corpora=["demo"], check=False)
    output = plain.fails("data", *LSF, "--set-resources", "split:nodes=2")
    assert "command holds 'demo/$(touch" in output and "has one node" in output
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
    process = plain.start("data", *LSF)
    next(line for line in process.stdout if "has been submitted" in line)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    process.communicate()
    while jobs()[0]["stat"] != "EXIT":
        time.sleep(0.2)
    assert "TERM_OWNER" in Path(jobs()[0]["o"]).read_text()
