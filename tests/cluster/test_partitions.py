from nmtflow.cluster.partitions import parse

PARTITIONS = [
    "CLUSTER: big",
    "PartitionName=debug Default=NO MaxTime=00:30:00 MaxNodes=2 State=UP QoS=quick",
    "PartitionName=main Default=YES MaxTime=2-00:00:00 MaxMemPerNode=UNLIMITED State=UP QoS=N/A",
    "PartitionName=old MaxTime=UNLIMITED State=DOWN",
    "PartitionName=gpu MaxTime=14-12:30:00 State=UP",
    "PartitionName=closed MaxTime=UNLIMITED State=DRAIN",
]
NODES = [
    "debug|d1|64|250000|gpu:a100:4(S:0-1)|(null)",
    "main|m1|32+|120000+|tmpdisk:100|intel,avx512",
    "old|o1|16|60000|gpu:2|(null)",
    "gpu|g1|24|90000|gpu:tesla-smx2:2(S:0,1),gpu:p100:1,shard:gpu:8|(null)",
    "gpu|g2|48|180000|gpu:a100_1g.10gb:7|(null)",
    "closed|c1|8|8000|gpu:8|(null)",
]
FOUND = {partition.name: partition for partition in parse(PARTITIONS, NODES)}


def test_limits_are_read_as_sites_print_them():
    assert {name: each.limits for name, each in FOUND.items()} == {
        "debug": {"minutes": 30, "nodes": 2},
        "main": {"minutes": 2880},
        "old": {},
        "gpu": {"minutes": 20910},
    }
    assert [name for name, each in FOUND.items() if each.default] == ["main"]
    assert [name for name, each in FOUND.items() if not each.up] == ["old"]


def test_so_are_gpus():
    assert [node.gpus for node in FOUND["gpu"].nodes] == [
        {"tesla-smx2": 2, "p100": 1},
        {"a100_1g.10gb": 7},
    ]
    assert [name for name, each in FOUND.items() if not each.has_gpus] == ["main"]


def test_a_constraint_is_read_as_slurm_reads_it():
    [node] = FOUND["main"].nodes
    assert all(map(node.has, ["intel", "amd|intel", "intel&avx512", "[rack1|rack2]"]))
    assert not any(map(node.has, ["amd", "intel&gpu"]))
