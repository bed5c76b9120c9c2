"""LibreTranslate's HTTP API for some models. It logs no text.

A model takes all the lines that have come while it was busy as one batch.
"""

import asyncio
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message

from nmtflow.config.search import Terms
from nmtflow.data import documents
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.names import Languages
from nmtflow.model import layout
from nmtflow.model.translator import LineTranslator, Options, Result
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import english_name

MOST_BYTES, MOST_CHARACTERS, MOST_WAITING_CHARACTERS = 1_000_000, 100_000, 1_000_000
_LINES_IN_A_TURN = 200  # A long request then waits behind those that have come meanwhile.
_SMALLEST_REQUEST = 1000  # In the queue, even a word counts as so many characters.
_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)

# JSON can spell half a character, which would fail the whole batch.
_Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]


class _Asked(BaseModel):
    q: _Text | list[_Text]
    source: str = "auto"
    target: str = ""
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Field(ge=0, le=10)] = 0

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class _Engine:
    def __init__(self, translator: LineTranslator) -> None:
        self._translator, self._turn = translator, asyncio.Lock()
        self._waiting: dict[int, list[tuple[list[str], list[Result]]]] = {}
        self.for_html = self
        """The engine that copies tags, even if the model was scored without that."""

    async def results(self, lines: list[str], alternatives: int) -> list[Result]:
        """Whoever gets the turn translates for all who wait and ask for as many alternatives."""
        own: list[Result] = []
        self._waiting.setdefault(alternatives, []).append((lines, own))
        async with self._turn:
            if not own:
                batch = self._waiting.pop(alternatives, [])
                every = self._translator.results(
                    [x for some, _ in batch for x in some], alternatives
                )
                found = iter(await asyncio.to_thread(list, every))
                for some, results in batch:
                    results += islice(found, len(some))
        if not own:
            raise RuntimeError("the batch has failed")
        return own


def _directions(folders: Sequence[Path], options: Options) -> dict[Languages, _Engine]:
    found: dict[Languages, _Engine] = {}
    glossaries = set[Terms]()
    for folder in folders:
        translator = None
        for manifest in layout.read_manifest(folder, verify=False).fitting(*options.direction):
            if (languages := Languages(manifest.source, manifest.target)) in found:
                raise UserError(
                    f"two of the models translate from {' into '.join(languages)}.\n"
                    "Give the second a server of its own, with another --port."
                )
            translator = LineTranslator.load(folder, options.towards(*languages), translator)
            found[languages], search = _Engine(translator), translator.text.search
            if not search.copy_through:
                copying = options.towards(*languages, copy_through=True)
                found[languages].for_html = _Engine(
                    LineTranslator.load(folder, copying, translator)
                )
            if options.has_own_glossary and search.glossary in glossaries:
                raise UserError(
                    "the glossary does not say which languages it has, and several directions are "
                    "served.\nGive it a header with their codes, or choose with --from and --to."
                )
            glossaries.add(search.glossary)
    return found


async def _fields(request: Request) -> Mapping[str, Any]:
    """Return the parameters, which clients send as JSON, as a form or in the address."""
    size = 0

    def refuse_above_limit(count: int) -> None:
        if count > MOST_BYTES:
            raise HTTPException(413, f"Invalid request: it exceeds {MOST_BYTES:,} bytes")

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        refuse_above_limit(size := size + len(message.get("body", b"")))
        return message

    refuse_above_limit(int(request.headers.get("content-length", 0)))
    limited = Request(request.scope, receive)
    if "json" not in request.headers.get("content-type", ""):
        return {**request.query_params, **await limited.form(max_files=0)}
    try:
        return {**request.query_params, **json.loads(await limited.body())}
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, "Invalid JSON format") from None


def _of_html(text: str, languages: Languages) -> tuple[list[str], Any]:
    segments, write = documents.parse(text, documents.HTML, languages)

    def joined(translations: list[str]) -> str:
        for segment, translation in zip(segments, translations, strict=True):
            segment.translation = translation
        return write()

    return [segment.text for segment in segments], joined


