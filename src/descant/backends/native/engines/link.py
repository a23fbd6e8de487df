"""HTTP to an engine, with limits on how long it may say nothing and on how much it may say."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
import msgspec

from descant import sse
from descant.backends.native.engines import Piece, failures
from descant.errors import ApiError, EngineError, oversized

T = TypeVar("T")

_MAX_ERROR = 2**20
_HEALTH_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    key: str | None = None


class NoRoute(EngineError):
    """The server lacks a route, which tells what kind of server it is."""


class Link:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        locate: Callable[[], Awaitable[Address]],
        seconds: float,
        limit: int,
    ) -> None:
        """`locate` is asked for each request: an embedded engine moves when it restarts.

        `seconds` is the longest silence, and `limit` the most bytes in a reply or in an event.
        """
        self._session = session
        self._locate = locate
        self._seconds = seconds
        self._limit = limit

    @asynccontextmanager
    async def _open(
        self, path: str, body: Mapping[str, Any] | None, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply. A field that is `None` is left out of the request."""
        address = await self._locate()
        headers, data = {"Content-Type": "application/json"}, None
        if address.key:
            headers["Authorization"] = f"Bearer {address.key}"
        if body is not None:
            fields = {name: value for name, value in body.items() if value is not None}
            data = aiohttp.BytesPayload(msgspec.json.encode(fields))
        try:
            async with asyncio.timeout(seconds):  # `sock_read` only starts once all is sent
                reply = await self._session.request(
                    "GET" if body is None else "POST",
                    address.url + path,
                    data=data,
                    headers=headers,
                    timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds),
                    allow_redirects=False,
                )
            async with reply:
                if reply.status != 200:
                    raise await _refusal(reply, path)
                yield reply
        except ApiError as error:
            if address.key:
                error.message = error.message.replace(address.key, "[the engine's key]")
            raise
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _lost("cannot be reached", error) from None
        except TimeoutError:
            message = f"The engine said nothing for {seconds:g} seconds (see --engine-timeout)."
            raise EngineError(message, code="engine_timeout", status=504) from None
        except aiohttp.ClientError as error:
            raise _lost("closed the connection", error) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise failures.failed(f"gave an unreadable answer to {path} ({error}).") from None

    async def call(self, path: str, shape: type[T], body: Mapping[str, Any] | None = None) -> T:
        async with self._open(path, body, self._seconds) as reply:
            data = await _read(reply, self._limit)
            if len(data) > self._limit:
                raise oversized(self._limit)
            return msgspec.json.decode(data, type=shape)

    async def answers(self, path: str) -> bool:
        try:
            async with self._open(path, None, min(self._seconds, _HEALTH_SECONDS)):
                return True
        except ApiError:
            return False

    async def stream(
        self, path: str, body: Mapping[str, Any], read: Callable[[bytes, list[Piece]], None]
    ) -> AsyncGenerator[list[Piece], None]:
        """`read` is given the data of each event, and a list to add its pieces to."""
        splitter = sse.Splitter(self._limit)
        async with self._open(path, body, self._seconds) as reply:
            while data := await reply.content.readany():
                pieces: list[Piece] = []
                try:
                    for name, event in splitter.feed(data):
                        if name == b"error":
                            raise failures.translate(failures.parse(event))
                        read(event, pieces)
                finally:
                    yield pieces  # what came before an error counts, even within one read


@asynccontextmanager
async def open_link(
    locate: Callable[[], Awaitable[Address]], seconds: float, limit: int = sse.MAX_LINE
) -> AsyncIterator[Link]:
    """No connection is used twice: llama.cpp drops some, and a restart leaves all of them dead."""
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    jar = aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(connector=connector, cookie_jar=jar) as session:
        yield Link(session, locate, seconds, limit)


async def _read(reply: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or a little more than `limit` of it."""
    body = bytearray()
    while len(body) <= limit and (data := await reply.content.readany()):
        body += data
    return bytes(body)


async def _refusal(reply: aiohttp.ClientResponse, path: str) -> ApiError:
    failure = failures.parse(await _read(reply, _MAX_ERROR))
    answered = f"{path} answered {reply.status} {reply.reason}"
    failure.message = failure.message or answered
    error = failures.translate(failure, reply.status, reply.headers.get("Retry-After"))
    return NoRoute(error.message, code=error.code) if reply.status in (404, 405) else error


def _lost(problem: str, error: aiohttp.ClientError) -> ApiError:
    cause = getattr(error, "strerror", None) or type(error).__name__
    return EngineError(f"The engine {problem} ({cause}).", code="engine_unreachable")
