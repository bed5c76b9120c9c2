"""How standard input becomes lines."""

import codecs
import os
import subprocess
import sys

import pytest

from nmtflow.model import files
from nmtflow.runtime.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "in").write_bytes(data)
        with (tmp_path / "in").open("rb") as file:
            yield from files.batches(file.fileno())

    return read


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\n", [""]),
        ("õun\n\nöö".encode(), ["õun", "", "öö"]),
        (b"red\rcar\nblue\rbus", ["red\rcar", "blue\rbus"]),
        (b"one\r\rtwo\r", ["one", "", "two"]),
        ("a\u2028b\x85c\x0bd\x0ce\x1cf\n".encode(), ["a\u2028b\x85c\x0bd\x0ce\x1cf"]),
        (codecs.BOM_UTF16_LE + "õ\u0a0a\r\nb".encode("utf-16-le"), ["õ\u0a0a\r", "b"]),
        (codecs.BOM_UTF16_BE + "õ\nb\n".encode("utf-16-be"), ["õ", "b"]),
    ],
)
def test_lines_do_not_depend_on_where_reads_end(read, monkeypatch, size, data, lines):
    monkeypatch.setattr(files, "_BYTES_AT_ONCE", size)
    assert [line for batch in read(data) for line in batch] == lines


def test_a_file_goes_in_large_batches(read):
    sizes = [
        len(batch)
        for batch in read(b"A sentence of some fifty bytes, as most are, too.\n" * 50_000)
    ]
    assert sum(sizes) == 50_000
    assert len(sizes) == 3


def test_a_line_comes_while_the_pipe_stays_open():
    outlet, inlet = os.pipe()
    batches = files.batches(outlet)
    os.write(inlet, b"one\ntw")
    assert next(batches) == ["one"]
    os.write(inlet, b"o\n")
    assert next(batches) == ["two"]
    os.close(inlet)
    assert not list(batches)
    os.close(outlet)


@pytest.mark.parametrize("line", ["", "a", "õ"])
def test_a_first_line_shorter_than_a_byte_order_mark_comes_at_once(line):
    def arrivals():
        yield f"{line}\n".encode()
        pytest.fail("waited for more input")

    assert next(files._text(arrivals())) == f"{line}\n"


def test_reading_the_input_needs_no_heavy_library():
    script = "import sys, nmtflow.model.files; print({'pyarrow', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


@pytest.mark.parametrize("bad", [b"caf\xe9\nmore\n", b"cut \xc3"])
def test_a_bad_line_is_named_after_the_good_ones_have_come(read, bad):
    lines = []
    with pytest.raises(UserError, match="line 3 of the input is not UTF-8"):
        for batch in read(b"one\ntwo\n" + bad):
            lines += batch
    assert lines == ["one", "two"]
