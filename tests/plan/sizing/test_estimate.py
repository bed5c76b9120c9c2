import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from workloads import workload

from nmtflow.cluster import history
from nmtflow.data.corpora import Corpora
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.plan.corpora import SHARD_BYTES, Files
from nmtflow.plan.requests import request
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.formula import fitted
from nmtflow.plan.steps import STEPS
from nmtflow.runtime import cuda as cards
from nmtflow.runtime import meter
from nmtflow.runtime.files import read_json, write_json
from nmtflow.runtime.locations import bundled, user_state

CORPUS = Profile(500, 12, 2, 76, 4, 50, 2.5, 30, 28, 0.0002, 0.6)
TINY = {"preset": "tiny", "steps": 50_000}


def estimate(rule, corpus=CORPUS, cluster="here", cuda=False, gpus=(), **settings):
    return request(
        STEPS[rule], workload(corpus, **settings), cluster, history.load(cluster), cuda, gpus
    )


def ran(found, rule, mb=1, seconds=1, started=1, **changes):
    """Learns from a job that used these multiples of what its formula expected."""
    record = {"format": meter.FORMAT, "rule": rule, "asked": asdict(found.request)}
    record |= {"peak_mb": mb * found.basis["mb"], "seconds": seconds * found.basis["seconds"]}
    record |= {"basis": found.basis, "started": started, "cpu_seconds": 1}
    write_json(Path("usage/job.json"), record | {"status": 0, "rehearsal": False} | changes)
    history.update(Path("usage"))


def benchmark(script, *words):
    command = [sys.executable, bundled("benchmarks") / script, *words]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("size", "shards"), [(0, 1), (SHARD_BYTES, 1), (SHARD_BYTES + 1, 2), (5 * SHARD_BYTES, 5)]
)
def test_only_a_large_corpus_is_sharded(size, shards, monkeypatch):
    monkeypatch.setattr(Corpora, "text_bytes", lambda _: size)
    assert Files.of(Corpora(), Languages("et", "en")).shards == shards


def test_the_coefficients_are_those_that_the_measurements_give():
    benchmark("fit.py", "--output", "fitted.json")
    again = read_json(Path("fitted.json"))
    assert again.keys() == fitted().keys()
    for rule, sums in fitted().items():
        for name, coefficients in sums.items():
            assert again[rule][name] == pytest.approx(coefficients, rel=0.02), rule


def test_requests_are_within_bounds_on_runs_that_the_fit_has_not_seen():
    def runs(name):
        return list(map(json.loads, (bundled("benchmarks") / name).read_text().splitlines()))

    held_out, seen = runs("measurements_held_out.jsonl"), runs("measurements.jsonl")
    assert not [run for run in held_out if run["profile"] in (each["profile"] for each in seen)]
    measured = {rule for run in held_out for rule, *_ in run["jobs"]}
    assert measured >= fitted().keys() - {"stage_text", "compare"}
    assert benchmark("fit_held_out.py").count("| `") == sum(len(run["jobs"]) for run in held_out)


def test_packing_vocabulary_and_line_length_all_count():
    plain, packed = (estimate("concatenate", replace(CORPUS, bz2=size)) for size in (0, 500))
    assert packed.basis["seconds"] > 2 * plain.basis["seconds"]
    wide = replace(CORPUS, words=10, word_bytes=120, word_characters=112)
    assert estimate("learn_bpe", wide).least_mb > 2.5 * estimate("learn_bpe").least_mb
    long_lines = replace(CORPUS, pairs=0.5)
    assert estimate("translate", long_lines).basis["seconds"] > (
        1.5 * estimate("translate").basis["seconds"]
    )


def test_a_torch_for_cuda_costs_memory_in_each_process_on_a_cpu_too():
    train = TINY | {"gpus": 2, "device": "cpu"}
    rules = [name for name, step in STEPS.items() if not (step.stage and step.stage.per_text)]
    rules = set(rules) - {"score_comet", "translate_shard"}  # Their costs follow from other models.
    plain, cuda = ({r: estimate(r, cuda=c, train=train) for r in rules} for c in (False, True))
    more = {rule: cuda[rule].least_mb - plain[rule].least_mb for rule in plain}
    assert {rule: mb for rule, mb in more.items() if mb} == {"train": 3 * 380, "export": 380}


def test_only_a_long_job_gets_more_threads():
    small = Profile(*(value / 500 for value in asdict(CORPUS).values()))
    assert [estimate("tokenize", each).request.threads for each in (small, CORPUS)] == [1, 2]


def test_merges_that_a_corpus_cannot_give_cost_nothing():
    for rule in ("learn_bpe", "train"):
        many, more = (estimate(rule, bpe={"merges": count}) for count in (10**7, 10**9))
        assert many.request == more.request


