"""`nmtflow serve` on loopback."""

import asyncio
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect
from projects import BIN
from starlette.exceptions import HTTPException

from nmtflow.model import server
from nmtflow.model.translator import Result
from nmtflow.runtime.files import read_lines


@pytest.fixture(scope="module")
def served(finished_demo):
    words = [BIN / "nmtflow", "serve", finished_demo.model, "--port=0", "--threads=1"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, **streams) as process:
        said = "".join(process.stdout.readline() for _ in range(3))
        page, address, key = re.search(r"((http://127\.0\.0\.1:\d+)/#key=(\S+))", said).groups()
        usual = {"source": "et", "target": "en", "api_key": key}
        sources = read_lines(finished_demo.results / "data/split/test.et")
        yield SimpleNamespace(
            page=page,
            address=address,
            usual=usual,
            post=lambda **own: requests.post(f"{address}/translate", json=usual | own),
            pairs=list(zip(sources, read_lines(finished_demo.model / "test.hyp"), strict=True)),
        )
        process.terminate()
        assert process.stdout.read() == ""  # It has logged nothing.


def test_many_clients_at_once_get_the_answers_of_the_command(served):
    sources, expected = zip(*served.pairs[:96], strict=True)
    with ThreadPoolExecutor(32) as clients:
        answers = clients.map(lambda line: served.post(q=line).json(), sources)
        assert tuple(each["translatedText"] for each in answers) == expected
    assert served.post(q=sources * 3).json() == {"translatedText": list(expected * 3)}


def test_each_way_of_asking(served):
    (one, first), (two, second) = served.pairs[:2]
    fields, url = served.usual | {"q": f"{one}\n\n{two}"}, f"{served.address}/translate"
    multipart = {name: (None, value) for name, value in fields.items()}
    for way in ({"data": fields}, {"params": fields}, {"files": multipart}):
        assert requests.post(url, **way).json() == {"translatedText": f"{first}\n\n{second}"}
    page = '<p class="a">{}</p><script>a < b</script><b>{}</b>'
    answer = served.post(q=page.format(one, two), format="html", target="en-GB").json()
    assert answer == {"translatedText": page.format(first, second)}
    answer = served.post(q=[one, ""], alternatives=2, source="auto").json()
    assert answer["translatedText"] == [first, ""] and answer["alternatives"][1] == []
    assert len({first, *answer["alternatives"][0]}) == 3
    assert answer["detectedLanguage"][0]["language"] == "et"
    assert requests.get(f"{served.address}/languages").json() == [
        {"code": "et", "name": "Estonian", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": []},
    ]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"q": "a", "api_key": "õ"}, 403, "API key"),
        ({"q": "a", "api_key": None}, 403, "API key"),
        ({}, 400, "q: Field required"),
        ({"q": "\ud800"}, 400, "q: "),
        ({"q": "a", "format": "pdf"}, 400, "format"),
        ({"q": "a", "source": "en", "target": "et"}, 400, "try et to en"),
        ({"q": "a" * 100_001}, 400, "100,000 characters"),
        ({"q": "a" * 1_000_001}, 413, "1,000,000 bytes"),
    ],
)
def test_a_bad_request_gets_the_error_of_the_api(served, fields, status, words):
    response = served.post(**fields)
    assert response.status_code == status and words in response.json()["error"]


def test_a_bad_body_or_a_client_that_hangs_up_harms_no_other(served):
    url, kind = f"{served.address}/translate", {"Content-Type": "application/json"}
    for body, status in {b"{": 400, b"[1]": 400, iter([b" " * 600_000] * 2): 413}.items():
        response = requests.post(url, data=body, headers=kind)
        assert response.status_code == status and response.json()["error"]
    with socket.create_connection(("127.0.0.1", int(served.address.rpartition(":")[2]))) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 50)
    assert served.post(q=served.pairs[0][0]).json()["translatedText"] == served.pairs[0][1]


def test_requests_that_wait_share_a_batch_and_its_failure():
    batches = []

    def results(lines, alternatives):
        batches.append(lines)
        return (Result(line.upper(), 1, [], []) for line in lines)

    async def ask(*requests):
        engine = server._Engine(SimpleNamespace(results=results))
        return await asyncio.gather(
            *(engine.results(x, 0) for x in requests), return_exceptions=True
        )

    def run(*requests):
        return asyncio.run(ask(*requests))

    answers = run(["a"], ["b", "c"], ["d"])
    assert [[each.translation for each in own] for own in answers] == [["A"], ["B", "C"], ["D"]]
    assert len(batches) < 3
    assert all(isinstance(each, Exception) for each in run(["a"], [1], [2])[1:])


def test_a_full_queue_refuses_at_once_and_empties_again(monkeypatch):
    monkeypatch.setattr(server, "MOST_WAITING_CHARACTERS", 1500)
    api, asked = server._Api({}, "key"), server._Asked(q="a")
    for _ in range(2):
        with api._in_the_queue(asked), pytest.raises(HTTPException, match="429"):
            api._in_the_queue(asked).__enter__()


def test_the_page_translates_and_shows_markup_as_text(served, browser):
    page, (source, expected) = browser.new_page(), served.pairs[0]
    page.goto(served.page)
    expect(page.get_by_label("Direction")).to_have_value("et en")
    markup = '<img src="x" onerror="document.title = 1">'
    page.get_by_label("Text", exact=True).fill(f"{source}\n{markup}")
    page.get_by_role("button").click()
    expect(page.get_by_label("Translation")).to_have_value(f"{expected}\n{markup}")
    assert page.locator("img").count() == 0 and "key" not in page.url
    page.get_by_label("API key").fill("wrong")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_have_text("Invalid API key")
