"""Qwen2.5, Qwen3 and Nous Hermes: a JSON object between tags."""

from descant.families import chatml
from descant.families.family import Family, Wording
from descant.families.scanners.json_calls import JsonCalls
from descant.families.scanners.marked_text import MarkedText

_CALLS = JsonCalls("<tool_call>", "</tool_call>")

HERMES = Family(
    name="hermes",
    about="Qwen2.5, Qwen3, QwQ, Nous Hermes",
    syntax=MarkedText(_CALLS, chatml.THINKING),
    signs=("<tool_call>", '"arguments"'),
    models={r"qwen3.*thinking|qwq": chatml.THINKS, r"qwen(2\.5|3)|hermes": chatml.ANSWERS},
    markers=chatml.MARKERS,
    stops=chatml.STOPS,
    wording=Wording(
        before_tools="# Tools\n\nThese functions are at hand:\n<tools>\n",
        between_tools="\n",
        after_tools=(
            "\n</tools>\n\nWrite each call like this:\n"
            '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
        ),
        calls=_CALLS.write,
        results=chatml.results,
    ),
    template_fixes=chatml.PRESERVE_THINKING,
)
