"""From an upstream's reply to events. Bytes go in, split anywhere; nothing here does I/O."""

import json
from codecs import BOM_UTF8
from typing import Any

import msgspec

from descant import jsontext, sse
from descant.backends.upstream import faults
from descant.backends.upstream.arguments import Note
from descant.backends.upstream.calls import Calls, Fragment
from descant.backends.upstream.content import Content
from descant.backends.upstream.lineup import Lineup
from descant.conversation import Conversation
from descant.errors import ApiError, EngineError, oversized
from descant.events import Event, Finish, FinishReason, Logprob, Usage
from descant.jsontext import Object
from descant.schemas import get

_CUT = ("length", "max_tokens", "model_length")
_FAILED = ("error", "abort")


def _usage(usage: Object) -> Usage:
    cached = get(usage, "prompt_tokens_details", dict).get("cached_tokens")
    reasoning = get(usage, "completion_tokens_details", dict).get("reasoning_tokens")
    return Usage(
        get(usage, "prompt_tokens", int),
        cached if isinstance(cached, int) else None,
        get(usage, "completion_tokens", int),
        reasoning if isinstance(reasoning, int) else None,
    )


def _logprobs(choice: Object) -> list[Logprob]:
    def filled(entry: Any) -> Object:
        token = get(entry, "token", str)
        fields = {"token": token, "bytes": get(entry, "bytes", list) or list(token.encode())}
        others = [filled(other) for other in get(entry, "top_logprobs", list)]
        return fields | {"logprob": entry.get("logprob") or 0, "top_logprobs": others}

    entries = get(choice.get("logprobs"), "content", list)
    try:
        return (
            msgspec.convert([filled(entry) for entry in entries], list[Logprob]) if entries else []
        )
    except (msgspec.ValidationError, AttributeError, UnicodeError):
        raise faults.invalid("sent log-probabilities of an unknown shape") from None


