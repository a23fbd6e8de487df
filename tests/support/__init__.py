import json
from pathlib import Path

from tests.support.templates import missing as missing
from tests.support.templates import real_template as real_template

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"


def cases(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def tool(name, strict=None, /, **properties):
    """A Chat tool whose parameters are all required. A string stands for a type."""
    rules = {key: {"type": v} if isinstance(v, str) else v for key, v in properties.items()}
    parameters = {"type": "object", "properties": rules, "required": list(rules)}
    function = {"name": name, "parameters": parameters}
    if strict:
        function["strict"], parameters["additionalProperties"] = True, False
    return {"type": "function", "function": function}


def flat(chat_tool):
    """The same tool, for Responses."""
    return {"type": "function", **chat_tool["function"]}


def user(text):
    return {"role": "user", "content": text}


def called(name, arguments, call_id="k1", **fields):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls, **fields}


def returned(content, call_id="k1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def named(name):
    return {"type": "function", "function": {"name": name}}


def hermes_call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


WEATHER = tool("get_weather", city="string")
WEATHER["function"]["description"] = "Get the current weather in a city"

PYTHON = {"type": "code_interpreter", "container": {"type": "auto"}}
WITH_OUTPUTS = {"tools": [PYTHON], "include": ["code_interpreter_call.outputs"]}


def cell(code):
    return hermes_call("python", json.dumps({"code": code}))
