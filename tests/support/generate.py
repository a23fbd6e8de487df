"""Seeded random values, calls and model output for the property tests."""

import json

from descant.families import FAMILIES

PROSE = ["word", " ", "\n", "\n\n", "é", "🦜", "007", "1_000", "true", "null", "3", "\\", '"', "'"]
PROSE += ["{", "}", "[", "]", ",", ":", "<", ">", "\t", "\u2028", "```", "a, b: c", "\\n", "<b>"]
QUOTED = [
    "<tool_call>",
    "</tool_call>",
    "</think>",
    "<|end|>",
    "<|call|>",
    "<tool_call|>",
    "<|im_end|>",
]
KEYS = ["city", "n", "file_path", "x-y", "Größe", "two words", "type", "name", "arguments"]

MARKUP = {
    "harmony": [
        *("<|channel|>analysis<|message|>", "<|channel|>final<|message|>", "<|start|>assistant"),
        *("<|channel|>commentary to=functions.f <|constrain|>json<|message|>", " to=functions.f"),
        *(" to=functions.other", "commentary", "json", '{"a":', '{"a":1}'),
    ],
    "hermes": [
        '<tool_call>\n{"name": "f", "arguments": ',
        '{"name":"other"',
        '"name":"f"',
        '"arguments":',
        '{"a":',
        '{"a":1}',
        "}}",
    ],
    "qwen-xml": [
        *(
            "<tool_call>\n<function=f>\n",
            "<function=other>",
            "<function=f>",
            "</function>",
            "\n</function>",
        ),
        *(
            "<parameter=a>\n",
            "<parameter=s>\n",
            "<parameter=o>\n",
            "<parameter=u>",
            "\n</parameter>\n",
        ),
    ],
    "gemma4": [
        "<|tool_call>call:f{",
        "call:other{",
        "<|channel>thought\n",
        "a:",
        '<|"|>',
        "}<tool_call|>",
    ],
}
MARKUP["smollm2"] = [*MARKUP["hermes"], '<tool_call>[{"name": "f", "arguments": ', "}]</tool_call>"]


def text(rng, pieces=PROSE, most=8):
    return "".join(rng.choices(pieces, k=rng.randint(0, most)))


def value(rng, depth=0):
    kind = rng.choice("ssssifbn" + "lo" * 2 * (depth < 3))
    if kind == "l":
        return [value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    if kind == "o":
        return arguments(rng, depth + 1)
    return {
        "s": text(rng, PROSE + QUOTED),
        "i": rng.choice([0, -7, 42, 10**20]),
        "f": rng.choice([0.5, -1.25, 1e-7, 6.02e23]),
        "b": rng.random() < 0.5,
        "n": None,
    }[kind]


def arguments(rng, depth=0):
    return {key: value(rng, depth) for key in rng.sample(KEYS, rng.randint(0, 4))}


def schema_of(item):
    names = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
    if isinstance(item, dict):
        return (
            {"type": "object", "properties": {k: schema_of(v) for k, v in item.items()}}
            if item
            else {"type": "object"}
        )
    return {"type": names.get(type(item), "null")}


def tool_for(name, item):
    return {"type": "function", "function": {"name": name, "parameters": schema_of(item)}}


def noise(rng, family):
    """Output that is mostly markup, in no order."""
    known = FAMILIES[family]
    markup = [*MARKUP[family] * 3, *known.markers, *known.stops]
    pieces = [
        rng.choice(markup if rng.random() < 0.6 else PROSE) for _ in range(rng.randint(0, 25))
    ]
    return "".join(p[: rng.randint(0, len(p))] if rng.random() < 0.05 else p for p in pieces)


def damaged(rng, output):
    """Good output with something cut out of it, put into it, or cut off it."""
    at = rng.randint(0, len(output))
    return output[:at] + text(rng, most=1) + rng.choice([output[at + rng.randint(0, 3) :], ""])


def split(rng, output):
    cuts = sorted(rng.choices(range(len(output) + 1), k=rng.randint(0, len(output))))
    return [output[a:b] for a, b in zip([0, *cuts], [*cuts, len(output)], strict=True)]


def same(first, second):
    """Equal as JSON, where `true` is not `1`."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
