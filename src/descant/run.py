"""One request, from its conversation to its answer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from descant.accumulator import Accumulator, Answer, Listener
from descant.checks import Checks
from descant.conversation import Conversation
from descant.errors import ApiError
from descant.events import Event

log = logging.getLogger(__name__)

Sink = Callable[[Sequence[Event]], Awaitable[None]]
Generation = Callable[[Sink], Awaitable[None]]
"""Runs once. It gives the sink the events of each read from the engine, and last a `Finish`."""


class Backend(Protocol):
    """Turns a conversation into events, and keeps nothing between two of them."""

    @property
    def model(self) -> str: ...

    async def healthy(self) -> bool: ...

    async def prepare(self, conversation: Conversation) -> Generation:
        """Raises for whatever can be refused without generating."""


class Run:
    def __init__(self, generation: Generation, accumulator: Accumulator) -> None:
        self._generation = generation
        self._accumulator = accumulator
        self.answer = accumulator.answer

    @classmethod
    async def prepare(
        cls, backend: Backend, conversation: Conversation, listener: Listener, *, hold_calls: bool
    ) -> "Run":
        checks = await asyncio.to_thread(Checks, conversation)
        generation = await backend.prepare(conversation)
        return cls(generation, Accumulator(checks, listener, hold_calls=hold_calls))

    async def execute(self, flush: Callable[[], Awaitable[None]] | None = None) -> Answer:
        """Always ends the answer, in an error if need be. Cancelling it cancels the engine.

        The engine is not read while `flush` waits, so a slow client holds it back.
        """
        accumulator = self._accumulator

        async def sink(events: Sequence[Event]) -> None:
            accumulator.feed(events)
            if flush:
                await flush()

        try:
            await self._generation(sink)
        except ApiError as error:
            quotes_model = error.code == "schema_violated"
            log.warning("A request failed: %s", error.code if quotes_model else error.message)
            accumulator.fail(error)
        except Exception:
            log.exception("A request failed")
            accumulator.fail(ApiError("Descant failed while it answered; its log has the cause."))
        return self.answer
