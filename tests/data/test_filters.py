"""The filters under `clean` that judge whether a pair's sides belong together."""

import random
from pathlib import Path

import numpy as np
import pytest

from nmtflow.config.load import load
from nmtflow.data.clean import filters, scores
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.scores import batches
from nmtflow.data.clean.split import split
from nmtflow.data.fetch.find import find_corpora
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines

LANGUAGES = ["et", "en"]


def corpus(pairs, **clean):
    Path("a.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    config = load({"source": "et", "target": "en", "corpora": "a.tsv", "clean": clean})
    return config, find_corpora(config).train


def cleaned(config, corpora, counts=None, **scored):
    """The sources that are left, and the stats."""
    files = Path("out/work/pairs"), Path("out/work/contents")
    concatenate(corpora, *LANGUAGES, *files)
    found, stats = find_corpora(config), Path("out/stats.json")
    split(*files, found, *LANGUAGES, counts or {}, 1, config.clean, stats, **scored)
    return sorted(read_lines(Path("out/split/train.et"))), read_json(stats)


@pytest.mark.parametrize(
    ("source", "target", "disagree"),
    [
        ("Lehekülg 12", "Page 13", True),
        ("Aastal 2019", "Last year", True),
        ("Vaata https://a.ee/x.", "See https://b.ee/x", True),
        ("Vaata www.a.ee", "Look there", True),
        ("Vaata (https://a.ee/x1/).", "See https://a.ee/x1, please", False),
        ("1 234 567,5 eurot", "EUR 1,234,567.50", False),
        ("2 000 000 inimest", "2 million people", False),
        ("05.03.2020", "5 March 2020", False),
        ("3 kassi", "Three cats", False),
        ("kell 15.30", "at 3:30 p.m.", False),
        ("kell 22", "at 10 pm", False),
        ("à 15h30", "at 3.30", False),
        ("Lehekülg 15", "Page 3", True),
        ("١٩٨٤ و ２５", "1984 and 25", False),
        ("1 2 3", "3, 2, 1", False),
    ],
)
def test_numbers_and_urls(source, target, disagree):
    assert filters.disagree(source, target) == filters.disagree(target, source) == disagree
    pairs = [(source, target), ("Tere", "Hello")]
    _, stats = cleaned(*corpus(pairs, drop_mismatched=True))
    assert stats["corpora"]["a"]["dropped"] == ({"mismatched": 1} if disagree else {})


def test_the_threshold_is_applied_to_stored_scores_and_halved_for_short_pairs():
    long = {f"See on lause {n}": n / 10 + 0.01 for n in range(10)}
    given = long | {"Ava": 0.3, "Sule": 0.2}
    config, corpora = corpus([(each, each.upper()) for each in given], min_similarity=0.5)
    paths = [Path(f"{shard}.npz") for shard in (1, 2, 3)]
    for shard, path in enumerate(paths, 1):
        own = batches(corpora, LANGUAGES, shard, 3)
        scores.write(path, ((b.keys, np.float32([given[s] for s in b.sources])) for b in own))
    kept, stats = cleaned(config, corpora, {"test": 2}, similarities=paths)
    drawn = list(read_lines(Path("out/split/test.et")))
    assert sorted(kept + drawn) == ["Ava", *list(long)[5:]]
    spread = stats["corpora"]["a"]["similarity"]
    assert sum(spread["counts"]) == 12 and spread["counts"][18] == 1
    assert [[e["source"][-1] for e in spread[side]] for side in ("below", "above")] == [
        ["4", "3", "2"],
        ["5", "6", "7"],
    ]
    with pytest.raises(UserError, match="not those of these corpora"):
        cleaned(config, corpora, similarities=paths[:1])


def test_a_command_gets_every_pair_as_text():
    pairs = [(f"$(date) õ{n}", "x" * (n % 3 + 1)) for n in range(5000)]
    config, corpora = corpus(pairs, command="tee seen | awk -F'\\t' '{print (length($2) > 1)}'")
    scores.run(corpora, LANGUAGES, config.clean.command, answers := Path("answers.npz"))
    assert Path("seen").read_text() == Path("a.tsv").read_text()
    kept, stats = cleaned(config, corpora, answers=[answers])
    assert kept == sorted(source for source, target in pairs if target != "x")
    assert stats["corpora"]["a"]["dropped"] == {"command": 1667}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("echo oh no >&2; exit 3", "failed with status 3:\noh no"),
        ("no-such-program | sed s/.*/1/", "status 127:\n.*no-such-program"),
        ("echo 1", "gave 1 answers for 2 pairs"),
        ("echo 1; echo 1; echo 0", "gave 3 answers for 2 pairs"),
        ("echo 1; echo 0.7", "wrote '0.7' on line 2"),
    ],
)
def test_a_command_that_fails_or_miscounts_is_an_error(text, message):
    with pytest.raises(UserError, match=message):
        scores.run(corpus([("a", "b"), ("c", "d")])[1], LANGUAGES, text, Path("answers.npz"))
    assert not Path("answers.npz").exists()


@pytest.mark.parametrize(("share", "warned"), [(0, []), (0.05, []), (0.2, ["20%"]), (0.4, ["40%"])])
def test_a_fifth_of_mismatched_pairs_is_seen_without_a_model(share, warned):
    draw = random.Random(1)
    lengths = [draw.lognormvariate(2.8, 0.5) for _ in range(3000)]
    others = [draw.choice(lengths) if draw.random() < share else n for n in lengths]
    pairs = [
        (f"õ{row}" + " sõna" * int(n), "x" + " words" * int(m * draw.lognormvariate(0, 0.15)))
        for row, (n, m) in enumerate(zip(lengths, others, strict=True))
    ]
    warnings = cleaned(*corpus(pairs))[1]["warnings"]
    assert [each.split()[2] for each in warnings if "look mismatched" in each] == warned
