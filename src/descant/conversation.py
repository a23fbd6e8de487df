"""A request, whichever API it came by. A `param` names the request's field, for errors."""

from collections.abc import Callable, Mapping, Sequence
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
    chat_part: Mapping[str, Any]
    """In the form of Chat Completions, for an upstream."""


Part = str | Attachment


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: Sequence[Part]


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


@dataclass(frozen=True, slots=True)
class Hosted:
    """Where the server itself takes a call."""

    kind: Literal["code", "mcp_call", "mcp_approval", "mcp_list"]
    place: str = ""
    """A container's id, or an MCP server's label."""
    name: str = ""
    """The tool's name on that MCP server."""


@dataclass(frozen=True, slots=True)
class Call:
    call_id: str
    name: str
    arguments: str
    hosted: Hosted | None = None
    header: str = ""
    """How the model opened it, where its format has several ways and we saw which."""


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    parts: Sequence[Part]


Entry = Message | Reasoning | Call | Result


@dataclass(frozen=True, slots=True)
class Guise:
    """How the client knows a tool, where that is not as the plain function that the model sees."""

    kind: Literal["function", "custom", "tool_search"]
    name: str
    namespace: str = ""


CUSTOM_INPUT = "input"
"""The one argument of a custom tool, to the model."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool = False
    param: str = "tools"
    hosted: Hosted | None = None
    guise: Guise | None = None
    grammar: tuple[Literal["lark", "regex"], str] | None = None
    """What a custom tool's input must match."""

    @property
    def runs_code(self) -> bool:
        """Whether it is the interpreter, whose one argument is `code`."""
        return self.hosted is not None and self.hosted.kind == "code"


@dataclass(frozen=True, slots=True)
class InterpreterRequest:
    param: str
    container: str | None


@dataclass(frozen=True, slots=True)
class McpFilter:
    names: Sequence[str] | None = None
    read_only: bool | None = None

    def matches(self, name: str, read_only: bool) -> bool:
        return (self.names is None or name in self.names) and self.read_only in (None, read_only)


@dataclass(frozen=True, slots=True)
class McpRequest:
    param: str
    label: str
    url: str | None
    headers: Mapping[str, str] = field(repr=False)
    allowed: McpFilter
    always_ask: McpFilter
    never_ask: McpFilter
    """A call needs the user's approval unless this matches it and `always_ask` does not."""
    listed: bool
    """Whether the history already holds the list of its tools."""


@dataclass(frozen=True, slots=True)
class Hosting:
    """The server-side tools that a request asks for."""

    interpreter: InterpreterRequest | None = None
    mcp: Sequence[McpRequest] = ()
    approved: frozenset[str] = frozenset()
    """The ids of calls in the history that the user has approved, and that are yet to be run."""
    max_calls: int | None = None


@dataclass(frozen=True, slots=True)
class ToolChoice:
    mode: Mode = "auto"
    only: frozenset[str] | None = None
    """The tools that may be called; `None` allows all."""
    parallel: bool = True
    hosted: Sequence[Hosted] = ()
    """Server-side tools that join `only` once their names are known. An empty field fits any."""
    single: bool = False
    """Whether one tool is forced, to be called once."""

    @property
    def several(self) -> bool:
        """Whether one turn may hold more than one call."""
        return self.parallel and not self.single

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
    hosting: Hosting = Hosting()
    truncates: bool = False
    """Whether old turns are to be dropped if the context has no room for them and an answer."""
    verbatim: Callable[[], dict[str, Any]] = dict
    """Reads the request's fields that a Chat Completions upstream is to get just as they came."""
