import hashlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from corpus.support import (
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

from nmtflow.corpus import download
from nmtflow.corpus.find import find_corpora
from nmtflow.locations import bundled

BODY = PACKERS["gz"](as_tsv(PAIRS).encode())
WHOLE = (200, {"Content-Length": len(BODY)}, BODY)


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in turn, and then the last one for ever."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = httpd.answers[min(httpd.hits, len(httpd.answers) - 1)]
            httpd.hits += 1
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            """Stay silent, so that a test sees only what nmtflow prints."""

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.answers, httpd.hits = [WHOLE], 0
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/c.tsv.gz"
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def fetch(corpora):
    download.fetch_missing(find_corpora(config(corpora)))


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
