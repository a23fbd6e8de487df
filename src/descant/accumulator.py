"""Turns a backend's events into the items of an answer.

Every API, streamed or not, shows what this builds, so no family or engine can get past its rules:
one item is open at a time under ids minted here, a call gets its closing brace only once it has
passed its checks, and there is exactly one ending.
"""

import logging
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from descant.checks import Checks
from descant.errors import ApiError
from descant.events import Delta, End, Event, Finish, Kind, Logprob, Start, Status, Usage

log = logging.getLogger(__name__)

Ending = Literal["stop", "tool_calls", "length", "error"]

_PREFIXES = {"reasoning": "rs", "message": "msg", "call": "fc"}


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


@dataclass(slots=True)
class Item:
    kind: Kind
    id: str
    name: str = ""
    call_id: str = ""
    status: Status | Literal["in_progress"] = "in_progress"
    parts: list[str] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts)


@dataclass(slots=True)
class Answer:
    items: list[Item] = field(default_factory=list)
    ending: Ending | None = None
    usage: Usage | None = None
    error: ApiError | None = None

    def text(self, kind: Kind) -> str:
        return "".join(item.text for item in self.items if item.kind == kind)


class Listener:
    """Hears of an answer as it grows. This one does nothing, which is all that not streaming is."""

    def opened(self, item: Item) -> None: ...

    def grew(self, item: Item, text: str, logprobs: Sequence[Logprob]) -> None: ...

    def closed(self, item: Item) -> None: ...

    def ended(self, answer: Answer) -> None: ...


class Accumulator:
    def __init__(self, checks: Checks, listener: Listener, *, hold_calls: bool = False) -> None:
        self.answer = Answer()
        self._checks = checks
        self._listener = listener
        self._hold_calls = hold_calls
        self._open: Item | None = None
        self._shown = False
        self._due: Status = "completed"
        """The status of the open item, should nothing more be said of it."""
        self._withheld: list[str] = []
        self._calls = 0

    def feed(self, events: Iterable[Event]) -> None:
        """Raises where the generation breaks what the request demands; `fail` then ends it."""
        for event in events:
            if isinstance(event, Delta):
                self._delta(event)
            elif isinstance(event, Start):
                self._start(event)
            elif isinstance(event, End):
                self._end(event.status)
            else:
                self._finish(event)

    def fail(self, error: ApiError) -> None:
        if self.answer.ending is None:
            self._close("incomplete")
            self.answer.error = error
            self._conclude("error")

    def _start(self, start: Start) -> None:
        self._close(self._due)
        if start.kind == "call":
            choice = self._checks.choice
            if choice.mode == "none" or (self._calls and not choice.parallel):
                log.warning("Left out a call to %r, which the request does not allow", start.name)
                return
            self._checks.name(start.name)
        call_id = new_id("call") if start.kind == "call" else ""
        self._open = Item(start.kind, new_id(_PREFIXES[start.kind]), start.name, call_id)
        self._due = "incomplete" if call_id else "completed"
        if not (call_id and self._hold_calls):
            self._show(self._open)

    def _show(self, item: Item) -> None:
        self._shown = True
        self.answer.items.append(item)
        self._listener.opened(item)

    def _delta(self, delta: Delta) -> None:
        item, text = self._open, delta.text
        if item is None:
            return
        if item.kind != "call":
            item.logprobs += delta.logprobs
            self._grow(item, text, delta.logprobs)
            return
        # Any brace that only braces and whitespace follow may be the one that closes the call.
        certain = len(text.rstrip("} \t\r\n"))
        if not self._shown or (self._withheld and not certain):
            self._withheld.append(text)
            return
        if (brace := text.find("}", certain)) < 0:
            brace = len(text)
        self._withheld.append(text[:brace])
        self._release(item)
        if brace < len(text):
            self._withheld.append(text[brace:])

    def _release(self, item: Item) -> None:
        self._grow(item, "".join(self._withheld))
        self._withheld.clear()

    def _grow(self, item: Item, text: str, logprobs: Sequence[Logprob] = ()) -> None:
        if text:
            item.parts.append(text)
            self._listener.grew(item, text, logprobs)

    def _end(self, status: Status) -> None:
        item = self._open
        if item is None:
            return
        if item.kind == "message":
            self._due = status  # it stays open: the response format is yet to be checked
            return
        if item.kind == "call" and status == "completed":
            if self._checks.call(item.name, item.text + "".join(self._withheld)):
                if not self._shown:
                    self._show(item)
                self._release(item)
                self._calls += 1
            else:
                status = "incomplete"
        self._close(status)

    def _close(self, status: Status) -> None:
        if self._open and self._shown:
            self._open.status = status
            self._listener.closed(self._open)
        self._open, self._shown = None, False
        self._withheld.clear()

    def _finish(self, finish: Finish) -> None:
        answer = self.answer
        answer.usage = finish.usage
        ending: Ending = finish.reason
        if ending == "stop":
            if any(item.kind == "call" and item.status != "completed" for item in answer.items):
                ending = "length"  # the one ending on which clients leave a broken call alone
            elif self._calls:
                ending = "tool_calls"
            else:
                self._checks.answer(answer.text("message"))
        self._close(self._due)
        self._conclude(ending)

    def _conclude(self, ending: Ending) -> None:
        self.answer.ending = ending
        self._listener.ended(self.answer)
