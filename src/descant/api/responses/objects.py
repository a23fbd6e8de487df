"""The response object, and the items in it."""

import time
from typing import Any

from descant.accumulator import Answer, Item, new_id
from descant.api.responses import hosted_items
from descant.api.responses.request import ResponsesRequest
from descant.conversation import Conversation, Format, ToolChoice
from descant.errors import RequestError
from descant.events import Usage
from descant.jsontext import Object

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_STATUSES = {None: "in_progress", "error": "failed"} | dict.fromkeys(_INCOMPLETE, "incomplete")


def text_part(item: Item) -> Object:
    if item.kind == "reasoning":
        return {"type": "reasoning_text", "text": item.text}
    return {"type": "output_text", "text": item.text, "annotations": [], "logprobs": item.logprobs}


def summary_part(item: Item) -> Object:
    """Open models write no summaries, so a client that shows only those gets the reasoning."""
    return {"type": "summary_text", "text": item.text}


def _format(format: Format | None) -> Object:
    if format is None or format.schema is None:
        return {"type": "json_object" if format else "text"}
    fields = {
        "type": "json_schema",
        "name": format.name,
        "schema": format.schema,
        "strict": format.strict,
    }
    return fields | ({"description": format.description} if format.description else {})


def _tool_choice(choice: ToolChoice) -> str | Object:
    if choice.only is None:
        return choice.mode
    tools: list[Object] = [{"type": "function", "name": name} for name in sorted(choice.only)]
    tools += map(hosted_items.selector, choice.hosted)
    if choice.single:
        return tools[0]
    return {"type": "allowed_tools", "mode": choice.mode, "tools": tools}


def _usage(usage: Usage) -> Object:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached or 0, "cache_write_tokens": 0},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.prompt + usage.completion,
    }


class Response:
    """Its settings are the request's, less any tool of a type that Descant does not know."""

    def __init__(self, request: ResponsesRequest, conversation: Conversation, model: str) -> None:
        self.summarises = request.summary is not None
        self._with_outputs = "code_interpreter_call.outputs" in (request.include or ())
        self._settings = {
            "id": new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "instructions": request.instructions,
            "metadata": request.metadata or {},
            "tools": [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": tool.strict,
                }
                for tool in conversation.tools
            ]
            + list(hosted_items.tools(conversation.hosting)),
            "max_tool_calls": request.max_tool_calls,
            "tool_choice": _tool_choice(conversation.tool_choice),
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            "text": {"format": _format(conversation.format)},
            "reasoning": {"effort": conversation.effort, "summary": request.summary},
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_logprobs": request.top_logprobs or 0,
            "max_output_tokens": request.max_output_tokens,
            "previous_response_id": None,
            "truncation": "disabled",
            "background": False,
            "store": False,
        }

    def item(self, item: Item) -> Object:
        if item.hosted:
            return hosted_items.item(item, item.hosted, with_outputs=self._with_outputs)
        head = {"id": item.id, "status": item.status}
        if item.kind == "call":
            call = {"call_id": item.call_id, "name": item.name, "arguments": item.text}
            return {"type": "function_call", **head, **call}
        done = item.status != "in_progress"
        content = [text_part(item)] if done else []
        if item.kind == "message":
            return {"type": "message", **head, "role": "assistant", "content": content}
        summary = [summary_part(item)] if done and self.summarises else []
        return {"type": "reasoning", **head, "summary": summary, "content": content}

    def of(self, answer: Answer) -> Object:
        status = _STATUSES.get(answer.ending, "completed")
        reason = _INCOMPLETE.get(answer.ending or "")
        state: dict[str, Any] = {
            "status": status,
            "completed_at": int(time.time()) if status == "completed" else None,
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self.item(item) for item in answer.items],
        }
        if error := answer.error:  # the codes are OpenAI's, and clients validate them
            code = "invalid_prompt" if isinstance(error, RequestError) else "server_error"
            state["error"] = {"code": code, "message": error.message}
        if answer.usage:
            state["usage"] = _usage(answer.usage)
        return self._settings | state
