"""`POST /v1/chat/completions`."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from descant.answer import Answer, new_id
from descant.api import wire
from descant.api.chat.encoder import ChatEncoder, completion
from descant.api.chat.request import ChatRequest
from descant.conversation import Conversation


class ChatEndpoint(wire.Endpoint):
    def __init__(self, body: bytes, model: str | None) -> None:
        request = wire.decode(body, ChatRequest)
        verbatim = partial(wire.fields_of, body)
        self._conversation = replace(request.read(), verbatim=verbatim)
        self.stream = bool(request.stream)
        self._usage = bool(request.stream_options and request.stream_options.include_usage)
        self._logprobs = bool(request.logprobs)
        self._head = {
            "id": new_id("chatcmpl").replace("_", "-"),
            "created": int(time.time()),
            "model": model or request.model or "",
        }

    @property
    def conversation(self) -> Conversation:
        return self._conversation

    def encoder(self) -> wire.Encoder:
        return ChatEncoder(self._head, with_usage=self._usage)

    def body(self, answer: Answer) -> dict[str, Any]:
        return self._head | completion(answer, with_logprobs=self._logprobs)
