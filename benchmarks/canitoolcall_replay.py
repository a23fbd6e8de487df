"""Replays the fixtures of the `canitoolcall` package through `descant.parse`.

The package's own checks judge each one, and only a strict pass counts. It splits streams by token
ids; with no tokenizer at hand, a marker, a word or any other character stands in for a token.
Splits into single characters, which the package reports but does not count, count here too.
"""

import re
from collections import Counter

from canitoolcall import checks, chunking, fixtures, results

import descant

STRATEGIES = chunking.parse_strategies(["char:0", "char:1"]) + chunking.DEFAULT_STRATEGIES


def parse(fixture, family, chunks):
    """The parser is told what a server knows: the model, the tools, the prompt and the finish."""
    model = family.reference_for(fixture.reference_model)
    parsed = descant.parse(
        chunks,
        family=fixture.reference_model,
        tools=fixture.tools,
        prompt_end=fixture.generation_prompt or (model and model.default_generation_prompt),
        finish="length" if fixture.truncated else "stop",
    )
    calls = tuple(results.ParsedToolCall(call.name, call.arguments) for call in parsed.tool_calls)
    return results.ParseResult(parsed.content, parsed.reasoning, calls)


def faults(fixture, family):
    """The checks that are anything but a strict pass."""
    text = fixture.raw_output
    tokens = re.findall("|".join([*map(re.escape, family.markers), r" ?\w+|."]), text, re.DOTALL)
    streams = {}
    for strategy in STRATEGIES:
        groups = chunking.split(tokens if strategy.realistic else text, strategy, family.markers)
        streams[strategy.id] = parse(fixture, family, map("".join, groups))
    observation = results.Observation(parse(fixture, family, [text]), streams)
    rows = checks.run_checks(fixture, family, observation)
    return [row for row in rows if row.status is not results.Status.PASS]


def replay():
    """Each fixture, with its faults."""
    families = fixtures.load_families()
    return [(f, faults(f, families[f.family])) for f in fixtures.load_fixtures()]


if __name__ == "__main__":
    outcomes = replay()
    total = Counter(fixture.family for fixture, _ in outcomes)
    passed = Counter(fixture.family for fixture, rows in outcomes if not rows)
    print("| Fixtures | Strict passes | Of |\n|---|---|---|")
    for name in sorted(total):
        print(f"| `{name}` | {passed[name]} | {total[name]} |")
    print(f"| All | {passed.total()} | {total.total()} |\n")
    for fixture, rows in outcomes:
        if rows:
            print(f"{fixture.id}: {rows[0].status.value}, {rows[0].detail}")
