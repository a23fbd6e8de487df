"""The parser's cost for each character of a streamed call, from 1 KB to 1 MB of arguments.
There is one family for each scanner.

Each figure is the best of several runs, in CPU time, and is shown as a ratio to the same run's
figure at 1 KB. The peer reads its whole buffer again on each delta, as many servers' parsers do.
"""

import json
import re
import time

import descant

SIZES = {"1 KB": 1_000, "10 KB": 10_000, "100 KB": 100_000, "1 MB": 1_000_000}
DELTA = 4
LINE = 'if (a < b) { log("row, 1"); }\n'
TOOLS = [
    {
        "name": "store",
        "parameters": {"properties": {"text": {"type": "string"}, "rows": {"type": "array"}}},
    }
]
QUOTE, MARK = '<|"|>', "]<]minimax[>["


def elements(value):
    if not isinstance(value, dict | list):
        return str(value)
    pairs = value.items() if isinstance(value, dict) else (("item", item) for item in value)
    return "".join(f"{MARK}<{key}>{elements(item)}{MARK}</{key}>" for key, item in pairs)


def output(family, shape, size):
    key, value = "text", LINE * (size // len(LINE))
    if shape == "nested":
        key, value = "rows", [{"id": 12345, "tag": "row"}] * (size // 29)
    arguments = json.dumps({key: value})
    call = f'{{"name": "store", "arguments": {arguments}}}'
    bare = value if key == "text" else json.dumps(value)
    gemma = (
        QUOTE + value + QUOTE
        if key == "text"
        else re.sub(r'"(\w+)": ', r"\1:", bare).replace('"', QUOTE)
    )
    return {
        "harmony": f"<|channel|>commentary to=functions.store<|message|>{arguments}<|call|>",
        "hermes": f"<tool_call>\n{call}\n</tool_call>",
        "qwen-xml": f"<function=store>\n<parameter={key}>\n{bare}\n</parameter>\n</function>",
        "gemma4": f"<|tool_call>call:store{{{key}:{gemma}}}<tool_call|>",
        "llama4": f"[store({key}={json.dumps(value)})]",
        "mistral": f"[TOOL_CALLS]store[ARGS]{arguments}",
        "minimax-m3": f'{MARK}<invoke name="store">{elements({key: value})}{MARK}</invoke>',
    }[family]


def with_descant(family, chunks):
    parser = descant.Parser(family=family, tools=TOOLS)
    last = []
    for chunk in chunks:
        last = parser.feed(chunk) or last
    assert (last + parser.finish())[-1] == descant.End("completed")


def by_rereading(_, chunks):
    text = ""
    for chunk in chunks:
        text += chunk
        found = "</tool_call>" in text
    assert found


def nanoseconds(parse, family, shape, size):
    text = output(family, shape, size)
    chunks = [text[at : at + DELTA] for at in range(0, len(text), DELTA)]
    times = []
    for _ in range(max(3, 100_000 // size)):
        start = time.process_time_ns()
        parse(family, chunks)
        times.append(time.process_time_ns() - start)
    return min(times) / len(text)


def row(label, parse, family, shape):
    costs = [nanoseconds(parse, family, shape, size) for size in SIZES.values()]
    ratios = " | ".join(f"{cost / costs[0]:.2f}" for cost in costs[1:])
    print(f"| {label} | {shape} | {costs[0]:.0f} | {ratios} |", flush=True)


if __name__ == "__main__":
    print(f"| Parser | Arguments | ns a character at {' | '.join(SIZES)} |\n{'|---' * 6}|")
    for name in ("harmony", "hermes", "qwen-xml", "gemma4", "llama4", "mistral", "minimax-m3"):
        for kind in ("string", "nested"):
            row(f"`{name}`", with_descant, name, kind)
    row("Rereading the buffer", by_rereading, "hermes", "string")
