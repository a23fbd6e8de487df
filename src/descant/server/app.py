"""The routes."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from descant.accumulator import Accumulator, Listener
from descant.api import wire
from descant.api.chat import ChatEndpoint
from descant.api.responses import ResponsesEndpoint
from descant.backends.upstream.backend import UpstreamBackend
from descant.errors import ApiError, EngineError, RequestError
from descant.run import Backend, Run
from descant.server import passthrough
from descant.server.stream import EventStream
from descant.tools.toolbox import Host

log = logging.getLogger(__name__)

MAX_BODY = 64 * 2**20
_HEALTH_SECONDS = 2


def _json(body: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Every error has OpenAI's shape."""
    try:
        return await handler(request)
    except ApiError as caught:
        error = caught
    except web.HTTPRequestEntityTooLarge:
        error = RequestError(f"The request body is over {MAX_BODY // 2**20} MiB.", status=413)
    except web.HTTPClientError as caught:
        hint = "" if request.path.startswith("/v1/") else " The API is under /v1."
        message = f"{caught.reason}: {request.method} {request.path}.{hint}"
        error = RequestError(message, status=caught.status)
    except Exception:
        log.exception("A request failed")
        error = ApiError("Descant failed on this request; its log has the cause.")
    response = _json(wire.error_body(error), error.status)
    if error.retry_after:
        response.headers["Retry-After"] = error.retry_after
    return response


def _guard(api_key: str) -> Middleware:
    expected = api_key.encode(errors="surrogateescape")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(key.strip().encode(errors="surrogateescape"), expected)
        if not (matches and scheme.lower() == "bearer") and request.path.rstrip("/") != "/health":
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise RequestError(message, code="invalid_api_key", status=401)
        return await handler(request)

    return guard


class _Routes:
    def __init__(self, backend: Backend, host: Host, *, hold_calls: bool) -> None:
        self._backend = backend
        self._host = host
        self._hold_calls = hold_calls
        self._model = {
            "id": backend.model,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "descant",
        }

    async def generate(
        self, api: Callable[[bytes, str | None], wire.Endpoint], request: web.Request
    ) -> web.StreamResponse:
        endpoint = api(await request.read(), self._backend.model)
        encoder = endpoint.encoder() if endpoint.stream else None
        accumulator = Accumulator(encoder or Listener(), hold_calls=self._hold_calls)
        stream = EventStream(request, encoder) if encoder else None
        async with self._host.toolbox(endpoint.conversation) as toolbox:
            run = Run(self._backend, toolbox, accumulator)
            await run.prepare()
            answer = await (stream.relay(run) if stream else run.execute())
        # Only now may the client hear the ending: if it then hangs up, its sandbox must live on.
        if stream:
            return await stream.end(answer)
        if answer.error:
            raise answer.error
        return _json(endpoint.body(answer))

    async def models(self, _: web.Request) -> web.Response:
        return _json({"object": "list", "data": [self._model]})

    async def model(self, _: web.Request) -> web.Response:
        return _json(self._model)

    async def health(self, _: web.Request) -> web.Response:
        try:
            if await asyncio.wait_for(self._backend.healthy(), _HEALTH_SECONDS):
                return _json({"status": "ok"})
        except TimeoutError:
            pass
        raise EngineError("The engine is not ready.", code="engine_unreachable", status=503)


def make_app(
    backend: Backend, host: Host, *, api_key: str | None = None, hold_calls: bool = False
) -> web.Application:
    routes = _Routes(backend, host, hold_calls=hold_calls)
    middlewares = [_errors, _guard(api_key)] if api_key else [_errors]
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY)
    for slash in ("", "/"):
        app.router.add_post(f"/v1/chat/completions{slash}", partial(routes.generate, ChatEndpoint))
        app.router.add_post(f"/v1/responses{slash}", partial(routes.generate, ResponsesEndpoint))
        app.router.add_get(f"/health{slash}", routes.health)
    if isinstance(backend, UpstreamBackend):
        passthrough.add_routes(app, backend)
    else:
        app.router.add_get("/v1/models{slash:/?}", routes.models)
        app.router.add_get("/v1/models/{name:.+}", routes.model)
    return app
