import io
import random
import tarfile

import pytest
from data.support import (
    PACKERS,
    PAIRS,
    as_tsv,
    read,
    read_stats,
    refusal,
    sentences,
    side,
    tarred,
    write,
    write_pairs,
    zipped,
)

from nmtflow.data import archives

SIDES = {"./d/c.et": side(PAIRS, 0), "./d/c.en": side(PAIRS, 1), "d/README": "", "d/._c.et": "x"}
LARGE = sentences(3000)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("c.tar", bytes), ("c.tgz", PACKERS["gz"]), ("download", PACKERS["gz"])]
    + [(f"c.tar.{each}", PACKERS[each]) for each in ("gz", "bz2", "xz", "zst")],
)
def test_it_gives_the_pairs_of_the_two_files(name, pack):
    members = {"c.en": side(LARGE, 1), "LICENSE": "Free.", "c.et": side(LARGE, 0)}
    assert read(write(name, pack(tarred(members)))) == LARGE


def test_in_a_folder_it_is_read_with_the_rest():
    write_pairs("raw/a", LARGE[:3])
    write("raw/b.tar.gz", PACKERS["gz"](tarred(SIDES | {"more.tsv.gz": PACKERS["gz"](b"x\ty\n")})))
    write("raw/backup.tgz", PACKERS["gz"](tarred({"notes.md": "None.", "run.sh": "true"})))
    write("raw/script.tar", tarred({"run.sh": "echo a,b"}))
    assert read("raw") == [*LARGE[:3], *PAIRS, ("x", "y")]
    assert list(read_stats()["corpora"]) == ["a", "b/c", "b/more"]


def test_one_file_in_it_may_be_a_table_or_a_side():
    assert read(write("c.tar.bz2", PACKERS["bz2"](tarred({"c.tsv": as_tsv(PAIRS)})))) == PAIRS
    names = [write(f"{n}.tar", tarred({"text": side(PAIRS, n)})) for n in (0, 1)]
    assert read([dict(zip(["source", "target"], names, strict=True))]) == PAIRS
    write("0.tar", tarred(SIDES))
    assert "a tar of 2 files" in refusal([{"source": "0.tar", "target": "1.tar"}])


def test_a_link_stands_for_its_file():
    with tarfile.open(fileobj=(buffer := io.BytesIO(tarred(SIDES))), mode="a") as archive:
        for code, kind, to in (("et", tarfile.SYMTYPE, "c.et"), ("en", tarfile.LNKTYPE, "d/c.en")):
            info = tarfile.TarInfo(f"d/linked.{code}")
            info.type, info.linkname = kind, to
            archive.addfile(info)
    assert read(write("c.tar", buffer.getvalue())) == PAIRS * 2


@pytest.mark.parametrize(("count", "size", "shuffled"), [(150, 10, True), (12, 3000, False)])
def test_many_members_take_few_passes(monkeypatch, count, size, shuffled):
    members = [
        (f"{n:03}.{c}", side(LARGE[:size], s))
        for n in range(count)
        for s, c in enumerate(["et", "en"])
    ]
    if shuffled:
        random.Random(0).shuffle(members)
    whole = tarred(dict(members))
    write("c.tgz", PACKERS["gz"](whole))
    streams, real = [], archives.DECOMPRESSORS["gz"]

    def counted(path):
        stream = real(path)
        seek = stream.seek
        stream.seek = lambda to, *more: (streams.append(to - stream.tell()), seek(to, *more))[1]
        stream.tell = lambda: seek(0, 1)
        return stream

    monkeypatch.setitem(archives.DECOMPRESSORS, "gz", counted)
    assert read("c.tgz") == LARGE[:size] * count
    assert streams and min(streams) >= 0 and sum(streams) < 3 * len(whole)


WHOLE = tarred({"a.tsv": as_tsv(PAIRS), "b.tsv": as_tsv(LARGE)})
PACKED = PACKERS["gz"](WHOLE)


@pytest.mark.parametrize(
    "content",
    [
        WHOLE[:1024],  # Between two members, where tarfile sees an end.
        WHOLE[:1100],
        WHOLE[:5000],
        WHOLE[:1024] + b"x" * 512 + WHOLE[1536:],
        WHOLE + WHOLE,
        PACKED[:-4],
        PACKED[: len(PACKED) // 2],
        PACKED[:-8] + bytes(8),
    ],
    ids=range(8),
)
def test_damage(content):
    write_pairs("raw/good", PAIRS)
    assert "raw/c.tar is truncated or damaged" in refusal(write("raw/c.tar", content))
    assert "raw/c.tar is truncated or damaged" in refusal("raw")


def test_an_archive_inside_another_gets_advice_that_ends():
    write("a.zip", zipped({"c.tar": WHOLE}))
    write("b.zip", zipped({"c.tar": WHOLE, "d.tar": WHOLE}))
    assert "Unpack the outer one" in refusal("a.zip")
    assert "unpack the outer one" in refusal("b.zip")


def test_many_members_out_of_order_are_unpacked_once(monkeypatch):
    monkeypatch.setattr(archives, "_MOST_KEPT_BYTES", 0)
    members = [(f"{n:03}.tsv", as_tsv(LARGE[n : n + 1])) for n in range(100)]
    random.Random(0).shuffle(members)
    write("c.tgz", PACKERS["gz"](tarred(dict(members))))
    passes, real = [], archives.DECOMPRESSORS["gz"]
    monkeypatch.setitem(archives.DECOMPRESSORS, "gz", lambda path: passes.append(1) or real(path))
    assert read("c.tgz") == LARGE[:100]
    assert len(passes) < 12
