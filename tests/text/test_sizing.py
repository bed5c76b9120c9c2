import pytest

from nmtflow.config.schema import Config
from nmtflow.sizing.text import SHARD_BYTES, requests, shard_count


def config(merges=30_000):
    return Config(source="et", target="en", corpora=["corpus"], bpe={"merges": merges})


@pytest.mark.parametrize(
    ("size", "shards"), [(0, 1), (SHARD_BYTES, 1), (SHARD_BYTES + 1, 2), (5 * SHARD_BYTES, 5)]
)
def test_only_a_large_corpus_is_sharded(size, shards):
    assert shard_count(size) == shards


def test_19_million_pairs_ask_for_no_more_than_4_gb():
    asked = requests(config(), 19_000_000 * 300).values()
    assert max(request.mem_mb for request in asked) <= 4000
    assert max(request.threads for request in asked) <= 4


def test_merges_that_a_corpus_cannot_give_cost_nothing():
    assert requests(config(10**9), 300_000) == requests(config(10**6), 300_000)
