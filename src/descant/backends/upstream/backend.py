"""The backend for another server's Chat Completions."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import msgspec

from descant import sse
from descant.backends.upstream import faults, request
from descant.backends.upstream.repair import Repair
from descant.conversation import Conversation
from descant.errors import ApiError, EngineError
from descant.events import Event, Finish
from descant.run import Generation, Sink

_MAX_ERROR = 2**20


async def _start_of(reply: aiohttp.ClientResponse) -> bytes:
    try:
        return await reply.content.readexactly(_MAX_ERROR)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


class UpstreamBackend:
    model = None

    def __init__(
        self,
        session: aiohttp.ClientSession,
        url: str,
        key: str | None,
        max_line: int = sse.MAX_LINE,
    ) -> None:
        self._max_line = max_line
        self.url = url
        self.repairs = faults.Repairs()
        self._session = session
        self._key = key

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply. No header of the client's goes out, and our key never comes back."""
        headers = {"Content-Type": "application/json"} if body is not None else {}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        data = None if body is None else aiohttp.BytesPayload(body)
        try:
            async with self._session.request(
                method, self.url + path, data=data, headers=headers, allow_redirects=False
            ) as reply:
                if 300 <= reply.status < 400:
                    raise faults.invalid("answered with a redirect: check the URL of --upstream")
                if reply.status >= 400:
                    retry_after = reply.headers.get("Retry-After")
                    raise faults.reported(await _start_of(reply), reply.status, retry_after)
                yield reply
        except ApiError as error:
            if self._key:
                error.message = error.message.replace(self._key, "[the upstream's key]")
            raise
        except TimeoutError:
            message = "The upstream stayed silent for too long."
            raise EngineError(message, code="upstream_timeout", status=504) from None
        except aiohttp.ClientError as error:
            if isinstance(error, aiohttp.ClientConnectorCertificateError):
                raise faults.invalid("has a certificate that is not trusted") from None
            lost = not isinstance(error, aiohttp.ClientConnectorError)
            raise faults.invalid("closed the connection" if lost else "cannot be reached") from None

    async def healthy(self) -> bool:
        try:
            async with self.open("GET", "/models"):
                return True
        except ApiError as error:
            return error.status < 500  # not every server lists its models

    async def count_tokens(self, conversation: Conversation) -> int:
        """Chat Completions tells that only in the usage of an answer, so one token is asked for."""
        events: list[Event] = []

        async def collect(more: Sequence[Event]) -> None:
            events.extend(more)

        sampling = replace(conversation.sampling, max_tokens=1)
        await (await self.prepare(replace(conversation, sampling=sampling)))(collect)
        if isinstance(last := events[-1], Finish) and last.usage:
            return last.usage.prompt
        raise faults.invalid("reports no usage, so tokens cannot be counted")

    async def prepare(self, conversation: Conversation) -> Generation:
        body = msgspec.json.encode(request.body(conversation))

        async def generate(sink: Sink) -> None:
            repair = Repair(conversation, self.repairs.note, self._max_line)
            async with self.open("POST", "/chat/completions", body) as reply:
                async for data in reply.content.iter_any():
                    if events := repair.feed(data):
                        await sink(events)
                    if repair.done:
                        break
                if events := repair.rest():
                    await sink(events)
                last = repair.finish()
            await sink(last)

        return generate
