"""Several processes, on gloo. tests/slurm/test_allocation.py has several nodes."""

import json
import os
import time
from pathlib import Path

import pytest
from trainings import PAIRS

from nmtflow.train import topology
from nmtflow.train.topology import Topology, shard

NO_DROPOUT = {"dropout": [0], "accum_count": 3, "batch_size": 96}
RECORD = """
real = updater.Updater.update
def train(self, number, batches):
    real_tokens = [piece["source_pairs"] > 0 for piece in batches.passes]
    rows = [
        piece["source"][(piece["source_positions"] < 2) & is_real].reshape(-1, 2).tolist()
        for piece, is_real in zip(batches.passes, real_tokens)
    ]
    rows = sum(rows, [])
    seen = [rows, batches.epochs_after, sorted(os.sched_getaffinity(0)), torch.get_num_threads()]
    print(json.dumps(seen), file=open(f"rank-{self._group.rank}", "a"), flush=True)
    return real(self, number, batches)
updater.Updater.update = train
"""


def in_rank(rank, action):
    return f"at(5, lambda: torch.distributed.get_rank() == {rank} and {action})"


def test_two_processes_see_different_pairs_which_cover_the_corpus(training):
    training.train(first=RECORD, gpus=2, threads=8, steps=25)
    seen = [
        [json.loads(line) for line in (training.folder / f"rank-{rank}").read_text().splitlines()]
        for rank in (0, 1)
    ]
    # The first two words name a pair.
    first, second = (
        [tuple(row[:2]) for rows, epochs, *_ in steps if epochs <= 1 for row in rows]
        for steps in seen
    )
    assert len({*first, *second}) == len(first) + len(second) == PAIRS
    assert abs(len(first) - len(second)) < 25
    (*_, own, threads), (*_, others, _) = seen[0][0], seen[1][0]
    assert threads <= len(own)
    assert not set(own) & set(others) or len(topology.available_cores()[1]) == 1
    assert "will mostly wait for the others" in training.log
    assert "256 tokens a step (128 for each process)" in training.log


def test_the_steps_are_the_same_for_any_number_of_processes(training, other):
    other.train(options=NO_DROPOUT, steps=12)
    for gpus, steps in ((2, 4), (1, 8), (4, 12)):
        training.train(options=NO_DROPOUT, gpus=gpus, steps=steps)
    assert "Going on from step 8" in training.log
    for curve in ("train", "dev"):
        ours, theirs = (
            [p["loss"] for p in t.read("progress.json")[curve]] for t in (training, other)
        )
        assert ours == pytest.approx(theirs, rel=1e-4)


def test_all_stop_when_one_sees_the_deadline_and_go_on_exactly(training, other):
    other.train(gpus=2, steps=12)
    late = {"first": in_rank(1, "time_passes(10**6)"), "deadline": time.time() + 10**6}
    assert training.attempt(gpus=2, steps=12, **late).status == os.EX_TEMPFAIL
    training.train(gpus=2, steps=12)
    assert training.outcome() == other.outcome()


def test_all_stop_early_together(training):
    stuck = {"learning_rate": 0, "valid_steps": 2, "early_stopping": 1}
    assert "stopped at step 4" in training.train(gpus=2, options=stuck)


def test_a_process_with_no_pair_in_a_step_keeps_up(training):
    options = {"batch_type": "sents", "batch_size": 1, "model_dtype": "fp16", "valid_steps": 99}
    training.train(gpus=2, steps=3, options=options)


@pytest.mark.parametrize("first", ["at(5, kill)", in_rank(0, "kill()"), in_rank(1, "kill()")])
def test_killed_processes_fail_the_job(training, first):
    assert "was killed by signal 9" in training.fails(gpus=2, first=first)


def test_one_process_s_fault_is_the_one_reported(training):
    nan = "setattr(updater.Updater, '_run', lambda *_: torch.tensor([torch.nan, 1, 1]))"
    assert "the loss is no longer a number" in training.fails(gpus=2, first=in_rank(1, nan))


def test_a_process_that_hangs_ends_the_job_with_the_cause(training):
    first = """
from nmtflow.train import distributed, train
def hang():
    distributed.PATIENCE_SECONDS = distributed._PATIENCE_IN_STEPS = 1
    time.sleep(600 * torch.distributed.get_rank())
distributed.PATIENCE_SECONDS = 100
train.Watchdog = lambda _: distributed.Watchdog(torch.distributed.get_rank() == 0)  # As on GPUs.
at(5, hang)
"""
    said = training.fails(gpus=2, first=first)
    assert "seconds in step 5: one of its processes, GPUs, disks or network links" in said


@pytest.mark.parametrize(("signal", "status"), [(9, -9), (15, 143)])
def test_no_process_outlives_a_killed_job(training, signal, status):
    first = "at(5, lambda: print(os.getpid(), file=open('ids', 'a'), flush=True))\n"
    first += in_rank(0, f"time.sleep(1) is os.kill(os.getppid(), {signal})").replace("at(5", "at(6")
    assert training.attempt(gpus=2, steps=10**6, first=first).status == status
    for process in (training.folder / "ids").read_text().split():
        patience = time.monotonic() + 60
        while Path(f"/proc/{process}/exe").exists():
            assert time.monotonic() < patience
            time.sleep(0.1)


@pytest.mark.parametrize("processes", range(1, 10))
@pytest.mark.parametrize("batches", [1, 2, 6, 12])
def test_shares_are_equal_and_cover_a_step(batches, processes):
    step = [list(range(100 * n, 100 * n + 100)) for n in range(batches)]
    shares = [shard(step, rank, processes) for rank in range(processes)]
    rows = [[row for piece in pieces for row in piece] for pieces in shares]
    assert [row for own in rows for row in own] == list(range(100 * batches))
    assert max(map(len, rows)) - min(map(len, rows)) <= 1
    assert max(map(len, shares)) <= batches // processes + 2


def test_loader_workers_follow_the_cpus():
    assert [Topology(2, 1, "auto").loader_workers(n) for n in (1, 2, 4, 6, 64)] == [0, 0, 1, 2, 4]
    assert Topology(2, 1, "cpu").loader_workers(8) == 0


def test_only_a_small_share_gets_a_warning():
    assert Topology(4, 3, "auto").warning(24576, "tokens") is None
    assert "at most 12" in Topology(8, 2, "auto").warning(24576, "tokens")


def test_only_processes_with_the_same_cores_divide_them():
    cores = [[0, 4], [1, 5], [2, 6], [3, 7]]
    everyones = [("a", cores), ("b", cores), ("a", cores), ("a", [[8]]), ("a", [[8]])]
    own = [topology.own_cores(everyones, rank) for rank in range(5)]
    assert own == [cores[:2], cores, cores[2:], [[8]], [[8]]]
