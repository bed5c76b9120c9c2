"""This module downloads the corpora that the config gives as URLs, each of them once."""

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
_TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class _TemporaryFailure(Exception):
    """This failure may not happen again, so the download is worth another attempt."""


def shown_url(url: str) -> str:
    """Return `url` without its password or the token of a signed link, so that it may be shown."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _transfer(url: str, draft: Path) -> None:
    """Write the server's bytes to `draft` unchanged. No error that it raises holds the URL.

    pooch is not used for this. It unpacks a .gz file that the server calls an encoding, which
    changes the checksum, it repeats a request that got a 404, and it cannot resume a transfer.
    """
    import requests  # Slow to import, and most runs fetch nothing.
    import urllib3

    headers = {"Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code != 200:
                answer = f"the server answered {response.status_code} {response.reason}"
                if response.status_code in _TEMPORARY_STATUSES:
                    raise _TemporaryFailure(answer)
                raise UserError(answer)
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            with draft.open("wb") as file, console.progress("fetching", total, "bytes") as advance:
                # Some servers call a .gz file an encoding. Decoded, its checksum would differ.
                for chunk in response.raw.stream(1 << 16, decode_content=False):
                    file.write(chunk)
                    advance(len(chunk))
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise _TemporaryFailure(f"no answer for {TIMEOUT_SECONDS} seconds") from None
    except requests.exceptions.SSLError:
        raise UserError("the server's certificate cannot be verified") from None
    except requests.ConnectionError:
        raise _TemporaryFailure("cannot connect to the server") from None
    except urllib3.exceptions.HTTPError:
        raise _TemporaryFailure("the connection broke before the end of the file") from None
    except requests.RequestException as error:
        raise UserError(f"the address leads nowhere ({type(error).__name__})") from None


def _check_whole(draft: Path) -> None:
    """Read a download to its end, and refuse it if it is empty, damaged or not a corpus.

    A server that gives no length can stop early unnoticed, and some send errors as pages.
    """
    inside = unpack.members(draft)
    if not (inside or decode.head(unpack.File(draft), None)):
        raise UserError("it is empty")
    if inside:
        unpack.check_zip(draft)
    else:
        for _ in unpack.chunks(unpack.File(draft)):
            pass


def _download(source: Source, url: str) -> None:
    """Make one attempt, and put the file in its place only if it passes every check."""
    with files.publish(source.path) as draft:
        _transfer(url, draft)
        checksum = files.sha256(draft)
        if source.sha256 and checksum != source.sha256:
            raise UserError(f"its sha256 is {checksum}, not the config's {source.sha256}")
        try:
            _check_whole(draft)
        except UserError as error:
            cause = str(error).partition(".\n")[0].replace(str(draft), "it")
            raise (_TemporaryFailure if "truncated" in cause else UserError)(cause) from None
        files.write_text(_checksum_file(source), checksum)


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
        retry=tenacity.retry_if_exception_type(_TemporaryFailure),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES_SECONDS)),
        stop=tenacity.stop_after_attempt(len(PAUSES_SECONDS) + 1),
        before_sleep=announce,
        reraise=True,
    )(_download, source, url)


def fetch_missing(corpora: Corpora) -> None:
    """Download each file of `corpora` that has a URL and has not been fetched yet."""
    for corpus in [*corpora.train, *corpora.own_corpora()]:
        for source in corpus.files:
            if not source.url or _is_fetched(source):
                continue
            try:
                source.path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(source.path.with_name(".lock")):
                    if not _is_fetched(source):  # Another run may have been fetching it.
                        _fetch(source, source.url)
            except (UserError, _TemporaryFailure, OSError) as error:
                raise UserError(
                    f"cannot fetch {shown_url(source.url)}: {error}.\n"
                    "Check the address and run again, or download the file yourself and name it "
                    "in the config. Nothing was run or queued."
                ) from None