class _Api:
    def __init__(self, engines: dict[Languages, _Engine], key: str) -> None:
        self._engines, self._key, self._waiting = engines, key.encode(), 0

    async def _asked(self, request: Request) -> _Asked:
        fields = await _fields(request)
        key = str(fields.get("api_key", "")).encode(errors="replace")
        if not secrets.compare_digest(key, self._key):
            raise HTTPException(403, "Invalid API key")
        try:
            asked = _Asked.model_validate({k: v for k, v in fields.items() if v or k == "q"})
        except ValidationError as error:
            fault = error.errors()[0]
            raise HTTPException(
                400, f"Invalid request: {fault['loc'][0]}: {fault['msg']}"
            ) from None
        if sum(map(len, asked.texts)) > MOST_CHARACTERS or len(asked.texts) > MOST_CHARACTERS:
            raise HTTPException(400, f"Invalid request: q exceeds {MOST_CHARACTERS:,} characters")
        return asked

    @contextmanager
    def _in_the_queue(self, asked: _Asked) -> Iterator[None]:
        size = max(_SMALLEST_REQUEST, sum(map(len, asked.texts)) + len(asked.texts))
        if self._waiting + size > MOST_WAITING_CHARACTERS:
            raise HTTPException(429, "Slowdown: the queue is full", {"Retry-After": "5"})
        self._waiting += size
        try:
            yield
        finally:
            self._waiting -= size

    def _direction(self, asked: _Asked) -> Languages:
        """Return the direction whose codes fit best. `auto` fits each source."""
        fitting = []
        for each in self._engines:
            source = (0, 0) if asked.source == "auto" else each.match(asked.source)
            target = each.match(asked.target)
            if source and target and (source[0], target[0]) == (0, 1):
                fitting.append((source[1] + target[1], each))
        if not fitting:
            served = ", ".join(map(" to ".join, self._engines))
            raise HTTPException(400, f"That source and target are not supported; try {served}")
        found = [each for _, each in sorted(fitting)]
        return self._likeliest(asked, found)[0] if asked.source == "auto" else found[0]

    @staticmethod
    def _likeliest(asked: _Asked, among: list[Languages]) -> tuple[Languages, dict[str, Any]]:
        text = " ".join(asked.texts)
        sure = [each for each in among if LanguageIdentifier(each.source).confirms(text)]
        found = (sure or among)[0]
        return found, {"language": found.source, "confidence": 100 * bool(sure)}

    async def translate(self, request: Request) -> Response:
        asked = await self._asked(request)
        languages, results = self._direction(asked), list[Result]()
        engine = self._engines[languages]
        engine = engine.for_html if asked.format == "html" else engine
        with self._in_the_queue(asked):
            cut = [
                _of_html(text, languages)
                if asked.format == "html"
                else (text.split("\n"), "\n".join)
                for text in asked.texts
            ]
            lines = [line for own, _ in cut for line in own]
            for start in range(0, len(lines), _LINES_IN_A_TURN):
                if start and await request.is_disconnected():
                    raise ClientDisconnect
                some = lines[start : start + _LINES_IN_A_TURN]
                results += await engine.results(some, asked.alternatives)
        remaining, versions = iter(results), []
        for own, join in cut:
            each = [[x.translation, *x.alternatives] for x in islice(remaining, len(own))]
            ranks = range(max(map(len, each), default=1))
            versions.append([join([x[min(n, len(x) - 1)] for x in each]) for n in ranks])
        answer: dict[str, list[Any]] = {"translatedText": [each[0] for each in versions]}
        if asked.alternatives:
            answer["alternatives"] = [each[1:] for each in versions]
        if asked.source == "auto":
            answer["detectedLanguage"] = [self._likeliest(asked, [languages])[1]] * len(versions)
        return JSONResponse({k: v[0] if isinstance(asked.q, str) else v for k, v in answer.items()})

    async def detect(self, request: Request) -> Response:
        return JSONResponse([self._likeliest(await self._asked(request), list(self._engines))[1]])

    async def languages(self, request: Request) -> Response:
        """Clients ask for these without a key."""
        targets: dict[str, list[str]] = {code: [] for each in self._engines for code in each}
        for source, target in self._engines:
            targets[source].append(target)
        return JSONResponse(
            [{"code": k, "name": english_name(k) or k, "targets": v} for k, v in targets.items()]
        )


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect | RecursionError):
        return JSONResponse({"error": "Invalid request: cut short or nested too deeply"}, 400)
    console.warn(f"a request failed with {type(error).__name__}.")  # Its message may quote text.
    return JSONResponse({"error": "Cannot translate text"}, 500)


def application(folders: Sequence[Path], options: Options, key: str) -> Starlette:
    api = _Api(_directions(folders, options), key)
    page = HTMLResponse(
        files("nmtflow.model").joinpath("server.html").read_bytes(),
        headers={"Content-Security-Policy": _POLICY},
    )
    routes = [
        Route("/", page, methods=["GET"]),
        Route("/languages", api.languages, methods=["GET", "POST"]),
        Route("/translate", api.translate, methods=["POST"]),
        Route("/detect", api.detect, methods=["POST"]),
    ]
    faults = HTTPException, ClientDisconnect, RecursionError, Exception
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _refusal))
