"""Three faults reported against other servers, each on real llama.cpp with scripted output."""

import pytest

from tests.support import WEATHER, flat, hermes_call, named, tool
from tests.support.gbnf import Gbnf

CLOCK = tool("get_time", zone="string")
HARMONY = (
    "<|channel|>analysis<|message|>Both are needed.<|end|><|start|>assistant"
    "<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant"
    "<|channel|>commentary to=functions.get_weather <|constrain|>json"
    '<|message|>{"city":"Zürich 🦜"}<|end|><|start|>assistant'
    '<|channel|>commentary to=functions.get_time <|constrain|>json<|message|>{"zone":"CET"}<|call|>'
)
PARIS = hermes_call("get_weather", '{"city": "Paris"}')


def fragments(answer):
    deltas = (choice["delta"] for chunk in answer.raw for choice in chunk["choices"])
    return [fragment for delta in deltas for fragment in delta.get("tool_calls", ())]


def test_gpt_oss_streams_every_call_under_stable_ids_on_responses(leashed):
    server = leashed("harmony")
    server.engine.script = HARMONY
    request = {"model": "", "input": "Weather and time?", "tools": [flat(WEATHER), flat(CLOCK)]}

    answer = server.respond(stream=True, **request)

    assert server.backend.family.name == "harmony"
    assert (answer.reasoning, answer.content) == ("Both are needed.", "Checking.")
    assert answer.calls == [("get_weather", {"city": "Zürich 🦜"}), ("get_time", {"zone": "CET"})]
    assert answer.usage["output_tokens_details"]["reasoning_tokens"] == 4
    with server.sdk().responses.stream(**request) as stream:
        kinds = [item.type for item in stream.get_final_response().output]
    assert kinds == ["reasoning", "message", "function_call", "function_call"]


def test_qwen_opens_a_named_call_with_its_type_and_id(leashed):
    server = leashed("hermes")
    server.engine.script = PARIS + "<|im_end|>"

    answer = server.chat(tools=[WEATHER, CLOCK], tool_choice=named("get_weather"), stream=True)

    first = fragments(answer)[0]
    assert first.pop("id").startswith("call_")
    assert first == {
        "index": 0,
        "type": "function",
        "function": {"name": "get_weather", "arguments": ""},
    }
    assert (answer.calls, answer.finish) == ([("get_weather", {"city": "Paris"})], "tool_calls")
    assert Gbnf(server.engine.requests[-1]["grammar"]).accepts(PARIS)


@pytest.mark.parametrize("provider", ["chat", "compatible", "responses"])
def test_the_vercel_sdk_runs_a_named_call_from_qwen(leashed, vercel, provider):
    server = leashed("hermes")
    server.engine.script = PARIS + "<|im_end|>"
    assert vercel(server.url, provider) == {"ran": [{"city": "Paris"}], "finish": "tool-calls"}


def test_gemma_sends_its_opening_brace_after_the_first_chunk(leashed):
    server = leashed("gemma4")
    server.engine.script = (
        '<|tool_call>call:get_weather{city:<|"|>Paris<|"|>}<tool_call|><|tool_response>'
    )

    answer = server.chat(tools=[WEATHER], stream=True)

    texts = [fragment["function"]["arguments"] for fragment in fragments(answer)]
    assert texts[:2] == ["", "{"]
    assert "".join(texts) == '{"city":"Paris"}'
    assert server.every_way(tools=[WEATHER]).calls == [("get_weather", {"city": "Paris"})]


def test_qwen_xml_streams_reasoning_and_a_call(leashed):
    server = leashed("qwen-xml")
    server.engine.script = (
        "Ask.\n</think>\n\n<tool_call>\n<function=get_weather>\n<parameter=city>\n007\n"
        "</parameter>\n</function>\n</tool_call><|im_end|>"
    )
    answer = server.every_way(tools=[WEATHER])
    assert (answer.reasoning, answer.calls) == ("Ask.", [("get_weather", {"city": "007"})])
