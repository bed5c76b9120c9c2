"""Jobs that the first release queued still start, and keep their places in the queue."""

import json
import subprocess

from clusters import SLURM


def ledger_file(project):
    [file] = project.folder.glob(".snakemake/nmtflow/submissions/*/jobs.json")
    return file


def test_every_queued_command_still_runs(queued):
    entries = json.loads(ledger_file(queued).read_text())["entries"]
    for name, entry in entries.items():
        done = subprocess.run(
            entry["job"]["command"], shell=True, cwd=queued.folder, text=True, capture_output=True
        )
        assert done.returncode == 0, (name, done.stderr)
    assert "greedy" in (queued.results / "report.html").read_text()
    assert queued.would_run() == set()


def test_a_submission_after_the_upgrade_leaves_waiting_jobs_alone(cluster, queued):
    ledger = json.loads(ledger_file(queued).read_text())
    # That cluster is gone, so jobs of the same names take the places of its jobs.
    for entry in [*ledger["entries"].values(), ledger["watcher"]]:
        arguments = [f"--job-name={entry['queued_as']}", "--mem=10", "--hold", "--wrap=true"]
        entry["id"] = cluster("sbatch", "--parsable", *arguments).strip()
    ledger_file(queued).write_text(json.dumps(ledger))
    before = cluster.queue()

    states = {name: job["state"] for name, job in queued.jobs("status").items()}
    assert states == dict.fromkeys(before, "waiting")
    assert "Queued 0 jobs" in queued.run(*SLURM)
    assert cluster.queue() == before

    queued.configure(experiments={"greedy": {"translate": {"beam": 2}}})
    queued.run(*SLURM)
    replaced = {name for name, id in cluster.queue().items() if id != before[name]}
    assert replaced == {"translate-greedy", "score-greedy", "compare", "report"}


def test_results_that_its_jobs_make_after_the_upgrade_are_known_as_results(queued):
    entries = json.loads(ledger_file(queued).read_text())["entries"]
    for name in ("concatenate", "split"):
        subprocess.run(entries[name]["job"]["command"], shell=True, cwd=queued.folder, check=True)
        queued.run("-n")
    queued.configure(seed=2)
    queued.run("results/data/stats.json", "--cores", "1")
    assert not (queued.results / "replaced").exists()


def test_a_result_that_was_edited_before_the_upgrade_is_still_noticed(trained):
    with (trained.results / "data/split/test.en").open("r+") as file:
        file.write("X")
    assert "score" in trained.would_run("results/models/baseline/scores.json")
