"""`POST /v1/responses`."""

from typing import Any

from descant.accumulator import Answer
from descant.api import wire
from descant.api.responses.encoder import ResponsesEncoder
from descant.api.responses.objects import Response
from descant.api.responses.request import ResponsesRequest


class ResponsesEndpoint(wire.Endpoint):
    def __init__(self, body: bytes, model: str) -> None:
        request = wire.decode(body, ResponsesRequest)
        self.conversation = request.read()
        self.stream = bool(request.stream)
        self._response = Response(request, self.conversation, model)

    def encoder(self) -> wire.Encoder:
        return ResponsesEncoder(self._response)

    def body(self, answer: Answer) -> dict[str, Any]:
        return self._response.of(answer)
