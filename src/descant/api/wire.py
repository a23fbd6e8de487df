"""What every API has in common: reading a body, and what an endpoint gives the server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from descant import jsontext, sse
from descant.answer import Answer, Listener
from descant.conversation import Conversation
from descant.errors import ApiError, RequestError, bad_field
from descant.schemas import without

T = TypeVar("T")

_LOCATED = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$\.?(.*)`)?", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")


def _located(error: msgspec.ValidationError, at: str) -> RequestError:
    match = _LOCATED.fullmatch(str(error))
    assert match
    problem, path = match[1], [at, match[2]]
    if missing := _MISSING.fullmatch(problem):
        problem, path = "this field is required", [*path, missing[1]]
    param = ".".join(filter(None, path)).replace(".[", "[")
    if not param:
        return RequestError("The request body must be a JSON object.")
    return bad_field(param, f"{problem[0].lower()}{problem[1:]}.")


def decode(body: bytes, kind: type[T]) -> T:
    try:
        with suppress(msgspec.DecodeError, UnicodeError):  # mending costs ten times as much
            return msgspec.json.decode(body, type=kind)
        return msgspec.json.decode(jsontext.mend_surrogates(body.decode("utf-8-sig")), type=kind)
    except msgspec.ValidationError as error:
        raise _located(error, "") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RequestError(f"The request body is not valid JSON: {error}") from None
    except RecursionError:
        raise RequestError("The request body is nested too deeply.") from None


def fields_of(body: bytes, *left_out: str) -> jsontext.Object:
    return without(decode(body, jsontext.Object), *left_out)


def convert(value: Any, kind: type[T], param: str) -> T:
    """For a part of a request whose shape depends on its `type`."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise _located(error, param) from None


def query(fields: Mapping[str, str], kind: type[T]) -> T:
    try:
        return msgspec.convert(
            {name: text for name, text in fields.items() if text}, kind, strict=False
        )
    except msgspec.ValidationError as error:
        raise _located(error, "") from None


class Encoder(Listener, ABC):
    """Writes an answer as server-sent events, which wait here until they are taken."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []

    def send(self, data: Any, event: str | None = None) -> None:
        self._frames.append(sse.frame(data, event))

    def take_frames(self) -> list[bytes]:
        frames, self._frames = self._frames, []
        return frames

    def take(self) -> bytes:
        data = b"".join(self._frames)
        self._frames.clear()
        return data

    @abstractmethod
    def keep_alive(self) -> None: ...


class Endpoint(ABC):
    """One request to an API, and the two forms of its answer."""

    stream: bool

    @property
    @abstractmethod
    def conversation(self) -> Conversation: ...

    @abstractmethod
    def encoder(self) -> Encoder: ...

    @abstractmethod
    def body(self, answer: Answer) -> dict[str, Any]: ...


def error_body(error: ApiError) -> dict[str, Any]:
    fields = {
        "message": error.message,
        "type": error.type,
        "param": error.param,
        "code": error.code,
    }
    return {"error": fields}
