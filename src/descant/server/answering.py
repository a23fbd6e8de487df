"""Takes one request through its run, on any API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web

from descant.accumulator import Accumulator, Listener
from descant.api.wire import Endpoint
from descant.conversation import Conversation
from descant.run import Backend, Keep, Run
from descant.server.stream import EventStream
from descant.tools.toolbox import Host


def reply(body: Any, status: int = 200) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


@dataclass(frozen=True, slots=True)
class Answering:
    backend: Backend
    host: Host
    hold_calls: bool

    @asynccontextmanager
    async def prepared(
        self, conversation: Conversation, listener: Listener, keep: Keep | None = None
    ) -> AsyncIterator[Run]:
        """Raises for whatever can be refused without generating."""
        async with self.host.toolbox(conversation) as toolbox:
            run = Run(
                self.backend, toolbox, Accumulator(listener, hold_calls=self.hold_calls), keep
            )
            await run.prepare()
            yield run

    async def answer(
        self, request: web.Request, endpoint: Endpoint, keep: Keep | None = None
    ) -> web.StreamResponse:
        encoder = endpoint.encoder() if endpoint.stream else None
        stream = EventStream(request, encoder) if encoder else None
        async with self.prepared(endpoint.conversation, encoder or Listener(), keep) as run:
            answer = await (stream.relay(run) if stream else run.execute())
        # Only now may the client hear the ending: if it then hangs up, its sandbox must live on.
        if stream:
            return await stream.end(answer)
        if answer.error:
            raise answer.error
        return reply(endpoint.body(answer))

    async def count_tokens(self, conversation: Conversation) -> int:
        async with self.host.toolbox(conversation) as toolbox:
            return await self.backend.count_tokens(toolbox.conversation)
