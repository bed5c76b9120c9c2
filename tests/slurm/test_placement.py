"""Requests, held against what the test cluster really offers."""

import pytest
from sites import job

from nmtflow.cluster.gpus import has_gpus
from nmtflow.cluster.site import Site, violations
from nmtflow.config.cluster import Cluster


@pytest.mark.parametrize(
    ("keys", "asked", "words"),
    [
        (
            {},
            job(gpus=5, threads=15, mem_mb=30_000, least_mb=20_000),
            "5 GPUs a node, but the partition gpu can give it 2",
        ),
        ({}, job(gpus=1, nodes=3), "3 nodes, but the partition gpu can give it 2"),
        ({}, job({"threads"}, threads=9), "9 CPUs"),
        ({}, job({"mem_mb"}, mem_mb=100_000), "gpu: 2 nodes of up to 8 CPUs, 16,000 MB and 2 GPUs"),
        ({}, job(mem_mb=30_000, least_mb=20_000), "needs about 20,000 MB"),
        ({"partition": "short"}, job({"minutes"}, minutes=3), "short can give it 2"),
        ({"account": "nmt", "qos": "brief"}, job({"minutes"}, minutes=11), "QOS brief can give it"),
        ({"partition": "cpus"}, job(), "Did you mean `cpu`?"),
        ({"gpu_type": "a100"}, job(gpus=1), "Choose from: tesla."),
        ({"account": "mnt"}, job(), "Choose from: nmt, root."),
        ({"account": "nmt", "qos": "lung"}, job(), "Did you mean `long`?"),
        ({"gpu": {"constraint": "a100"}}, job(gpus=1), "Its features are: p100, v100."),
        ({"gpu": {"partition": "cpu"}}, job(gpus=1), "the partition cpu can give it 0"),
        ({"nodelist": "c2"}, job(), "matches `nodelist: c2`"),
        ({"sbatch": "--reservation=course"}, job(), "reservation is invalid"),
    ],
)
def test_what_cannot_be_had_is_refused_with_what_can(cluster, keys, asked, words):
    [objection] = violations(Site(Cluster(**keys), check=True), [asked, asked])
    assert words in str(objection)


@pytest.mark.parametrize(
    ("keys", "asked", "arguments"),
    [
        ({}, job(), "--partition=cpu"),
        ({}, job(mem_mb=9000, least_mb=7000), "--partition=cpu --mem=8000M"),
        ({}, job(mem_mb=12_000, least_mb=9000), "--partition=gpu --mem=12000M"),
        ({"partition": "short"}, job(minutes=6), "--partition=short --time=2"),
        ({"partition": "cpu"}, job(gpus=2, nodes=2), "--partition=gpu --nodes=2 --gres=gpu:2"),
        ({"gpu_type": ["a100", "tesla"]}, job(gpus=1), "--gres=gpu:tesla:1"),
        ({"nodelist": "g[1-2]"}, job(), "--partition=gpu --nodes=1"),
    ],
)
def test_a_job_goes_where_it_fits_and_only_our_margin_shrinks(cluster, keys, asked, arguments):
    site = Site(Cluster(**keys), check=True)
    assert not violations(site, [asked])
    assert set(arguments.split()) <= set(site.resolve(asked).arguments)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, True),
        ({"partition": "cpu"}, True),
        ({"gpu": {"partition": "cpu"}}, False),
        ({"gpu": {"nodelist": "c1"}}, False),
        ({"gpu": {"partition": "gup"}}, True),  # The checks will name that mistake.
    ],
)
def test_whether_a_training_could_get_a_gpu(cluster, keys, expected):
    assert has_gpus(Cluster(**keys)) == expected
