"""`POST /v1/messages`, Anthropic's API."""

from dataclasses import replace
from typing import Any

from descant.answer import Answer, new_id
from descant.api import wire
from descant.api.messages.encoder import Message, MessagesEncoder
from descant.api.messages.request import CountRequest, MessagesRequest
from descant.conversation import Conversation


class MessagesEndpoint(wire.Endpoint):
    def __init__(self, body: bytes, model: str | None, *, counting: bool = False) -> None:
        request = wire.decode(body, CountRequest if counting else MessagesRequest)
        self._conversation = replace(request.read(), verbatim=request.forwarded)
        self.stream = bool(request.stream)
        thinks = self._conversation.effort != "none"
        self._message = Message(new_id("msg"), model or request.model or "", thinks)

    @property
    def conversation(self) -> Conversation:
        return self._conversation

    def encoder(self) -> wire.Encoder:
        return MessagesEncoder(self._message)

    def body(self, answer: Answer) -> dict[str, Any]:
        return self._message.of(answer)
