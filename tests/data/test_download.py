import hashlib
import re
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest
from data.support import (
    PACKERS,
    PAIRS,
    as_tsv,
    config,
    read,
    refusal,
    sentences,
    side,
    write,
    zipped,
)

from nmtflow.data.fetch import download
from nmtflow.data.fetch.find import find_corpora
from nmtflow.runtime.locations import bundled

BODY = PACKERS["gz"](as_tsv(PAIRS).encode())
WHOLE = (200, {"Content-Length": len(BODY)}, BODY)
# Two versions of one size, in plain text, so that no check of the format could notice a splice.
OLD, NEW = (as_tsv([(f"{word} {n}", word) for n in range(40_000)]).encode() for word in "ab")
BREAK = len(OLD) * 9 // 10
TAG, OTHER_TAG = {"ETag": '"1"'}, {"ETag": '"2"'}
DATED = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def file(body, headers, stop=None, if_range=True):
    """Return an answer that obeys Range and If-Range, and breaks at the offset `stop`."""

    def answer(asked):
        found = re.fullmatch(r"bytes=(\d+)-", asked.get("Range", ""))
        if not found or (if_range and asked["If-Range"] not in headers.values()):
            return 200, {"Content-Length": len(body), **headers}, body[:stop]
        if (start := int(found[1])) >= len(body):
            return 416, {}, b""
        status, more, _ = part(body, headers, start, len(body))
        return status, more, body[start:stop]

    return answer


