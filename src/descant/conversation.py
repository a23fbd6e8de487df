"""A request, whichever API it came by. A `param` names the request's field, for errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Role = Literal["system", "user", "assistant"]
Mode = Literal["auto", "none", "required"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A part that is not text."""

    kind: str
    param: str


Part = str | Attachment


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: Sequence[Part]


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    call_id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    parts: Sequence[Part]


Entry = Message | Reasoning | Call | Result


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool = False
    param: str = "tools"


@dataclass(frozen=True, slots=True)
class ToolChoice:
    mode: Mode = "auto"
    only: frozenset[str] | None = None
    """The tools that may be called; `None` allows all."""
    parallel: bool = True

    def allows(self, name: str) -> bool:
        return self.mode != "none" and (self.only is None or name in self.only)


@dataclass(frozen=True, slots=True)
class Format:
    """The answer must be JSON: any object, unless there is a schema."""

    param: str
    schema: dict[str, Any] | None = None
    name: str = "answer"
    description: str | None = None
    strict: bool = False


@dataclass(frozen=True, slots=True)
class Sampling:
    """`None` leaves a setting to the engine, which takes the model's own default."""

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: Mapping[int, float] | None = None
    stop: Sequence[str] = ()
    stop_token_ids: Sequence[int] = ()
    top_logprobs: int | None = None
    """How many alternatives go with each token; `None` asks for no log-probabilities."""


@dataclass(frozen=True, slots=True)
class Conversation:
    entries: Sequence[Entry]
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice = ToolChoice()
    format: Format | None = None
    effort: Effort | None = None
    sampling: Sampling = Sampling()
    template_options: Mapping[str, Any] = field(default_factory=dict)
