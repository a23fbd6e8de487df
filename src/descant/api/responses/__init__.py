"""`POST /v1/responses`."""

from dataclasses import replace
from functools import partial
from typing import Any

from descant.accumulator import Answer
from descant.api import wire
from descant.api.responses.encoder import ResponsesEncoder
from descant.api.responses.objects import Response
from descant.api.responses.request import ResponsesRequest

_REWRITTEN = {  # or with no meaning on Chat Completions
    *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"),
    *("max_output_tokens", "max_tool_calls", "include", "top_logprobs", "stream", "stream_options"),
    *("store", "metadata", "truncation", "previous_response_id", "conversation", "prompt"),
    *("messages", "background", "context_management", "client_metadata"),
}


class ResponsesEndpoint(wire.Endpoint):
    def __init__(self, body: bytes, model: str | None) -> None:
        request = wire.decode(body, ResponsesRequest)
        verbatim = partial(wire.fields_of, body, *_REWRITTEN)
        self.conversation = replace(request.read(), verbatim=verbatim)
        self.stream = bool(request.stream)
        self._response = Response(request, self.conversation, model or request.model or "")

    def encoder(self) -> wire.Encoder:
        return ResponsesEncoder(self._response)

    def body(self, answer: Answer) -> dict[str, Any]:
        return self._response.of(answer)
