"""What holds for every family. A new one is tested here as soon as it is registered."""

import json
import random

import pytest

import descant
from descant.accumulator import Accumulator, Round
from descant.api.chat import ChatEndpoint
from descant.api.responses import ResponsesEndpoint
from descant.backends.native.decoder import Decoder
from descant.backends.native.engines import Piece
from descant.checks import Checks
from descant.families import FAMILIES
from descant.families.parse import FamilyParser
from tests.support import called, conformance, generate, prompts, returned, tool, user

pytestmark = pytest.mark.parametrize("family", FAMILIES)

TOOL = tool("f", a="integer", s="string", o="object", u={"type": ["string", "number", "null"]})
ENDS = {"harmony": "<|start|>functions.", "gemma4": "<|tool_response>"}


def rendered_turn(rng, family):
    """Random calls, and the model's output that its own prompt format gives for them."""
    calls = [(f"tool_{n}", generate.arguments(rng)) for n in range(rng.randint(1, 3))]
    tools = [generate.tool_for(*call) for call in calls]
    turn = called("", "")
    turn["tool_calls"] = [
        called(name, json.dumps(values), name)["tool_calls"][0] for name, values in calls
    ]
    results = [returned("THE-RESULT", name) for name, _ in calls]
    options = {"tools": tools, "chat_template_kwargs": {"enable_thinking": family == "gemma4"}}
    before = prompts.prompt(family, [user("Go")], **options)
    after = prompts.prompt(family, [user("Go"), turn, *results], **options)
    assert after.startswith(before)
    output = after[len(before) : after.index("THE-RESULT")]
    return calls, tools, before, output[: output.rindex(ENDS.get(family, "<|im_end|>"))]


def served(family, chunks, finish, tools, prompt_end, hold_calls=False):
    """What a client gets on each API, streamed and not, with every event checked."""
    body = json.dumps({"messages": [user("Go")], "input": "Go", "tools": tools}).encode()
    answers = []
    for api, stream, whole in [
        (ChatEndpoint, conformance.chat_stream, conformance.chat_body),
        (ResponsesEndpoint, conformance.responses_stream, conformance.responses_body),
    ]:
        endpoint = api(body, "m")
        encoder = endpoint.encoder()
        accumulator = Accumulator(encoder, hold_calls=hold_calls)
        accumulator.round = Round(endpoint.conversation, Checks(endpoint.conversation))
        parser = FamilyParser(FAMILIES[family], endpoint.conversation.tools, prompt_end)
        pieces = [Piece(chunk, n, 0) for n, chunk in enumerate(chunks)]
        accumulator.feed(
            Decoder(parser, (), 1).feed([*pieces, Piece("", len(chunks), 0, finish=finish)])
        )
        accumulator.end(accumulator.round.ending)
        answers += [stream(encoder.take().decode()), whole(endpoint.body(accumulator.answer))]
    assert answers[1:] == answers[:1] * 3
    return answers[0]


def outputs(family, count):
    rng = random.Random(family)
    for _ in range(count):
        finish = rng.choice(["stop", "stop", "length"])
        end = rng.choice(["", "", "<think>\n", "<|channel>thought\n"])
        yield rng, generate.noise(rng, family), finish, [TOOL], end
        _, tools, end, output = rendered_turn(rng, family)
        yield rng, generate.damaged(rng, output), finish, tools, end


def items(family, chunks, finish, tools, prompt_end):
    parser = descant.Parser(family=family, tools=tools, prompt_end=prompt_end)
    found = []
    for event in [e for chunk in chunks for e in parser.feed(chunk)] + parser.finish(finish):
        if isinstance(event, descant.Delta) and isinstance(found[-1], str):
            found[-1] += event.text
        else:
            found.append(event.text if isinstance(event, descant.Delta) else event)
    return found


def test_a_rendered_call_parses_back(family):
    rng = random.Random(family)
    for _ in range(300):
        calls, tools, before, output = rendered_turn(rng, family)
        got = descant.parse(
            generate.split(rng, output), family=family, tools=tools, prompt_end=before
        )
        assert generate.same([(c.name, json.loads(c.arguments)) for c in got.tool_calls], calls), (
            output
        )
        assert (got.content, got.reasoning, got.finish_reason) == (None, None, "tool_calls")


def test_chunking_changes_nothing(family):
    for rng, output, *rest in outputs(family, 600):
        whole = items(family, [output], *rest)
        assert items(family, output, *rest) == whole, output
        assert items(family, generate.split(rng, output), *rest) == whole, output


def test_any_output_keeps_the_promises(family):
    for rng, output, finish, tools, end in outputs(family, 100):
        answer = served(family, [output], finish, tools, end)
        assert answer.finish != "error"
        assert served(family, generate.split(rng, output), finish, tools, end) == answer
        held = served(family, [output], finish, tools, end, hold_calls=True)
        parsed = descant.parse([output], family=family, tools=tools, prompt_end=end, finish=finish)
        assert not held.unfinished
        assert (
            held.calls
            == answer.calls
            == [(c.name, json.loads(c.arguments)) for c in parsed.tool_calls]
        )
        assert (held.content, held.finish) == (parsed.content or "", parsed.finish_reason)


def test_a_call_cut_anywhere_is_whole_or_absent(family):
    rng = random.Random(family)
    for _ in range(15):
        calls, tools, before, output = rendered_turn(rng, family)
        for at in range(len(output)):
            got = descant.parse(
                [output[:at]], family=family, tools=tools, prompt_end=before, finish="length"
            )
            whole = [(call.name, json.loads(call.arguments)) for call in got.tool_calls]
            assert generate.same(whole, calls[: len(whole)]), output[:at]
            assert got.finish_reason == "length"


def test_a_word_put_anywhere_in_a_call_is_not_lost(family):
    rng = random.Random(family)
    for _ in range(15):
        _, tools, before, output = rendered_turn(rng, family)
        # Harmony's headers are not text: a stray word in one is dropped with it.
        body = output.rindex("<|message|>") + 11 if family == "harmony" else 0
        for at in range(body, len(output)):
            text = output[:at] + "Ж" + output[at:]
            got = descant.parse([text], family=family, tools=tools, prompt_end=before)
            assert "Ж" in repr(got), text


def test_the_grammar_accepts_a_rendered_call(family):
    rng = random.Random(family)
    for _ in range(30):
        _, tools, _, output = rendered_turn(rng, family)
        options = {"chat_template_kwargs": {"enable_thinking": family == "gemma4"}}
        if family == "harmony":  # `<|call|>` stops the engine, which allows it where a grammar ends
            output = output.removesuffix("<|call|>").replace(
                "<|call|><|start|>", "<|end|><|start|>"
            )
        for choice in ("required", "auto"):
            assert prompts.grammar(family, tools=tools, tool_choice=choice, **options).accepts(
                output
            ), output
