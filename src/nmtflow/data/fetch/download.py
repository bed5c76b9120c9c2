"""Downloads each corpus once, checks it, and goes on where a broken transfer stopped."""

import hashlib
import os
import re
from contextlib import suppress
from email.utils import parsedate
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from nmtflow.data import archives
from nmtflow.data.corpora import Corpora, Source
from nmtflow.data.fetch import sacrebleu
from nmtflow.data.read import decode
from nmtflow.runtime import console, files
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import lock

if TYPE_CHECKING:
    from requests import Response

TIMEOUT_SECONDS = 60
_TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_BROKE = "the connection broke before the end of the file"

PAUSES_SECONDS = (1, 3, 10)


class TemporaryFailure(Exception):
    """This failure may not happen again, so the download is worth another attempt."""


class Untrusted(UserError):
    """No trusted certificate vouches for the server, or for a proxy on the way to it."""


class UnreadableCertificates(UserError):
    """The user's own file of trusted certificates is missing or damaged."""


def _version(response: "Response") -> dict[str, str] | None:
    """Return what identifies the exact bytes of the server's file, or None if nothing does.

    A weak ETag does not, nor does a time of change within the second of the answer (RFC 9110,
    8.8.2 and 13.1.5). A server that packs a file as it sends it may do so differently each time.
    """
    headers = response.headers
    validator = headers.get("ETag")
    if not validator:
        changed, now = (parsedate(headers.get(name)) for name in ("Last-Modified", "Date"))
        validator = headers["Last-Modified"] if changed and now and changed < now else None
    encoded = headers.get("Content-Encoding", "identity") != "identity"
    if not validator or validator.startswith("W/") or encoded:
        return None
    # A redirect may lead to another file that has the same validator.
    return {"validator": validator, "path": files.digest(urlsplit(response.url).path)}


def _extent(response: "Response") -> tuple[int, int | None]:
    """Return where the answer starts in the file, and the file's size if the server gives it."""
    if response.status_code == 206:
        found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        return (int(found[1]), int(found[2])) if found else (0, None)
    length = response.headers.get("Content-Length", "")
    return 0, int(length) if length.isdecimal() else None


class Draft:
    """A draft is an unfinished download, with a note of the version of the file that it holds."""

    def __init__(self, destination: Path) -> None:
        self.path = destination.with_name(f".{destination.name}.partial")
        self.note = destination.with_name(".resume.json")

    def resumable(self) -> tuple[int, dict[str, Any]]:
        """Return the offset from which to go on, or 0, and the note."""
        with suppress(OSError, ValueError):
            # The last byte is fetched again, since a server refuses a range that is empty.
            return max(self.path.stat().st_size - 1, 0), files.read_json(self.note)
        return 0, {}

    def discard(self) -> None:
        self.note.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)


def _request(url: str, draft: Draft) -> "Response":
    """Return an answer that goes on exactly where `draft` ends, or else one from the start."""
    import requests  # Slow to import, and most runs fetch nothing.

    def get(headers: dict[str, str]) -> "Response":
        headers = {"Accept-Encoding": "identity", **headers}
        return requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)

    offset, note = draft.resumable()
    response = None
    if offset:
        response = get({"Range": f"bytes={offset}-", "If-Range": note["version"]["validator"]})
        start, total = _extent(response)
        # Some servers obey Range and ignore If-Range, so the answer is checked too.
        same_file = _version(response) == note["version"] and note["size"] in (None, total)
        if same_file and start == offset:
            return response
        if response.status_code not in (200, *_TEMPORARY_STATUSES):
            response.close()
            response = None
    if response is None:
        response = get({})
    if response.status_code != 200:
        response.close()
        answer = f"the server answered {response.status_code} {response.reason}"
        temporary = response.status_code in _TEMPORARY_STATUSES
        raise (TemporaryFailure if temporary else UserError)(answer)
    return response


def _receive(response: "Response", draft: Draft) -> None:
    """Write the answer's bytes to their place in `draft`, unchanged."""
    start, total = _extent(response)
    if start:
        console.tell(f"Resuming after {start:,} of {total:,} bytes")
        os.truncate(draft.path, start)
    else:
        draft.discard()
        if version := _version(response):
            files.write_json(draft.note, {"version": version, "size": total})
    with draft.path.open("ab") as file, console.progress("fetching", total, "bytes") as advance:
        advance(start)
        # Some servers call a .gz file an encoding. Decoded, its checksum would differ.
        for chunk in response.raw.stream(1 << 16, decode_content=False):
            file.write(chunk)
            advance(len(chunk))
        if file.tell() < (total or 0):  # A server may send less of a range than was asked for.
            raise TemporaryFailure(_BROKE)


