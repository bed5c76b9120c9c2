"""A server on loopback that stands in for those who publish corpora, as the client's proxy."""

import gzip
import io
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from data.support import segs, tarred

EUROPARL = "http://www.statmt.org/europarl/v10/training/europarl-v10.et-en.tsv.gz"
WMT18 = "https://data.statmt.org/wmt18/translation-task/test.tgz"


def as_wmt18(corpus):
    names = "test/newstest2018-eten-src.et.sgm", "test/newstest2018-eten-ref.en.sgm"
    sides = (f'<srcset>\n<doc docid="d">\n{segs(corpus, n)}</doc>\n</srcset>\n' for n in (0, 1))
    return gzip.compress(tarred(dict(zip(names, sides, strict=True))), mtime=0)


@contextmanager
def serving(files, folder):
    """`files` are by URL. Yields the variables that lead a client here, and what it asked for."""
    public, key, asked = folder / "site.pem", folder / "site.key", []
    hosts = ",".join({f"DNS:{urlsplit(url).hostname}" for url in files})
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=site"
    names = ["-addext", f"subjectAltName={hosts}", "-out", public, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, key)

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with (
                suppress(OSError),
                context.wrap_socket(self.request.dup(), server_side=True) as self.request,
            ):
                self.setup()
                self.handle()
                self.finish()
            self.wfile, self.close_connection = io.BytesIO(), True

        def do_GET(self):
            is_whole = self.path.startswith("http")
            asked.append(
                url := self.path if is_whole else f"https://{self.headers['Host']}{self.path}"
            )
            self.send_response(200 if url in files else 404)
            self.send_header("Content-Length", len(body := files.get(url, b"")))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            """Stay silent, so that a test sees only what nmtflow prints."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        proxy = f"http://127.0.0.1:{server.server_port}"
        variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        try:
            yield variables | {"REQUESTS_CA_BUNDLE": str(public)}, asked
        finally:
            server.shutdown()