def part(body, headers, start, end):
    extent = f"bytes {start}-{end - 1}/{len(body)}"
    return 206, {"Content-Range": extent, "Content-Length": end - start, **headers}, body[start:end]


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in turn, and then the last one for ever.

    With a TLS `context` it speaks HTTPS. As a `proxy` it poses as the server behind each tunnel.
    """

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            httpd.connections += 1
            if httpd.context and not httpd.proxy:
                self.speak_tls()
            else:
                super().handle()

        def speak_tls(self):
            with (
                suppress(OSError),
                httpd.context.wrap_socket(self.request.dup(), server_side=True) as self.request,
            ):
                self.setup()
                super().handle()
                self.finish()

        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            self.speak_tls()

        def do_GET(self):
            answer = httpd.answers[min(httpd.hits, len(httpd.answers) - 1)]
            status, headers, body = answer(self.headers) if callable(answer) else answer
            httpd.hits += 1
            httpd.sent += len(body)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):  # The client hangs up on an answer that it cannot use.
                self.wfile.write(body)
            httpd.may_close.wait()

        def log_message(self, *_):
            """Stay silent, so that a test sees only what nmtflow prints."""

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.answers, httpd.context, httpd.proxy = [WHOLE], None, False
        httpd.hits = httpd.connections = httpd.sent = 0
        httpd.may_close = threading.Event()
        httpd.may_close.set()
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/c.tsv.gz"
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.may_close.set()
        httpd.shutdown()


@pytest.fixture
def certificate(server, tmp_path, monkeypatch):
    """Turns the server to HTTPS, and returns its certificate, which nobody trusts."""
    public, key = tmp_path / "site.pem", tmp_path / "site.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=site"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", public, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    server.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.context.load_cert_chain(public, key)
    server.url = server.url.replace("http:", "https:")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    return public


def fetch(corpora):
    download.fetch_missing(find_corpora(config(corpora)))


def stored():
    """Return the downloaded bytes, and check that nothing unfinished lies beside them."""
    (path,) = Path().rglob("c.tsv.gz")
    assert {each.name for each in path.parent.iterdir()} <= {path.name, ".sha256"}
    return path.read_bytes()


def test_fetched_once_even_by_two_runs_at_once(server):
    before = find_corpora(config(server.url))
    assert (server.hits, before.text_bytes(), list(Path().iterdir())) == (0, 0, [])
    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch, [server.url] * 3))
    fetch(server.url)
    assert read(server.url) == PAIRS
    assert server.hits == 1
    assert find_corpora(config(server.url)) == before


@pytest.mark.parametrize(
    "first",
    [
        (503, {}, b""),
        (200, WHOLE[1], BODY[:20]),
        (200, {}, BODY[:-9]),
        (302, {"Location": "/elsewhere"}, b""),
    ],
)
def test_a_second_request_succeeds(server, first):
    server.answers = [first, WHOLE]
    fetch(server.url)
    assert (read(server.url), server.hits) == (PAIRS, 2)


@pytest.mark.parametrize(
    ("answer", "cause", "hits"),
    [
        ((404, {}, b"no"), "404", 1),
        ((500, {}, b"no"), "500", 4),
        ((200, {"Content-Length": 100}, b"a\tb\n"), "broke", 4),
        ((200, {}, b"<!DOCTYPE html><html>Sign in</html>"), "HTML page", 1),
        ((200, {}, b""), "empty", 1),
        ((200, {}, zipped({"c.et": "a"}).replace(b"c.et", b"c.en", 1)), "damaged", 4),
    ],
)
def test_a_broken_download_is_not_kept(server, answer, cause, hits):
    server.answers = [answer]
    message = refusal(f"{server.url}?token=hush", fetch)
    assert server.url in message and cause in message and "hush" not in message
    assert server.hits == hits
    assert not list(Path().rglob("*c.tsv*"))


def test_retries_are_announced_without_the_password_or_the_token(server, capfd):
    server.answers = [(503, {}, b""), WHOLE]
    fetch(server.url.replace("//", "//me:hush@") + "?token=hush")
    said = "".join(capfd.readouterr())
    assert "503 service unavailable; trying again in 0 s" in said and "hush" not in said


def test_sha256(server):
    server.answers = [(200, {"Content-Encoding": "gzip"}, BODY)]
    right = hashlib.sha256(BODY).hexdigest()
    assert right in refusal([{"path": server.url, "sha256": "a" * 64}], fetch)
    assert not list(Path().rglob("*c.tsv*"))
    fetch(server.url)
    fetch([{"path": server.url, "sha256": right.upper()}])
    assert server.hits == 2
    assert right in refusal([{"path": server.url, "sha256": "b" * 64}], fetch)


@pytest.mark.parametrize("proxy", [None, "http", "https"])
def test_an_unknown_certificate_fails_at_once_and_the_advice_works(
    server, certificate, monkeypatch, proxy
):
    if proxy:
        server.proxy = proxy == "http"
        monkeypatch.setenv("https_proxy", f"{proxy}://127.0.0.1:{server.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
    message = refusal(f"{server.url}?token=hush", fetch)
    assert "REQUESTS_CA_BUNDLE" in message and "self" in message and "hush" not in message
    assert "publisher" in message and "proxy" in message
    assert server.connections == 1
    if proxy != "https":  # The server has no TLS inside TLS.
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        server.answers = [file(OLD, TAG, BREAK), file(OLD, TAG)]
        fetch(server.url)
        assert stored() == OLD and server.sent < 1.1 * len(OLD)


def test_a_publishers_certificate_for_another_host_is_refused(server, certificate, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    message = refusal(server.url.replace("127.0.0.1", "localhost"), fetch)
    assert "mismatch" in message and "publisher" in message and server.hits == 0


@pytest.mark.parametrize("bundle", ["missing.pem", "site.key"])
def test_a_wrong_bundle_is_named(server, certificate, monkeypatch, bundle):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate.with_name(bundle)))
    message = refusal(server.url, fetch)
    assert "certificates cannot be read" in message and "REQUESTS_CA_BUNDLE" in message
    assert "publisher" not in message


def test_a_handshake_that_breaks_is_tried_again_and_blames_no_certificate(server):
    assert "certificate" not in refusal(server.url.replace("http:", "https:"), fetch)
    assert server.connections == 4


@pytest.mark.parametrize(
    "answers",
    [
        [file(OLD, TAG, BREAK), file(OLD, TAG)],
        [file(OLD, DATED, BREAK), file(OLD, DATED)],
        [file(OLD, TAG, 1000), file(OLD, TAG, BREAK), (503, {}, b""), file(OLD, TAG)],
        [file(OLD, TAG, BREAK), part(OLD, TAG, BREAK - 1, BREAK + 9), file(OLD, TAG)],
    ],
    ids=["etag", "date", "twice", "short range"],
)
def test_a_broken_transfer_resumes(server, answers):
    server.answers = answers
    fetch([{"path": server.url, "sha256": hashlib.sha256(OLD).hexdigest()}])
    assert stored() == OLD and server.sent < len(OLD) + 9


def test_the_next_command_resumes_and_checks_the_whole_file(server):
    server.answers = [file(OLD, TAG, BREAK), (503, {}, b"")]
    assert "Run again to resume" in refusal(server.url, fetch)
    assert not list(Path().rglob("c.tsv.gz"))
    (draft,) = Path().rglob("*.partial")
    draft.write_bytes(b"x" + draft.read_bytes()[1:])
    server.answers = [file(OLD, TAG)]
    pinned = [{"path": server.url, "sha256": hashlib.sha256(OLD).hexdigest()}]
    assert "its sha256 is" in refusal(pinned, fetch)
    assert server.sent < len(OLD) + 9
    fetch(pinned)
    assert stored() == OLD


def test_the_next_command_resumes_after_a_kill(server):
    server.answers = [file(OLD, TAG, BREAK), file(OLD, TAG)]
    server.may_close.clear()
    write("config.yaml", f"{{source: et, target: en, corpora: ['{server.url}']}}")
    command = [sys.executable, "-m", "snakemake", "-s", bundled("Snakefile"), "-c1", "data"]
    with subprocess.Popen(command) as process:
        while sum(path.stat().st_size for path in Path().rglob("*c.tsv*")) < 0.7 * len(OLD):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    server.may_close.set()
    fetch(server.url)
    assert stored() == OLD and server.sent < 1.3 * len(OLD)


def test_a_transfer_that_was_interrupted_in_its_checks_is_not_repeated(server, monkeypatch):
    server.answers = [file(OLD, TAG)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(download, "_check_whole", Mock(side_effect=KeyboardInterrupt))
        fetch(server.url)
    fetch(server.url)
    assert stored() == OLD and server.sent < len(OLD) + 9


WEAK, PACKED = {"ETag": 'W/"1"', **DATED}, {"Content-Encoding": "gzip", **TAG}
FRESH = {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"}
UNSAFE = {
    "changed": (TAG, [file(NEW, OTHER_TAG)]),
    "if-range ignored": (TAG, [file(NEW, OTHER_TAG, if_range=False)]),
    "range ignored": (TAG, [(200, TAG, NEW)]),
    "range refused": (TAG, [(416, {}, b""), file(NEW, TAG)]),
    "other range": (TAG, [part(NEW, TAG, BREAK - 50, len(NEW)), file(NEW, TAG)]),
    "other size": (TAG, [file(NEW + b"c\td\n", TAG), file(NEW, TAG)]),
    "redirected": (TAG, [(302, {"Location": "/other"}, b""), file(NEW, TAG)]),
    "no validator": ({}, [file(NEW, {}, if_range=False)]),
    "weak tag": (WEAK, [file(NEW, WEAK)]),
    "just changed": (FRESH, [file(NEW, FRESH)]),
    "start encoded": (PACKED, [file(NEW, TAG)]),
    "rest encoded": (TAG, [file(NEW, PACKED)]),
}


@pytest.mark.parametrize(("headers", "then"), UNSAFE.values(), ids=UNSAFE)
def test_two_versions_are_never_spliced(server, headers, then):
    server.answers = [file(OLD, headers, BREAK), *then]
    fetch(server.url)
    assert stored() == NEW


def test_a_zip_behind_a_name_that_says_nothing(server):
    server.answers = [(200, {}, zipped({"c.et": side(PAIRS, 0), "c.en": side(PAIRS, 1)}))]
    url = server.url.replace("c.tsv.gz", "get.php?id=1")
    fetch(url)
    assert read(url) == PAIRS


def test_the_workflow_fetches_only_in_a_real_run(server):
    server.answers = [(200, {}, as_tsv(sentences(9)).encode())]
    write("config.yaml", f"{{source: et, target: en, corpora: ['{server.url}'], dev: 2, test: 2}}")
    command = [sys.executable, "-m", "snakemake", "-s", bundled("Snakefile"), "-c1"]
    subprocess.run([*command, "-n", "data"], check=True)
    assert server.hits == 0
    subprocess.run([*command, "results/data/stats.json"], check=True)
    assert server.hits == 1
    assert Path("results/data/split/train.et").read_bytes().count(b"\n") == 5