def _transfer(url: str, draft: Draft) -> None:
    """Complete `draft` with the server's bytes. No error that it raises holds the URL.

    pooch is not used for this. It unpacks a .gz file that the server calls an encoding, which
    changes the checksum, it repeats a request that got a 404, and it cannot resume a transfer.
    """
    import requests  # Slow to import, and most runs fetch nothing.
    import urllib3

    try:
        with _request(url, draft) as response:
            _receive(response, draft)
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise TemporaryFailure(f"no answer for {TIMEOUT_SECONDS} seconds") from None
    except urllib3.exceptions.HTTPError:
        raise TemporaryFailure(_BROKE) from None
    except OSError as error:
        # These come as an SSLError, a ProxyError or a plain OSError, so only their text tells.
        if found := re.search(r"certificate verify failed: ([^(]+) \(", str(error)):
            raise Untrusted(f"the certificate cannot be verified ({found[1]})") from None
        if re.search(r"\[X509|CA certificate bundle", str(error)):
            raise UnreadableCertificates(
                "the file of trusted certificates cannot be read"
            ) from None
        if isinstance(error, requests.ConnectionError):
            raise TemporaryFailure("cannot connect to the server") from None
        if isinstance(error, requests.RequestException):
            raise UserError(f"the address leads nowhere ({type(error).__name__})") from None
        raise


def shown_url(url: str) -> str:
    """Return `url` without its password or the token of a signed link, so that it may be shown."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _check_whole(draft: Path) -> None:
    """Read a download to its end, and refuse it if it is empty, damaged or not a corpus.

    A server that gives no length can stop early unnoticed, and some send errors as pages.
    """
    archives.check_whole(draft)
    file = archives.File(draft)
    if not (archives.members(draft) or archives.binary_format(file) or decode.head(file, "utf-8")):
        raise UserError("it is empty")


def _check_as_listed(draft: Path, md5: str, sha256: str) -> None:
    with draft.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        raise UserError(
            f"its MD5 is {found}, not the {md5} that sacreBLEU lists. If the set has been revised "
            f"and you trust it, name it as {{path: ..., sha256: {sha256}}}"
        )


def _download(source: Source, url: str) -> None:
    """Make one attempt, and put the file in its place only if it passes every check."""
    draft = Draft(source.path)
    try:
        _transfer(url, draft)
        checksum = files.sha256(draft.path)
        try:
            if source.sha256 and checksum != source.sha256:
                raise UserError(f"its sha256 is {checksum}, not the config's {source.sha256}")
            _check_whole(draft.path)
            if source.md5 and not source.sha256:
                _check_as_listed(draft.path, source.md5, checksum)
        except UserError as error:
            draft.discard()
            cause = str(error).partition(".\n")[0].replace(str(draft.path), "it")
            raise (TemporaryFailure if "truncated" in cause else UserError)(cause) from None
        files.write_text(_checksum_file(source), checksum)
        draft.path.replace(source.path)
    finally:
        if not draft.resumable()[0]:
            draft.discard()


def _checksum_file(source: Source) -> Path:
    return source.path.with_name(".sha256")


def _is_fetched(source: Source) -> bool:
    saved = _checksum_file(source)
    return source.path.exists() and saved.exists() and source.sha256 in (None, saved.read_text())


def _fetch(source: Source, url: str) -> None:
    """Download one file, and try again after each of `PAUSES_SECONDS` if the failure may pass."""
    import tenacity  # Slow to import, and most runs fetch nothing.

    def announce(state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        console.tell(f"{error}; trying again in {state.upcoming_sleep:g} s".capitalize())

    console.tell(f"Fetching {shown_url(url)}")
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TemporaryFailure),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES_SECONDS)),
        stop=tenacity.stop_after_attempt(len(PAUSES_SECONDS) + 1),
        before_sleep=announce,
        reraise=True,
    )(_download, source, url)


def _advice(error: Exception, source: Source) -> str:
    if isinstance(error, UnreadableCertificates):
        return "Set REQUESTS_CA_BUNDLE to a PEM file of certificates"
    if isinstance(error, Untrusted):
        return (
            "Either the publisher's own certificate is bad, or your site has a proxy with its own "
            "certificates. For a proxy, set REQUESTS_CA_BUNDLE to the PEM file that holds them. "
            "Otherwise tell the publisher and try again later"
        )
    if kept := Draft(source.path).resumable()[0]:
        return f"Run again to resume after {kept:,} bytes"
    return "Check the address and run again"


def _fetch_once(source: Source) -> None:
    if not source.url or _is_fetched(source):
        return
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        with lock(source.path.with_name(".download")):
            if not _is_fetched(source):  # Another run may have been fetching it.
                _fetch(source, source.url)
    except (UserError, TemporaryFailure, OSError) as error:
        raise UserError(
            f"cannot fetch {shown_url(source.url)}: {error}.\n"
            f"{_advice(error, source)}, or download the file yourself and name it in the "
            "config. Nothing was run or queued."
        ) from None


def fetch_missing(corpora: Corpora) -> None:
    """Download each file of `corpora` that has a URL and has not been fetched yet."""
    for corpus in corpora.users_own():
        if not (extraction := corpus.extracted_from):
            for source in corpus.files:
                _fetch_once(source)
        elif not all(side.path.exists() for side in corpus.files):
            for source in extraction.downloads:
                _fetch_once(source)
            fetched = [source.path for source in extraction.downloads]
            sacrebleu.write(extraction.listing, fetched, *(side.path for side in corpus.files))
