import math

import pytest

from nmtflow.cluster.partitions import Node, parse, ranked
from nmtflow.sizing.request import Request

SINFO = [
    "CLUSTER: big",
    "debug|up|30:00|64|250000|gpu:a100:4(S:0-1)",
    "main*|up|2-00:00:00|32+|120000+|(null)",
    "old-gpu|down|infinite|16|60000|gpu:2",
    "gpu|up|8-00:00:00|24|90000|gpu:tesla-smx2:2(S:0,1),gpu:p100:1,shard:gpu:8",
    "gpu|up|8-00:00:00|48|180000|gpu:a100_1g.10gb:7",
    "long|up|14-12:30:00|32|120000|tmpdisk:100",
    "closed|drain|infinite|8|8000|gpu:8",
]


def test_sinfo_is_read_as_sites_print_it():
    found = {partition.name: partition for partition in parse(SINFO)}
    assert {name: each.minutes for name, each in found.items()} == {
        "debug": 30,
        "main": 2880,
        "old-gpu": math.inf,
        "gpu": 11520,
        "long": 20910,
    }
    assert found["gpu"].nodes == {Node(24, 90000, 3), Node(48, 180000, 7)}
    assert [name for name, each in found.items() if each.default] == ["main"]
    assert [name for name, each in found.items() if not each.has_gpus] == ["main", "long"]


@pytest.mark.parametrize(
    ("asked", "liked", "best"),
    [
        (Request(1, 500, 10), [], "main"),
        (Request(1, 500, 5000), [], "long"),
        (Request(1, 150_000, 60), [], "gpu"),
        (Request(1, 500, 60, gpus=1), ["main"], "gpu"),
        (Request(1, 500, 10, gpus=1), ["gpu"], "gpu"),
        (Request(1, 500, 20_000, gpus=1), [], "old-gpu"),
    ],
)
def test_the_best_partition_for_a_request(asked, liked, best):
    assert ranked(parse(SINFO), asked, liked)[0].name == best
