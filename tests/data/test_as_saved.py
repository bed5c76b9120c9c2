"""One corpus gives the same pairs in every format, however it was saved and packed."""

import codecs
import random
import shutil
import unicodedata
from pathlib import Path

import pytest
from data.support import (
    FORMATS,
    PACKERS,
    PAIRS,
    corpus_stats,
    in_every_format,
    prepare,
    read,
    refusal,
    sentences,
    side,
    write,
    write_pairs,
    zipped,
)

from nmtflow.data.normalize import normalize
from nmtflow.runtime.errors import UserError

SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "windows utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "blank lines at the end": lambda text: (text + "\n \n\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", FORMATS)
def test_as_saved(kind, saved):
    for name, text in in_every_format(PAIRS)[kind].items():
        write(f"raw/{name}", SAVED[saved](text))
    write_pairs("raw/next", [("üks", "one")])
    assert read("raw") == [*PAIRS, ("üks", "one")]


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("kind", FORMATS)
def test_packed_and_named_in_capitals(kind, packing):
    for name, text in in_every_format(PAIRS)[kind].items():
        write("raw/" + f"{name}.{packing}".upper(), PACKERS[packing](text.encode()))
    assert read("raw") == PAIRS


@pytest.mark.parametrize("kind", FORMATS)
def test_in_a_zip_among_other_files(kind):
    members = {f"sub/{name}": text for name, text in in_every_format(PAIRS)[kind].items()}
    clutter = {"README": "x", "notes.txt": "x", "__MACOSX/sub/._c.et": "x", "sub/": ""}
    assert read(write("all.zip", zipped(members | clutter))) == PAIRS


@pytest.mark.parametrize("kind", FORMATS)
def test_another_encoding(kind):
    corpus = PAIRS[:2]
    for name, text in in_every_format(corpus)[kind].items():
        write(f"raw/{name}", text.encode("cp1257"))
    assert read([{"path": "raw", "encoding": "cp1257"}]) == corpus
    message = refusal("raw")
    assert "raw/c" in message and "line " in message and "`encoding`" in message


def random_corpus(rng):
    alphabet = [*"abcõÜя語 ,;|\"'\\<>&#{}[]", "&amp;", "</seg>", "\u2028", "\xa0", "😀", "\u0303"]

    def text():
        return "".join(
            [*rng.choices(alphabet, k=rng.randint(0, 8)), "w", *rng.choices(alphabet, k=2)]
        )

    return [(text(), text()) for _ in range(rng.randint(8, 40))]


@pytest.mark.parametrize("kind", FORMATS)
def test_random_pairs_come_back(kind):
    rng = random.Random(kind)
    for _ in range(25):
        corpus = random_corpus(rng)
        shutil.rmtree("raw", ignore_errors=True)
        for name, text in in_every_format(corpus)[kind].items():
            write(f"raw/{name}", rng.choice(list(SAVED.values()))(text))
        assert read("raw") == [(normalize(source), normalize(target)) for source, target in corpus]


@pytest.mark.parametrize("kind", FORMATS)
def test_damaged_files_are_read_or_refused(kind):
    rng, refused = random.Random(kind), 0
    files = in_every_format(PAIRS)[kind]
    for _ in range(40):
        path = Path(rng.choice([write(f"raw/{name}", text) for name, text in files.items()]))
        data = bytearray(rng.choice([*[bytes] * 5, *PACKERS.values()])(path.read_bytes()))
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 9, 9999])] = rng.randbytes(rng.randint(0, 2))
        path.write_bytes(data)
        try:
            read("raw")
        except UserError:
            refused += 1
    assert 0 < refused < 40


@pytest.mark.parametrize("saved", ["clean", "crlf", "cr", "windows utf-16"])
def test_a_corpus_of_many_blocks(saved):
    corpus = [(f"õ{n} " * (n % 40) + "õ", f"o{n}o " * (n % 40) + "o") for n in range(20_000)]
    write("c.et", SAVED[saved](side(corpus, 0)))
    write("c.en", side(corpus, 1))
    assert read("c") == corpus


@pytest.mark.parametrize("character", "\t\r\u2028\u2029\x85\v\f\x1c")
def test_only_lf_ends_a_line(character):
    write_pairs("c", [(f"red{character}car", "auto"), ("b", "c")])
    assert read("c") == [("red car", "auto"), ("b", "c")]


def test_blank_lines_may_end_one_side_only():
    write("c.et", "a\n\n\n\n")
    write("c.en", "b\nc\n")
    assert read("c") == [("a", "b")]
    assert corpus_stats()["dropped"] == {"empty": 1}


