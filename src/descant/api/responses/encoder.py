"""An answer as Responses events."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec

from descant import sse
from descant.accumulator import Answer, Item
from descant.api import wire
from descant.api.responses.hosted_items import TYPES
from descant.api.responses.objects import Response, summary_part, text_part
from descant.conversation import CUSTOM_INPUT
from descant.errors import ApiError
from descant.events import Logprob
from descant.families.scanners.code import CodeReader, code_of
from descant.jsontext import Object


def last_event(outcome: Object | ApiError, number: int) -> bytes:
    """The API has no event for a cancelled response, so that ends as an incomplete one does."""
    if isinstance(outcome, ApiError):
        name, fields = "error", wire.error_body(outcome)["error"]
    else:
        status = "incomplete" if outcome["status"] == "cancelled" else outcome["status"]
        name, fields = f"response.{status}", {"response": outcome}
    return sse.frame(msgspec.json.encode(fields | {"type": name, "sequence_number": number}), name)


def _form(item: Item) -> str:
    return item.guise.kind if item.guise else "function"


class ResponsesEncoder(wire.Encoder):
    def __init__(self, response: Response) -> None:
        super().__init__()
        self._response = response
        self._numbers = count()
        self._index = -1
        self._event("created", response=response.of(Answer()))
        self.keep_alive()

    def _event(self, name: str, /, **fields: Any) -> None:
        name = f"response.{name}"
        self.send({"type": name, "sequence_number": next(self._numbers), **fields}, name)

    def _within(self, item: Item, name: str, /, **fields: Any) -> None:
        self._event(name, item_id=item.id, output_index=self._index, **fields)

    def _summarises(self, item: Item) -> bool:
        return item.kind == "reasoning" and self._response.summarises

    def opened(self, item: Item) -> None:
        self._index += 1
        self._event("output_item.added", output_index=self._index, item=self._response.item(item))
        if item.hosted and item.hosted.kind != "mcp_approval":
            self._code = CodeReader()
            self._within(item, f"{TYPES[item.hosted.kind]}.in_progress")
        elif _form(item) == "custom":
            self._code = CodeReader(CUSTOM_INPUT)
        if item.kind != "call":
            self._within(item, "content_part.added", content_index=0, part=text_part(item))
        if self._summarises(item):
            self._within(
                item, "reasoning_summary_part.added", summary_index=0, part=summary_part(item)
            )

    def grew(self, item: Item, text: str, logprobs: Sequence[Logprob]) -> None:
        if item.hosted:
            if item.hosted.kind == "code" and (code := self._code.feed(text)):
                self._within(item, "code_interpreter_call_code.delta", delta=code)
            elif item.hosted.kind == "mcp_call":
                self._within(item, "mcp_call_arguments.delta", delta=text)
        elif item.kind == "call":
            if (form := _form(item)) == "function":
                self._within(item, "function_call_arguments.delta", delta=text)
            elif form == "custom" and (raw := self._code.feed(text)):
                self._within(item, "custom_tool_call_input.delta", delta=raw)
        elif item.kind == "message":
            self._within(item, "output_text.delta", content_index=0, delta=text, logprobs=logprobs)
        else:
            self._within(item, "reasoning_text.delta", content_index=0, delta=text)
            if self._summarises(item):
                self._within(item, "reasoning_summary_text.delta", summary_index=0, delta=text)

    def running(self, item: Item) -> None:
        if item.hosted and item.hosted.kind == "code":
            self._within(item, "code_interpreter_call_code.done", code=code_of(item.text))
            self._within(item, "code_interpreter_call.interpreting")
        elif item.hosted and item.hosted.kind == "mcp_call":
            self._within(item, "mcp_call_arguments.done", arguments=item.text)

    def closed(self, item: Item) -> None:
        if item.withdrawn:
            return
        text, done = item.text, self._response.item(item)
        if item.hosted:
            if item.outcome:
                result = "failed" if item.outcome.error else "completed"
                self._within(item, f"{TYPES[item.hosted.kind]}.{result}")
        elif item.kind == "call":
            if _form(item) == "function":
                self._within(
                    item, "function_call_arguments.done", name=done["name"], arguments=text
                )
            elif _form(item) == "custom":
                self._within(item, "custom_tool_call_input.done", input=done["input"])
        elif item.kind == "message":
            self._within(
                item, "output_text.done", content_index=0, text=text, logprobs=item.logprobs
            )
        else:
            self._within(item, "reasoning_text.done", content_index=0, text=text)
        if item.kind != "call":
            self._within(item, "content_part.done", content_index=0, part=text_part(item))
        if self._summarises(item):
            self._within(item, "reasoning_summary_text.done", summary_index=0, text=text)
            self._within(
                item, "reasoning_summary_part.done", summary_index=0, part=summary_part(item)
            )
        self._event("output_item.done", output_index=self._index, item=done)

    def ended(self, answer: Answer) -> None:
        self._frames.append(last_event(self._response.of(answer), next(self._numbers)))

    def keep_alive(self) -> None:
        """An event, since Codex's idle timer ignores comments."""
        self._event("in_progress", response=self._response.of(Answer()))
