"""Fetches the corpora that are given as URLs, once."""

import hashlib
import time
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from nmtflow import console
from nmtflow.corpus import decode, unpack
from nmtflow.corpus.find import Corpora, Source
from nmtflow.errors import UserError
from nmtflow.runtime import files

PAUSES_SECONDS = (1, 3, 10)
TIMEOUT_SECONDS = 60
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class _Interrupted(Exception):
    """A failure that may not happen again."""


def shown_url(url: str) -> str:
    """Without a password, or the token of a signed link."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _transfer(url: str, draft: Path) -> str:
    """Returns the checksum of what came."""
    import requests  # Slow to import, and most runs fetch nothing.
    import urllib3

    checksum = hashlib.sha256()
    headers = {"Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code != 200:
                answer = f"the server answered {response.status_code} {response.reason}"
                if response.status_code in _PASSING_STATUSES:
                    raise _Interrupted(answer)
                raise UserError(answer)
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            with draft.open("wb") as file, console.progress("fetching", total, "bytes") as advance:
                # Some servers call a .gz file an encoding. Decoded, its checksum would differ.
                for chunk in response.raw.stream(1 << 16, decode_content=False):
                    file.write(chunk)
                    checksum.update(chunk)
                    advance(len(chunk))
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise _Interrupted(f"no answer for {TIMEOUT_SECONDS} seconds") from None
    except requests.exceptions.SSLError:
        raise UserError("the server's certificate cannot be verified") from None
    except requests.ConnectionError:
        raise _Interrupted("cannot connect to the server") from None
    except urllib3.exceptions.HTTPError:
        raise _Interrupted("the connection broke before the end of the file") from None
    except requests.RequestException as error:
        raise UserError(f"the address leads nowhere ({type(error).__name__})") from None
    return checksum.hexdigest()


def _check_whole(draft: Path) -> None:
    """A server that gives no length can stop early unnoticed, and some send errors as pages."""
    inside = unpack.members(draft)
    if not (inside or decode.head(unpack.File(draft), None)):
        raise UserError("it is empty")
    if inside:
        unpack.check_zip(draft)
    else:
        for _ in unpack.chunks(unpack.File(draft)):
            pass


def _try(source: Source, url: str) -> None:
    with files.publish(source.path) as draft:
        checksum = _transfer(url, draft)
        if source.sha256 and checksum != source.sha256:
            raise UserError(f"its sha256 is {checksum}, not the config's {source.sha256}")
        try:
            _check_whole(draft)
        except UserError as error:
            cause = str(error).partition(".\n")[0].replace(str(draft), "it")
            raise (_Interrupted if "truncated" in cause else UserError)(cause) from None
        files.write_text(_record(source), checksum)


def _record(source: Source) -> Path:
    return source.path.with_name(".sha256")


def _is_there(source: Source) -> bool:
    record = _record(source)
    return source.path.exists() and record.exists() and source.sha256 in (None, record.read_text())


def _fetch(source: Source, url: str) -> None:
    console.tell(f"Fetching {shown_url(url)}")
    for pause in PAUSES_SECONDS:
        try:
            return _try(source, url)
        except _Interrupted as error:
            console.tell(f"{error}; trying again in {pause} s".capitalize())
            time.sleep(pause)
    return _try(source, url)


def fetch_missing(corpora: Corpora) -> None:
    for corpus in [*corpora.train, *corpora.own_corpora()]:
        for source in corpus.files:
            if not source.url or _is_there(source):
                continue
            try:
                source.path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(source.path.with_name(".lock")):
                    if not _is_there(source):  # Another run may have been fetching it.
                        _fetch(source, source.url)
            except (UserError, _Interrupted, OSError) as error:
                raise UserError(
                    f"cannot fetch {shown_url(source.url)}: {error}.\n"
                    "Check the address and run again, or download the file yourself and name it "
                    "in the config. Nothing was run or queued."
                ) from None
