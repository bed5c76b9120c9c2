"""Turns bytes into text and back, for corpora and for `nmtflow translate` alike."""

import codecs
from collections.abc import Iterable, Iterator

import webencodings

UNDECODABLE = "\udcff"
"""What `decode` gives for bytes that it cannot decode. No valid text holds this surrogate."""

# Python's own handlers will not do: `replace` gives a character that valid text may hold, and
# `surrogateescape` fails on the bytes below 0x80 of a broken UTF-16 character.
codecs.register_error("nmtflow.undecodable", lambda error: (UNDECODABLE, error.end))


def decode(parts: Iterable[bytes], encoding: str = "utf-8") -> Iterator[str]:
    """Return the text of `parts`, piece by piece. A byte-order mark overrides `encoding`."""
    # Given only a name, webencodings would accept just the encodings that browsers know.
    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    texts: Iterator[str] = webencodings.iter_decode(parts, fallback, "nmtflow.undecodable")[0]
    return texts


def encode(text: str) -> bytes:
    """Return `text` as UTF-8, in which each surrogate becomes invalid bytes.

    A surrogate stands for an undecodable byte or half a character. Since it stays invalid, one
    later check finds the faults of every encoding.
    """
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")