def test_encoding_is_for_both_sides_unless_one_has_a_byte_order_mark():
    write("c.et", "õun\n".encode("cp1257"))
    write("c.en", "café\n".encode("utf-8-sig"))
    assert read([{"path": "c", "encoding": "cp1257"}]) == [("õun", "café")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("kind", FORMATS)
def test_utf16_with_no_mark_needs_the_encoding_key(kind, encoding):
    for name, text in in_every_format(PAIRS)[kind].items():
        write(f"raw/{name}", text.encode(encoding))
    message = refusal("raw")
    assert "raw/c" in message and "`encoding`" in message
    assert read([{"path": "raw", "encoding": encoding}]) == PAIRS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("key", [None, "cp1257", "utf-16-le"])
def test_a_byte_order_mark_overrides_the_encoding_key(encoding, key):
    write("c.tsv", "\ufeff猫\t猫咪\n".encode(encoding))
    assert read([{"path": "c.tsv", "encoding": key}]) == [("猫", "猫咪")]


def test_an_encoding_that_browsers_do_not_know():
    write("c.tsv", "õun\tapple\n".encode("cp775"))
    assert read([{"path": "c.tsv", "encoding": "cp775"}]) == [("õun", "apple")]


@pytest.mark.parametrize("kind", ["pair", "csv", "jsonl", "tmx"])
def test_half_a_character_in_utf16_drops_only_its_pair(kind):
    corpus = sentences(200)
    for name, text in in_every_format([("half\ud83d", "x"), *corpus])[kind].items():
        write(f"raw/{name}", text.encode("utf-16", "surrogatepass"))
    assert read("raw") == corpus
    assert corpus_stats()["dropped"] == {"bad_encoding": 1}


def test_a_few_undecodable_lines_are_dropped_and_listed():
    corpus = sentences(200)
    write("c.et", side(corpus, 0) + "kohvik\n")
    write("c.en", side(corpus, 1).encode() + b"caf\xe9\n")
    assert read("c") == corpus
    example = {"line": 201, "source": "kohvik", "target": "caf\\xe9"}
    assert corpus_stats()["examples"] == {"bad_encoding": [example]}
    message = refusal(write_pairs("other", corpus), prepare, test="c")
    assert "c.en is not valid UTF-8 at line 201" in message


def test_unequal_sides():
    write("c.et", "a\nb\n")
    write("c.en", "a\nb\nc\n")
    assert "c.et has 2 lines but c.en has 3." in refusal("c")


@pytest.mark.parametrize("packing", PACKERS)
def test_a_truncated_file(packing):
    corpus = sentences(3000)
    write("c.en", side(corpus, 1))
    write(f"c.et.{packing}", PACKERS[packing](side(corpus, 0).encode())[:-30])
    assert f"c.et.{packing} is truncated" in refusal("c")


@pytest.mark.parametrize("packing", ["gz", "bz2", "xz", "zst"])
def test_packed_files_joined_with_cat(packing):
    write("c.tsv." + packing, PACKERS[packing](b"a\tb\n") + PACKERS[packing](b"c\td\n"))
    assert read("c") == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n\n", "empty"),
        (PACKERS["gz"](b""), "empty"),
        (b"<!DOCTYPE html>\n<html><body>404</body></html>\n", "HTML page"),
        (b"<html>\r\n<head><title>502</title></head>\r\n", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (bytes(257) + b"ustar\x0000", "truncated or damaged"),
    ],
)
@pytest.mark.parametrize("names", [["c.et.gz", "c.en"], ["c.tsv"], ["c.tmx"], ["c.jsonl"]])
def test_what_is_no_corpus(names, content, cause):
    for name in names:
        write(f"raw/{name}", content)
    message = refusal("raw")
    assert f"raw/{names[0]}" in message and cause in message


def test_long_lines_leave_training_but_not_a_test_set():
    long = [("a" * 20_000, "b"), ("c", "word " * 2_000_000 + "end")]
    write_pairs("c", [*sentences(10), *long])
    sets, stats = prepare("c", test=write_pairs("own", long))
    assert stats["corpora"]["c"]["dropped"] == {"too_long": 2}
    assert len(str(stats)) < 2000
    assert sets["test"] == long


def test_limits():
    assert "32 MB" in refusal(write_pairs("c", [("a" * (33 << 20), "b")]))
    data = b"a\tb\n"
    for _ in range(4):
        data = PACKERS["gz"](data)
    assert "packed more than 3 times" in refusal(write("deep.tsv.gz", data))


def test_a_zip_is_never_unpacked(tmp_path):
    write("deep/er/c.zip", zipped({"../../c.et": "a\n", "../../c.en": "b\n"}))
    assert read("deep/er/c.zip") == [("a", "b")]
    assert not list(tmp_path.parent.glob("c.e?")) + list(tmp_path.rglob("c.e?"))


@pytest.mark.parametrize("text", ["Привет, мир", "สวัสดีครับ", "नमस्ते दुनिया", "ਸਤਿ ਸ੍ਰੀ ਅਕਾਲ", "你好"])
def test_utf16_that_passes_for_utf8_is_refused(text):
    write("c.et", "a\nb\n")
    write("c.en", f"{text}\n{text}\n".encode("utf-16-le"))
    assert "`encoding`" in refusal("c")


def test_stray_nuls_are_removed():
    assert read(write_pairs("c", [*PAIRS, ("ab\0", "cd")])) == [*PAIRS, ("ab", "cd")]
    write_pairs("c", [("a\0b\0", "cd")])
    assert read([{"path": "c", "encoding": "utf-8"}]) == [("ab", "cd")]
