"""Jobs that a release queued cannot start, and the next submission replaces them."""

import json

from clusters import SLURM, TWO_JOBS, WATCHER, only_in

SUBMIT_AGAIN = "To replace the jobs: snakemake --profile slurm"


def ledger_file(project):
    [file] = project.folder.glob(".snakemake/nmtflow/submissions/*/jobs.json")
    return file


def queue_again(cluster, project, ledger, **arguments):
    """That cluster is gone, so this one gets each job's name and command. By default it is held."""
    (project.results / "logs").mkdir(exist_ok=True)
    for entry in [*ledger["entries"].values(), ledger["watcher"]]:
        job = entry["job"]
        if entry["outcome"] is None:
            words = [f"--job-name={entry['queued_as']}", "--mem=500", "--time=5"]
            words += [f"--chdir={project.folder}", f"--output={job['log']}"]
            words += [each.format(**ledger) for each in arguments.get(job["name"], ["--hold"])]
            entry["id"] = cluster("sbatch", "--parsable", *words, "--wrap", job["command"]).strip()
    ledger_file(project).write_text(json.dumps(ledger))


def test_the_next_submission_replaces_every_waiting_job(cluster, queued):
    queue_again(cluster, queued, json.loads(ledger_file(queued).read_text()))
    before = cluster.everything()
    assert SUBMIT_AGAIN in queued.run("nmtflow", "status")
    assert SUBMIT_AGAIN in queued.fails("nmtflow", "status", "--wait")

    queued.run(*TWO_JOBS)  # Those outside its targets could not start either.
    assert cluster.queue().keys() == {"concatenate", "split"}
    assert not {*cluster.everything().values()} & {*before.values()}

    queued.run(*SLURM)
    assert {"train-baseline", "score-greedy", "report"} <= cluster.queue().keys()
    assert SUBMIT_AGAIN not in queued.run("nmtflow", "status")


def test_its_recovery_job_ends_the_run_and_retries_nothing(cluster, queued):
    ledger = json.loads(ledger_file(queued).read_text())
    # With nothing before it, this is a training that today's recovery job would go on with.
    training = ledger["entries"]["train-baseline"]
    training["outcome"], training["job"]["after"] = "paused", []
    wakes = "--dependency=afternotok:{entries[concatenate][id]}"
    queue_again(cluster, queued, ledger, **{"concatenate": [], WATCHER: [wakes]})
    cluster.finish()

    log = (queued.results / f"logs/{WATCHER}.log").read_text()
    assert "The run has failed" in log and "Queued" not in log and "Traceback" not in log
    assert SUBMIT_AGAIN in queued.run("nmtflow", "status")
    queued.run(*SLURM)
    assert {"concatenate", "train-baseline", "report"} <= cluster.queue().keys()


def test_a_running_job_that_does_the_right_work_is_kept(cluster, project):
    project.configure(check=False, cluster={"setup": only_in("concatenate", "sleep 300")})
    project.run(*TWO_JOBS)
    cluster.resume()
    cluster.until(lambda: cluster.queue("%T")["concatenate"] == "RUNNING")
    file, before = ledger_file(project), cluster.queue()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))

    project.run(*TWO_JOBS)
    assert {name for name, id in cluster.queue().items() if id != before[name]} == {"split"}
    assert SUBMIT_AGAIN not in project.run("nmtflow", "status")
