"""A model's chat template, run in Jinja's sandbox as `transformers` runs it."""

import json
import re
from dataclasses import replace
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from descant.conversation import EFFORTS, Effort, Tool
from descant.errors import RequestError, StartupError, bad_field
from descant.families.chat import Chat, Exchange, Turn, declaration

_RESERVED = ("messages", "tools", "add_generation_prompt", "bos_token", "eos_token")
_PROBE = "Quartzwort"


class _Arguments(dict[str, Any]):
    """A mapping, as templates want it, that turns back into the very JSON that it came from."""

    def __init__(self, call: Exchange) -> None:
        super().__init__(call.values)
        self._json = call.arguments


def _tojson(value: Any, **options: Any) -> str:
    """Unlike Jinja's own, this neither sorts keys nor escapes anything that JSON need not."""
    if isinstance(value, _Arguments):
        return value._json
    options["ensure_ascii"] = False
    return json.dumps(value, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks text for training, and changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


_JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
)
_JINJA.filters["tojson"] = _tojson
_JINJA.globals["raise_exception"] = _raise
_JINJA.globals["strftime_now"] = lambda format: datetime.now().strftime(format)


def _messages(turn: Turn) -> list[dict[str, Any]]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": c.call_id,
                "type": "function",
                "function": {"name": c.name, "arguments": _Arguments(c)},
            }
            for c in turn.calls
        ]
    return [message] + [
        {"role": "tool", "tool_call_id": call.call_id, "name": call.name, "content": call.result}
        for call in turn.calls
    ]


class Template:
    """Building one tries it out, to fail early and to learn what it can show."""

    def __init__(self, source: str, origin: str, *, bos_token: str, eos_token: str) -> None:
        self._tokens = {"bos_token": bos_token, "eos_token": eos_token}
        self._efforts = [e for e in EFFORTS if re.search(f"['\"]{e}['\"]", source)]
        self._late_system = True
        hello = Chat(None, [Turn("user", "Hello")], (), None, None, {})
        try:
            self._template = _JINJA.from_string(source)
            self.render(hello)
        except jinja2.TemplateSyntaxError as error:
            raise StartupError(f"{origin}, line {error.lineno}: {error.message}") from None
        except RequestError as error:
            raise StartupError(f"{origin}: {error.message}") from None
        self.shows_tools = self._shows(replace(hello, tools=[Tool(_PROBE)]))
        late = [*hello.turns, Turn("assistant", "Hi"), Turn("system", _PROBE), *hello.turns]
        self._late_system = self._shows(replace(hello, turns=late))

    def _shows(self, chat: Chat) -> bool:
        try:
            return _PROBE in self.render(chat)
        except RequestError:
            return False

    def _nearest(self, effort: Effort) -> Effort:
        """A template that knows some levels of effort may raise on the others."""
        rank = EFFORTS.index
        return min(
            reversed(self._efforts), key=lambda e: abs(rank(e) - rank(effort)), default=effort
        )

    def render(self, chat: Chat) -> str:
        for name in _RESERVED:
            if name in chat.options:
                raise bad_field(f"chat_template_kwargs.{name}", "this cannot be set.")
        messages = [] if chat.system is None else [{"role": "system", "content": chat.system}]
        for turn in chat.turns:
            # Moving it to the front instead would change the prompt's start, and spoil the cache.
            demoted = turn.role == "system" and not self._late_system
            messages += _messages(replace(turn, role="user") if demoted else turn)
        variables = {"messages": messages, "add_generation_prompt": True, **self._tokens}
        if chat.tools:
            variables["tools"] = [declaration(tool) for tool in chat.tools]
        if chat.effort:
            variables["reasoning_effort"] = self._nearest(chat.effort)
        try:
            return self._template.render(variables | dict(chat.options))
        except Exception as error:  # a template is a program, and can raise anything
            raise RequestError(f"The model's chat template failed: {error}") from None