class Repair:
    def __init__(
        self, conversation: Conversation, note: Note, max_line: int = sse.MAX_LINE
    ) -> None:
        self.done = False
        self._conversation = conversation
        self._note = note
        declared = {tool.name for tool in conversation.tools}
        self._lineup = Lineup(declared, note)
        self._content = Content(conversation.tools, self._lineup, note)
        self._calls = Calls(declared, note, self._content.interrupt)
        self._splitter = sse.Splitter(max_line)
        self._max_line = max_line
        self._unsplit: bytearray | None = bytearray()
        """The body, for as long as it may be plain JSON."""
        self._first = b""
        self._may_hold_halves = False
        self._halves: dict[object, str] = {}
        self._said = False
        self._reason = ""
        self._stop_string: str | None = None
        self._usage: Usage | None = None
        self._error: ApiError | None = None

    def feed(self, data: bytes) -> list[Event]:
        """Once it is `done`, the rest need not be read. A failure waits for `finish`."""
        if self._unsplit is not None:
            self._unsplit += data
            if len(self._unsplit) > self._max_line:
                raise oversized(self._max_line)
            self._first = self._first or data.strip(BOM_UTF8 + b" \t\r\n")[:1]
            if self._first in (b"", b"{"):
                return []
            data, self._unsplit = bytes(self._unsplit), None
        return self._read(self._splitter.feed(data))

    def rest(self) -> list[Event]:
        """What only the end of the body shows."""
        if self._unsplit is None or not self._first:
            return self._read(self._splitter.finish())
        self._note("not-streamed")
        return self._read([(b"", bytes(self._unsplit).removeprefix(BOM_UTF8)), (b"", b"[DONE]")])

    def finish(self) -> list[Event]:
        """Raises unless the upstream gave a whole answer."""
        reason, lineup = self._reason.lower(), self._lineup
        if self._error:
            raise self._error
        if reason in _FAILED:
            raise faults.invalid(f"ended its answer with {reason!r}")
        if not reason and not (self.done and self._said):
            if self._first == b"<":
                raise faults.html()
            raise faults.invalid("ended its reply before the answer was finished")
        self._content.finish()
        cut = reason in _CUT or reason == "content_filter"
        events = lineup.finish(cut=cut)
        self._judge(reason, cut=cut)
        if reason == "content_filter":
            return [*events, Finish("content_filter", self._usage)]
        ending: FinishReason = "length" if cut or lineup.unfinished else "stop"
        return [*events, Finish(ending, self._usage, self._stop_string)]

    def _judge(self, reason: str, *, cut: bool) -> None:
        lineup, limit = self._lineup, self._conversation.sampling.max_tokens
        if lineup.calls and self._conversation.tool_choice.mode == "none":
            message = "The upstream called a tool, although `tool_choice` is none."
            raise EngineError(message, code="tool_choice_violated")
        if reason == "tool_calls" and not self._said:
            raise faults.invalid("announced a call, but sent none")
        if lineup.unfinished and not cut:
            if limit and self._usage and self._usage.completion < limit:
                raise faults.invalid("broke off a call, though it had not reached the token limit")
            self._note("cut-off-as-success")
        elif not cut and reason != ("tool_calls" if lineup.calls else "stop"):
            self._note("finish-reason")

    def _read(self, events: list[tuple[bytes, bytes]]) -> list[Event]:
        for name, data in events:
            if self.done:
                break
            try:
                self._event(name, data)
            except ApiError as error:
                self._error, self.done = error, True
        return list(self._lineup.advance())

    def _event(self, name: bytes, data: bytes) -> None:
        if name == b"error":
            raise faults.reported(data)
        try:
            chunk = msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            chunk = self._leniently(data)
        if not isinstance(chunk, dict):
            return
        if chunk.get("error") or chunk.get("object") == "error":
            raise faults.reported(data)
        for choice in get(chunk, "choices", list)[:1]:
            self._choice(choice if isinstance(choice, dict) else {})
        if usage := get(chunk, "usage", dict):
            self._usage = _usage(usage)

    def _leniently(self, data: bytes) -> Any:
        if data.strip() in (b"[DONE]", b""):
            self.done = bool(data.strip())
            return None
        try:
            chunk = json.loads(data.decode(errors="replace"), strict=False)
            self._may_hold_halves = True  # msgspec refuses those, and this does not
            return chunk
        except (ValueError, RecursionError):
            if b"\n" not in data.strip():
                raise faults.invalid("sent an event that is not JSON") from None
        self._note("events-unseparated")
        for line in data.splitlines():
            self._event(b"", line)
        return None

    def _whole(self, field: object, text: str) -> str:
        """Joins the two halves of a character that a server cut in UTF-16."""
        if not self._may_hold_halves:
            return text
        text = self._halves.pop(field, "") + text
        if text and "\ud800" <= text[-1] <= "\udbff":
            self._note("character-split")
            text, self._halves[field] = text[:-1], text[-1]
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _choice(self, choice: Object) -> None:
        delta = get(choice, "delta", dict)
        if whole := not delta and not self._said:  # later, a `message` only says it all again
            delta = get(choice, "message", dict)
        reasoning = get(delta, "reasoning_content", str) or get(delta, "reasoning", str)
        text = get(delta, "content", str) or get(delta, "refusal", str)
        for part in get(delta, "content", list):
            text += part if isinstance(part, str) else get(part, "text", str)
            reasoning += "".join(get(p, "text", str) for p in get(part, "thinking", list))
        if reasoning := self._whole("reasoning", reasoning):
            self._lineup.add_text("reasoning", reasoning)
        if text := self._whole("content", text):
            self._content.feed(text, _logprobs(choice))
        calls = get(delta, "tool_calls", list)
        if legacy := get(delta, "function_call", dict):
            calls = calls or [{"index": 0, "type": "function", "function": legacy}]
        for number, call in enumerate(calls):
            self._calls.feed(self._fragment(call, number if whole else None))
        self._said |= bool(reasoning or text or calls)
        if self._reason not in _CUT:
            self._reason = get(choice, "finish_reason", str) or self._reason
        stop = choice.get("stop_reason") or choice.get("matched_stop")  # vLLM's, and SGLang's
        if stop in self._conversation.sampling.stop:
            self._stop_string = stop

    def _fragment(self, call: Any, position: int | None) -> Fragment:
        function = get(call, "function", dict)
        text = function.get("arguments")
        if not isinstance(text, str | None):
            self._note("arguments-not-a-string")
            text = jsontext.dumps(text)
        if position is None and isinstance(call, dict) and isinstance(call.get("index"), int):
            position = call["index"]
        name, call_id = get(function, "name", str), get(call, "id", str)
        if name and text:
            self._note("opening-with-arguments")
        if name and not call.get("type"):
            self._note("type-missing")
        return Fragment(position, call_id, name, self._whole(position or 0, text or ""))
