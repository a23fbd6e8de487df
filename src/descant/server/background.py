"""Responses that run with no client attached.

A run writes its events to the store, and every client reads them from there, so that none sees an
event that a restart could take back. The last event is made from the stored response, so whoever
ends the response (its run, a cancellation, or the sweep for dead runs) has ended its stream.
"""

import asyncio
import logging
import time
from contextlib import suppress

from aiohttp import web

from descant import sse
from descant.accumulator import Answer
from descant.api.responses import ResponsesEndpoint
from descant.api.responses.encoder import last_event
from descant.errors import ApiError
from descant.server import stream
from descant.server.answering import Answering
from descant.server.storage import Storage
from descant.store import responses
from descant.store.responses import Turn

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.1
_HEARTBEAT_SECONDS = 0.5  # which is also how soon a run hears that it was cancelled


class _Job:
    def __init__(self, storage: Storage, endpoint: ResponsesEndpoint, turn: Turn) -> None:
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._database = storage.database
        self._endpoint = endpoint
        self._turn = turn
        self._encoder = endpoint.encoder()
        self._unsaved: list[bytes] = []

    async def run(self, answering: Answering) -> None:
        endpoint = self._endpoint
        try:
            async with answering.prepared(endpoint.conversation, self._encoder) as run:
                await self._database.write(responses.create, self._state(run.answer), self._turn)
                self.started.set_result(None)
                execution = asyncio.create_task(run.execute())
                try:
                    await self._record(run.answer)
                finally:
                    execution.cancel()
                    await asyncio.wait([execution])
        except Exception as error:
            if self.started.done():
                log.exception("A background response failed")
            else:
                self.started.set_exception(error)
        except asyncio.CancelledError:
            if self.started.done() and not self.started.cancelled():
                with suppress(ApiError):
                    await self._database.write(responses.fail, endpoint.response.id)
            raise

    def _state(self, answer: Answer) -> dict[str, object]:
        return self._endpoint.response.whole(answer)

    async def _record(self, answer: Answer) -> None:
        """Until the response has ended, or the store has been away for so long that it is dead."""
        saved = spoke = time.monotonic()
        ended = False
        while not ended and time.monotonic() - saved < responses.DEAD_AFTER:
            await asyncio.sleep(_BATCH_SECONDS)
            now, ending = time.monotonic(), answer.ending
            if not ending and now - spoke >= stream.KEEP_ALIVE_SECONDS:
                self._encoder.keep_alive()
            if frames := self._encoder.take_frames():
                self._unsaved += frames[:-1] if ending else frames
                spoke = now
            if self._unsaved or ending or now - saved >= _HEARTBEAT_SECONDS:
                with suppress(ApiError):
                    work = (self._state(answer), self._turn, tuple(self._unsaved))
                    ended = not await self._database.write(responses.advance, *work) or bool(ending)
                    self._unsaved.clear()
                    saved = now


class Background:
    def __init__(self, answering: Answering, storage: Storage) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._answering = answering
        self._storage = storage

    async def start(self, endpoint: ResponsesEndpoint, turn: Turn) -> None:
        """Raises for whatever can be refused. When it returns, the response is in the store."""
        job = _Job(self._storage, endpoint, turn)
        self.tasks.add(task := asyncio.create_task(job.run(self._answering)))
        task.add_done_callback(self.tasks.discard)
        try:
            await job.started
        except asyncio.CancelledError:  # the client left before it could learn the id
            task.cancel()
            raise

    async def stop(self) -> None:
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def follow(
        self, request: web.Request, response_id: str, after: int
    ) -> web.StreamResponse:
        reply = web.StreamResponse(headers=stream.HEADERS)
        with suppress(ConnectionError):  # the client left, and this task is being cancelled
            await reply.prepare(request)
            spoke, stored = time.monotonic(), None
            while stored is None:
                try:
                    work = self._storage.database.read(responses.log_after, response_id, after)
                    frames, stored = await work
                except ApiError as error:
                    await reply.write(last_event(error, after + 1))
                    break
                after += len(frames)
                if stored and stored.events > after:
                    shown = self._storage.view(request, stored.include).response(stored.response)
                    frames.append(last_event(shown, stored.events))
                silence = time.monotonic() - spoke
                if frames or silence >= stream.KEEP_ALIVE_SECONDS:
                    await reply.write(b"".join(frames) or sse.KEEP_ALIVE)
                    spoke = time.monotonic()
                if stored is None:
                    await asyncio.sleep(_BATCH_SECONDS if silence < 1 else _HEARTBEAT_SECONDS)
        return reply
