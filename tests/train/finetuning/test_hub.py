"""Fetching, from a server on loopback that answers as the Hub does."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from projects import Project

from nmtflow.model.parent import find_parent
from nmtflow.runtime.paths import Output

pytestmark = pytest.mark.slow

CONFIG = {"model_type": "marian", "d_model": 8, "encoder_ffn_dim": 8, "vocab_size": 9}
CONFIG |= {"encoder_layers": 1, "decoder_layers": 1}
FILES = {"config.json": json.dumps(CONFIG), "model.safetensors": "new", "pytorch_model.bin": "old"}
FILES |= {"modeling_own.py": "print()", "tf_model.h5": "other", "onnx/config.json": "{}"}
REFUSALS = {"gated": (403, "GatedRepo"), "missing": (404, "RepoNotFound")}


@pytest.fixture
def hub():
    def address():
        return f"http://127.0.0.1:{server.server_port}"

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.asked.append(path := urlsplit(self.path).path)
            for word, (status, code) in REFUSALS.items():
                if f"/org/{word}" in path:
                    return status, {"X-Error-Code": code}, ""
            if path.endswith("/revision/never"):
                return 404, {"X-Error-Code": "RevisionNotFound"}, ""
            if path == "/xet-token":
                access = {"X-Xet-Cas-Url": f"{address()}/xet", "X-Xet-Access-Token": "t"}
                return 200, access | {"X-Xet-Token-Expiration": str(2**32)}, "{}"
            if path.startswith("/xet/"):
                return server.xet_status, {}, ""
            if path.startswith("/api/"):
                names = [{"rfilename": name} for name in server.files]
                return 200, {}, json.dumps({"id": "org/m", "sha": server.commit, "siblings": names})
            name = path.split("/", 5)[5]
            tag = hashlib.sha1(name.encode()).hexdigest()
            headers = {"X-Repo-Commit": server.commit, "ETag": f'"{tag}"'}
            if server.xet_status and name == "model.safetensors":
                headers |= {"X-Xet-Hash": "1" * 64, "X-Xet-Refresh-Route": f"{address()}/xet-token"}
            return 200, headers, server.files[name]

        def do_GET(self):
            status, headers, body = self.answer()
            self.send_response(status)
            for header in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode() * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.files, server.commit = [], dict(FILES), "a" * 40
        server.xet_status = None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def project(project, hub, tmp_path):
    project.variables = dict.fromkeys((k for k in os.environ if k.lower().endswith("_proxy")), "")
    project.variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
    project.variables["HF_HOME"] = str(tmp_path / "hf")
    return project


def fetched(project):
    return sorted(p.name for p in project.results.glob("downloads/*/*/*") if p.is_file())


def open_it(project: Project, name, outcome="run"):
    project.configure(train={"from": name})
    return getattr(project, outcome)("results/data/work/corpus/contents.json", "--cores", "1")


def test_it_is_fetched_once_without_code_and_stays_at_its_commit(project, hub, monkeypatch):
    project.configure(train={"from": "hf:org/m"})
    assert "is not fetched yet" in project.run("nmtflow", "plan") and not hub.asked
    open_it(project, "hf:org/m")
    assert fetched(project) == ["config.json", "model.safetensors"]
    hub.asked, hub.commit = [], "b" * 40
    assert "Nothing to be done" in open_it(project, "hf:org/m")
    assert "is not fetched" not in project.run("nmtflow", "plan") and not hub.asked
    monkeypatch.chdir(project.folder)
    parent = find_parent("hf:org/m", Output("results"), False, "train.from", [])
    assert parent.name == f"hf:org/m@{'a' * 40}"
    next(project.results.glob("downloads/*/m/model.safetensors")).unlink()
    open_it(project, "hf:org/m")
    assert hub.asked[0].endswith(f"/revision/{'a' * 40}")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("hf:org/gated", "hf:org/gated is gated"),
        ("hf:org/missing", "the Hub has no model hf:org/missing"),
        ("hf:org/m@never", "has no revision `never`"),
    ],
)
def test_one_that_cannot_be_had_is_refused(project, name, said):
    assert said in open_it(project, name, "fails")


def test_an_unsupported_one_is_refused_before_its_weights_are_fetched(project, hub):
    hub.files["config.json"] = '{"model_type": "mixtral"}'
    assert "of the type `mixtral`" in open_it(project, "hf:org/m", "fails")
    assert fetched(project) == ["config.json"]


@pytest.mark.parametrize(
    ("status", "advice"), [(403, "HF_HUB_DISABLE_XET=1"), (429, "busy"), (503, "busy")]
)
def test_a_refusal_of_the_xet_transfer_gets_advice(project, hub, status, advice):
    hub.xet_status = status
    project.variables |= {"HF_HUB_DISABLE_XET": "0", "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "1"}
    project.variables["HF_XET_CLIENT_RETRY_BASE_DELAY"] = "1ms"
    said = open_it(project, "hf:org/m", "fails")
    assert any(path.startswith("/xet/") for path in hub.asked)
    assert str(status) in said and advice in said