def test_a_gpu_training_follows_its_steps_model_and_gpus():
    def asked(**train):
        return estimate("train", train={"preset": "base", "steps": 100_000} | train).request

    one = asked()
    assert (one.gpus, one.threads) == (1, 3)
    assert asked(steps=200_000).minutes == pytest.approx(2 * one.minutes, rel=0.05)
    assert asked(preset="big").minutes > 2 * one.minutes
    assert asked(gpus=2).minutes < 0.7 * one.minutes
    assert asked(gpus=2).mem_mb > 2 * one.mem_mb
    assert asked(options={"num_workers": 6}).threads == 7


def on_cards(*names):
    return estimate("train", gpus=list(map(cards.named, names)), train={"preset": "big"})


def test_a_trainings_time_follows_the_slowest_type_of_gpu_that_it_may_get():
    assert gpu.SPEEDS.keys() == cards._CARDS.keys()
    names = ("h100", "a100", "a100_3g.40gb", "v100")
    h100, a100, sliced, v100 = (on_cards(name).request.minutes for name in names)
    assert h100 < a100 < sliced < v100 and 3 * h100 < v100
    assert on_cards("h100", "v100").request.minutes == on_cards().request.minutes == v100


def test_a_measured_speed_counts_only_for_its_type_of_gpu():
    h100, a100 = on_cards("h100"), on_cards("a100")
    ran(h100, "train", seconds=0.5, share=1)
    assert on_cards("NVIDIA H100 80GB HBM3").request.minutes < 0.55 * h100.request.minutes
    assert on_cards("a100").request == a100.request


@pytest.mark.parametrize("value", ["wide", None, [], -1, 1e300, {"a": 1}])
def test_a_bad_option_is_left_for_the_trainer_to_refuse(value):
    options = dict.fromkeys(["hidden_size", "batch_size", "valid_steps", "num_workers"], value)
    assert estimate("train", train=TINY | {"options": options}).request.mem_mb > 0


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_repeated_job_asks_for_little_more_than_it_used(factor):
    first = estimate("learn_bpe")
    ran(first, "learn_bpe", mb=factor, seconds=20)
    second = estimate("learn_bpe")
    assert 0.8 < factor * first.basis["mb"] / second.request.mem_mb < 0.92
    assert 2 < 60 * second.request.minutes / (20 * first.basis["seconds"]) < 4
    assert (first.source, second.source) == ("formula", "history of 1 job")
    assert estimate("learn_bpe", cluster="elsewhere").request == first.request
    assert estimate("apply_bpe").source == "formula"


@pytest.mark.parametrize(("factor", "least", "most"), [(0.3, 0.78, 0.9), (2, 1.5, 2)])
def test_another_corpus_raises_a_request_readily_and_lowers_it_warily(factor, least, most):
    other = replace(CORPUS, words=2.8, word_characters=31)
    before = estimate("learn_bpe", other).least_mb
    ran(estimate("learn_bpe"), "learn_bpe", mb=factor)
    assert least < estimate("learn_bpe", other).least_mb / before < most


def test_a_job_killed_at_its_limit_gets_more_next_time():
    first = estimate("split")
    ran(first, "split", status=None, peak_mb=first.request.mem_mb, seconds=0.1)
    second = estimate("split").request
    assert second.mem_mb > 1.3 * first.request.mem_mb
    assert second.minutes == first.request.minutes


@pytest.mark.parametrize(
    "changes",
    [
        {"status": 1},
        {"rehearsal": True},
        {"asked": {"threads": 9, "mem_mb": 9000, "minutes": 90}},
        {"peak_mb": "much"},
        {"basis": None},
    ],
    ids=str,
)
def test_what_is_no_fair_measurement_teaches_nothing(changes):
    first = estimate("learn_bpe")
    ran(first, "learn_bpe", mb=0.5, **changes)
    assert estimate("learn_bpe") == first


def test_part_of_a_training_tells_how_long_all_of_it_takes():
    first = estimate("train", train=TINY)
    ran(first, "train", seconds=0.3, share=0.1, status=75)
    assert estimate("train", train=TINY).least_minutes == pytest.approx(
        3 * first.least_minutes, rel=0.05
    )


def test_the_history_survives_a_damaged_file_and_stays_small():
    first = estimate("split")
    ran(first, "split", mb=2)
    (path,) = user_state().rglob("*.json")
    path.write_text('{"format": 1, "less')
    assert estimate("split") == first
    for started in range(30):
        ran(first, "split", mb=2, started=started)
    assert len(list(user_state().rglob("*.json"))) == 1
    assert [lesson.started for lesson in history.load("here")] == [29, 28, 27, 26, 25]
