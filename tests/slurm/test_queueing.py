"""What a submission leaves in the queue. The cluster is paused throughout."""

import re

import pytest
import yaml
from clusters import SLURM


def rules(names):
    return {name.split("-")[0] for name in names}


def test_a_dry_run_shows_requests_and_neither_queues_nor_installs(cluster, project, tmp_path):
    project.variables["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    project.configure(train={"preset": "base"})
    process = project.start(*SLURM, "-n")
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0, output
    rows = re.findall(r"^([a-z_]+)\S* +(cpu|gpu) +(\d+) +\d+ +\d+ +(\d) +formula", output, re.M)
    jobs = {rule: rest for rule, *rest in rows}
    assert {"concatenate", "train", "report"} <= set(jobs), output
    assert "TBD" not in output
    partition, threads, gpus = jobs.pop("train")
    assert (partition, gpus) == ("gpu", "1")
    assert int(threads) > 1
    assert {(partition, gpus) for partition, _, gpus in jobs.values()} == {("cpu", "0")}
    assert not cluster.queue()
    assert not (tmp_path / "cache" / "nmtflow").exists()
    assert not project.results.exists()


def test_with_only_languages_and_corpora_a_gpu_is_asked_of_the_cluster_alone(
    cluster, project, trainer
):
    least = {"source": "et", "target": "en", "corpora": ["demo/corpus"]}
    (project.folder / "config.yaml").write_text(yaml.safe_dump(least))

    def local_training():
        return re.search(r"^rule train:\n(?: .*\n)+", project.run("--cores", "1", "-n"), re.M)[0]

    assert " gpu=0," in local_training()
    project.run(*SLURM, "--config", "check=false")  # The tests' torch may be one for CPUs.
    asked = cluster.queue("%P %b")
    assert re.fullmatch(r"gpu gres.gpu:1", asked.pop("train-baseline"))
    assert [name for name, request in asked.items() if "gpu:" in request] == ["gpu_trial-baseline"]
    assert " gpu=0," in local_training()


def test_running_again_queues_only_what_is_new(cluster, project, trainer):
    project.run("data", *SLURM)
    data = cluster.queue()
    project.run(*SLURM)
    everything = cluster.queue()
    assert data.items() < everything.items()
    assert f"afterok:{data['preprocess-500']}(" in cluster.queue("%E")["train-baseline"]
    assert "Queued 0 jobs" in project.run(*SLURM)
    assert cluster.queue() == everything


@pytest.mark.parametrize("flags", [(), ("--nolock",)])
def test_two_submissions_at_once_queue_nothing_twice(cluster, project, flags):
    """Snakemake's own lock is checked and then taken, so two can pass it."""
    both = [project.start("data", *SLURM, *flags) for _ in range(2)]
    outputs = [process.communicate()[0] for process in both]
    queued = [int(n) for output in outputs for n in re.findall(r"Queued (\d+) job", output)]
    assert sum(queued) == len(cluster.queue()) > 5, outputs


def test_a_changed_setting_replaces_the_jobs_that_it_affects(cluster, project, trainer):
    project.run(*SLURM)
    before = cluster.queue()
    project.configure(filter={"max_tokens": 30})
    project.run(*SLURM)
    after = cluster.queue()
    assert set(after) == set(before)
    assert rules(name for name in after if after[name] != before[name]) == {
        *("filter", "learn_bpe", "apply_bpe", "preprocess"),
        *("train", "export", "translate", "score", "report"),
    }


def test_an_edited_corpus_replaces_every_job_and_a_touched_one_none(cluster, project):
    project.run("data", *SLURM)
    before = cluster.queue()
    corpus = project.folder / "demo/corpus.en"
    corpus.touch()
    assert "Queued 0 jobs" in project.run("data", *SLURM)
    corpus.write_bytes(corpus.read_bytes().replace(b"a", b"e"))
    project.run("data", *SLURM)
    assert set(cluster.queue()) == set(before)
    assert not set(cluster.queue().values()) & set(before.values())


def test_new_data_cancels_a_training_that_would_read_it(cluster, finished):
    finished.configure(train={"steps": 7})
    finished.run(*SLURM)
    finished.configure(filter={"max_tokens": 12})
    assert "Cancelled" in finished.run("data", *SLURM)
    assert rules(cluster.queue()) == {"filter", "learn_bpe", "apply_bpe", "preprocess"}


def test_a_changed_request_reaches_the_job_that_is_waiting(cluster, project):
    project.run("data", *SLURM)
    before = cluster.queue()
    overrides = ("--set-resources", "learn_bpe:mem_mb=901", "learn_bpe:runtime=2h")
    project.run("data", *SLURM, *overrides, "--set-threads", "learn_bpe=5")
    assert cluster.queue("%m %l %C")["learn_bpe-500"] == "901M 2:00:00 5"
    assert cluster.queue()["split"] == before["split"]


def test_placement_keys_reach_slurm_and_gpu_jobs_inherit_some(cluster, project, trainer):
    project.configure(
        train={"gpus": 1},
        cluster={
            "account": "nmt",
            "qos": "long",
            "partition": ["cpu", "gpu"],
            "sbatch": ["--nice=7"],
            "gpu": {"constraint": "p100", "nodelist": "g2"},
        },
    )
    project.run(*SLURM)
    jobs = cluster.queue("%a %q %P %y %f %n")
    assert jobs.pop("train-baseline") == jobs.pop("gpu_trial-baseline") == "nmt long gpu 7 p100 g2"
    assert {job.strip() for job in jobs.values()} == {"nmt long cpu,gpu 7 (null)"}


def test_a_refused_job_takes_back_its_submission_and_costs_nothing(cluster, finished):
    finished.configure(translate={"beam": 2})
    finished.run(*SLURM)
    before = cluster.queue()
    finished.configure(seed=2, train={"gpus": 1}, cluster={"gpu": {"account": "nobody"}})
    output = finished.fails(*SLURM)
    assert "refuses the job train-baseline" in output
    assert "Invalid account" in output
    assert cluster.queue() == before
    assert (finished.model / "model.pt").exists()
    assert {"split", "train"} <= finished.would_run()
    finished.configure(seed=1)
    assert finished.would_run() == {"translate", "score", "report"}


@pytest.mark.parametrize(
    ("settings", "flags", "words"),
    [
        ({"partition": "nowhere"}, (), "invalid partition"),
        ({}, ("--set-resources", "train-baseline:mem_mb=900"), "Did you mean `train`?"),
        ({}, ("--set-resources", "split:time=90"), "split:time would have no effect"),
        ({}, ("--set-resources", "learn_bpe:mem_mb=0"), "at least 1 for `mem_mb`"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(cluster, project, settings, flags, words):
    project.configure(cluster=settings)
    assert words in project.fails("data", *SLURM, *flags)
    assert not cluster.queue()


def test_check_false_leaves_it_to_slurm(cluster, project):
    project.configure(check=True, cluster={"partition": "short"})
    project.run("data", *SLURM, "--config", "check=false", "--set-resources", "split:runtime=3")
    assert cluster.queue("%P %l")["split"] == "short 3:00"


def test_a_changed_partition_moves_the_waiting_jobs(cluster, project):
    project.run("data", *SLURM)
    before = cluster.queue()
    project.configure(cluster={"partition": "gpu"})
    project.run("data", *SLURM)
    assert cluster.queue("%P") == dict.fromkeys(before, "gpu")


def test_a_local_run_is_refused_while_jobs_use_its_files(cluster, project):
    project.run("data", *SLURM)
    assert "nmtflow cancel" in project.fails("data", "--cores", "1")
    assert not (project.results / "data/stats.json").exists()


def test_a_copied_project_leaves_the_originals_jobs_alone(cluster, project, tmp_path):
    project.run("data", *SLURM)
    original = set(cluster.everything().values())
    copy = project.copy_to(tmp_path / "copy")
    copy.configure(seed=2)
    copy.run("data", *SLURM)
    both = set(cluster("squeue", "-h", "-o", "%i").split())
    assert original < both
    assert len(both) == 2 * len(original)


def test_a_folder_that_was_renamed_under_its_jobs_is_refused(cluster, project):
    project.run("data", *SLURM)
    before = cluster.queue()
    project.folder = project.folder.rename(project.folder.with_name("renamed"))
    assert "scancel" in project.fails("data", *SLURM)
    assert cluster.queue() == before


def test_a_language_without_rules_is_warned_of_at_submission(cluster, project):
    sides = {"source": "demo/corpus.et", "target": "demo/corpus.en"}
    project.configure(source="tr", corpora=[sides])
    assert "no rules for `tr`" in project.run("data", *SLURM)


def test_requests_follow_a_torch_that_the_submission_has_only_just_built(cluster, project, trainer):
    expected = project.jobs("plan")["export-baseline"]["mem_mb"]
    with (project.folder / "Snakefile").open("a") as snakefile:
        snakefile.write(
            "project.requests.cuda_torch = not project.requests.cuda_torch  # As guessed before.\n"
        )
    project.run(*SLURM)
    assert cluster.queue("%m")["export-baseline"] == f"{expected}M"
