"""The routes."""

import asyncio
import hmac
import logging
import time

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from descant.api import wire
from descant.api.chat import ChatEndpoint
from descant.backends.upstream.backend import UpstreamBackend
from descant.errors import ApiError, EngineError, RequestError
from descant.server import passthrough
from descant.server.answering import Answering, reply
from descant.server.background import Background
from descant.server.conversations import ConversationRoutes
from descant.server.responses import ResponseRoutes
from descant.server.settings import Settings
from descant.server.storage import Storage

log = logging.getLogger(__name__)

MAX_BODY = 64 * 2**20
_HEALTH_SECONDS = 2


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
    response = reply(wire.error_body(error), error.status)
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
    def __init__(self, answering: Answering) -> None:
        self._answering = answering
        self._backend = answering.backend
        self._model = {
            "id": self._backend.model,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "descant",
        }

    def routes(self) -> list[web.RouteDef]:
        own = [web.post("/v1/chat/completions", self._chat), web.get("/health", self._health)]
        if isinstance(self._backend, UpstreamBackend):
            return own + passthrough.routes(self._backend)
        return [
            *own,
            web.get("/v1/models", self._models),
            web.get("/v1/models/{name:.+}", self._one),
        ]

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        endpoint = ChatEndpoint(await request.read(), self._backend.model)
        return await self._answering.answer(request, endpoint)

    async def _models(self, _: web.Request) -> web.Response:
        return reply({"object": "list", "data": [self._model]})

    async def _one(self, _: web.Request) -> web.Response:
        return reply(self._model)

    async def _health(self, _: web.Request) -> web.Response:
        try:
            if await asyncio.wait_for(self._backend.healthy(), _HEALTH_SECONDS):
                return reply({"status": "ok"})
        except TimeoutError:
            pass
        raise EngineError("The engine is not ready.", code="engine_unreachable", status=503)


def make_app(answering: Answering, storage: Storage, settings: Settings) -> web.Application:
    middlewares = [_errors, _guard(settings.api_key)] if settings.api_key else [_errors]
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY)
    background = Background(answering, storage)
    app.on_cleanup.append(lambda _: background.stop())
    for route in (
        *_Routes(answering).routes(),
        *ResponseRoutes(answering, storage, background).routes(),
        *ConversationRoutes(storage).routes(),
    ):
        app.add_routes([route, web.route(route.method, f"{route.path}/", route.handler)])
    return app
