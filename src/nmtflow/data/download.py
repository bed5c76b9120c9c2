"""This module downloads the corpora that the config gives by URL or by name, each of them once."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

from nmtflow.data import archives
from nmtflow.data.corpora import Corpora, Source
from nmtflow.data.public import sacrebleu
from nmtflow.data.read import decode
from nmtflow.data.transfer import Draft, TemporaryFailure, Untrusted, transfer
from nmtflow.runtime import console, files, locks
from nmtflow.runtime.errors import UserError

PAUSES_SECONDS = (1, 3, 10)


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
    if not (archives.members(draft) or archives.binary_format(file) or decode.head(file, None)):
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
        transfer(url, draft)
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
    if isinstance(error, Untrusted):
        return (
            "If your site has a proxy with its own certificates, set REQUESTS_CA_BUNDLE to the PEM "
            "file that holds them"
        )
    if kept := Draft(source.path).resumable()[0]:
        return f"Run again to resume after {kept:,} bytes"
    return "Check the address and run again"


def _fetch_once(source: Source) -> None:
    if not source.url or _is_fetched(source):
        return
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        with locks.lock(source.path.with_name(".download")):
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
