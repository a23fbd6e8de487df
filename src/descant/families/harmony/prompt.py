"""The harmony prompt. Its fixed text is part of the format.

It is written here because the model's own template shows only one call of a turn, and it and the
reference library both keep stale reasoning. There is no date in it, so it never changes unasked.
"""

import json

from descant.families.chat import Chat, Turn, joined
from descant.families.harmony import typescript

_IDENTITY = "You are ChatGPT, a large language model trained by OpenAI."
_CHANNELS = (
    "# Valid channels: analysis, commentary, final. Channel must be included for every message."
)
_CALLS = "\nCalls to these tools must go to the commentary channel: 'functions'."
_EFFORTS = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}


def _message(header: str, text: str, end: str = "<|end|>") -> str:
    return f"<|start|>{header}<|message|>{text}{end}"


def _system(chat: Chat) -> str:
    effort = str(chat.options.get("reasoning_effort") or chat.effort or "medium")
    return joined(
        f"{chat.options.get('model_identity') or _IDENTITY}\nKnowledge cutoff: 2024-06",
        f"Reasoning: {_EFFORTS.get(effort, effort)}",
        _CHANNELS + _CALLS * bool(chat.tools),
    )


def _developer(chat: Chat) -> str:
    sections = [chat.system and f"# Instructions\n\n{chat.system}"]
    if chat.tools:
        sections += ["# Tools", typescript.namespace(chat.tools)]
    if format := chat.format:
        schema = json.dumps(
            format.schema or {"type": "object"}, ensure_ascii=False, separators=(",", ":")
        )
        sections += ["# Response Formats", f"## {format.name}"]
        sections.append(typescript.comment(format.description) + schema)
    return joined(*sections)


def _assistant(turn: Turn, *, final: bool, with_reasoning: bool) -> list[str]:
    messages = []
    if turn.reasoning and with_reasoning:
        messages.append(_message("assistant<|channel|>analysis", turn.reasoning))
    if turn.text:
        messages.append(
            _message(f"assistant<|channel|>{'final' if final else 'commentary'}", turn.text)
        )
    for call in turn.calls:
        header = f"assistant<|channel|>commentary to=functions.{call.name} <|constrain|>json"
        messages.append(_message(header, call.arguments, "<|call|>"))
    for call in turn.calls:
        messages.append(
            _message(f"functions.{call.name} to=assistant<|channel|>commentary", call.result)
        )
    return messages


def write(chat: Chat, template: str) -> str:
    """Reasoning is kept only after the last answer, where a tool loop still needs it."""
    messages = [_message("system", _system(chat))]
    if developer := _developer(chat):
        messages.append(_message("developer", developer))
    turns = chat.turns
    finals = {
        index
        for index, turn in enumerate(turns)
        if turn.role == "assistant" and turn.text and not turn.calls
        if not (index + 1 < len(turns) and turns[index + 1].calls)
    }
    last_final = max(finals, default=-1)
    for index, turn in enumerate(turns):
        if turn.role == "assistant":
            messages += _assistant(turn, final=index in finals, with_reasoning=index > last_final)
        else:
            messages.append(_message("user" if turn.role == "user" else "developer", turn.text))
    return "".join(messages) + "<|start|>assistant"
