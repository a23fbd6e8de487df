"""A Responses request, as a conversation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal

import msgspec

from descant import jsontext
from descant.api import openai
from descant.api.openai import Content, Positive
from descant.api.responses.hosted_request import ITEM_TYPES, TOOL_TYPES, HostedReader
from descant.api.wire import convert
from descant.conversation import Call, Conversation, Effort, Entry, Message, Reasoning, Result
from descant.errors import bad_field
from descant.jsontext import Object

_STATELESS = "this server stores no responses: send the whole history as `input`."
Summary = Literal["auto", "concise", "detailed"]


class _Message(msgspec.Struct):
    role: str
    content: Content = None


class _Text(msgspec.Struct):
    text: str


class _Reasoning(msgspec.Struct):
    content: list[_Text] | None = None
    summary: list[_Text] | None = None


class _Call(msgspec.Struct):
    name: str
    call_id: str | None = None
    arguments: str | Object | None = None


class _Output(msgspec.Struct):
    call_id: str | None = None
    output: Content = None


def _entries(item: Object, param: str, hosted: HostedReader) -> Iterator[Entry]:
    """`id`, `status` and a message's `type` are optional: clients replay items without them."""
    bare_id = "id" in item and "role" not in item
    match item.get("type") or ("item_reference" if bare_id else "message"):
        case "message":
            message = convert(item, _Message, param)
            role = openai.role(message.role, f"{param}.role")
            yield Message(role, openai.parts(message.content, f"{param}.content"))
        case "reasoning":
            reasoning = convert(item, _Reasoning, param)
            if texts := reasoning.content or reasoning.summary:
                yield Reasoning("\n".join(part.text for part in texts))
        case "function_call":
            call = convert(item, _Call, param)
            yield Call(call.call_id or "", call.name, openai.arguments(call.arguments))
        case "function_call_output":
            result = convert(item, _Output, param)
            yield Result(result.call_id or "", openai.parts(result.output, f"{param}.output"))
        case kind if kind in ITEM_TYPES:
            yield from hosted.entries(item, param)
        case "item_reference":
            raise bad_field(param, f"an item reference cannot be resolved, as {_STATELESS}")
        case str(kind) if kind.endswith(("_call", "_output")):
            # Another server's tool was used earlier. The model is told of it in words.
            facts = {key: value for key, value in item.items() if key not in ("id", "status")}
            role = "assistant" if kind.endswith("_call") else "user"
            yield Message(role, [jsontext.dumps(facts)])
        case other:
            raise bad_field(f"{param}.type", f"items of type {other!r} are not supported.")


class _TextOptions(msgspec.Struct):
    format: Object | None = None


class _ReasoningOptions(msgspec.Struct):
    effort: Effort | None = None
    summary: Summary | Literal["none"] | None = None
    generate_summary: Summary | None = None


class ResponsesRequest(openai.Request, kw_only=True):
    hosts: ClassVar[tuple[str, ...]] = TOOL_TYPES

    input: str | list[Object] | None = None
    max_tool_calls: Positive | None = None
    instructions: str | None = None
    text: _TextOptions | None = None
    reasoning: _ReasoningOptions | None = None
    max_output_tokens: Positive | None = None
    include: list[str] | None = None
    metadata: dict[str, str] | None = None
    previous_response_id: str | None = None
    conversation: Any = None
    prompt: Any = None
    background: bool | None = None

    @property
    def summary(self) -> Summary | None:
        options = self.reasoning or _ReasoningOptions()
        return None if options.summary == "none" else options.summary or options.generate_summary

    def read(self) -> Conversation:
        self.refuse(_STATELESS, "previous_response_id", "conversation", "prompt")
        self.refuse("this server stores no responses, so none can run unattended.", "background")
        hosted = HostedReader()
        entries: list[Entry] = [Message("system", [self.instructions])] if self.instructions else []
        if isinstance(self.input, str):
            entries.append(Message("user", [self.input]))
        else:
            entries += (
                e
                for i, item in enumerate(self.input or ())
                for e in _entries(item, f"input[{i}]", hosted)
            )
        if not entries:
            raise bad_field("input", "this field is required, and must not be empty.")
        conversation = self.build(
            entries,
            format=openai.response_format(self.text.format if self.text else None, "text.format"),
            effort=self.reasoning.effort if self.reasoning else None,
            max_tokens=self.max_output_tokens,
            logprobs=bool(self.top_logprobs)
            or "message.output_text.logprobs" in (self.include or ()),
        )
        return replace(conversation, hosting=hosted.hosting(self.tools or (), self.max_tool_calls))
