"""Calls written as tags, one for each parameter, around values that are neither quoted nor escaped.

Only the tool's schema tells the number `3` from the string `"3"`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from descant import jsontext, schemas
from descant.conversation import Tool
from descant.families.chat import Exchange
from descant.families.scanners import json_values
from descant.families.scanners.output import Output
from descant.families.scanners.reader import END, Emit, Malformed, Markers, Reader, Scan
from descant.grammar.demand import Demand
from descant.grammar.gbnf import choice, literal, sequence
from descant.grammar.notation import JSON, Notation

_NAME = re.compile(r"[^<>\n]*")
_BLANKS = re.compile(r"[ \t]*")
_TYPES = {"{": "object", "[": "array", "n": "null", "t": "boolean", "f": "boolean"}


def _fits(json: str, types: set[str]) -> bool:
    """Whether a value that reads as this JSON is meant as that, and not as a string."""
    if json.startswith('"'):
        return False
    if "string" not in types:
        return True
    if json[0] in _TYPES:
        return _TYPES[json[0]] in types
    return "number" in types or ("integer" in types and json.lstrip("-").isdigit())


def _starts(types: set[str]) -> re.Pattern[str]:
    """Matches the start of a value as soon as it can be nothing but a string."""
    words = [word for word, json in json_values.WORDS.items() if _TYPES[json[0]] in types]
    firsts = "{" * ("object" in types) + "[" * ("array" in types)
    firsts += "-0123456789" * bool(types & {"number", "integer"})
    undecided = [
        *map(re.escape, firsts),
        *words,
        *(rf"{w[:i]}\Z" for w in words for i in range(len(w))),
    ]
    return re.compile(rf"\s*+(?!{'|'.join(undecided) or END}).", re.DOTALL)


@dataclass(frozen=True)
class TaggedCalls:
    open: str
    close: str
    function: tuple[str, str, str]
    """What stands before the name, after it, and at the end."""
    parameter: tuple[str, str, str]
    pad: str = "\n"
    """What follows each tag, and each value."""
    array = False

    @property
    def openers(self) -> tuple[str, ...]:
        return self.open, self.function[0]

    @cached_property
    def _endings(self) -> dict[str, re.Pattern[str]]:
        """What can end a value, and what must follow for it not to be part of the value."""
        start, _, end = map(re.escape, self.parameter)
        leave, close = re.escape(self.function[2]), re.escape(self.close)
        onward = re.compile(rf"\s*({start}|{leave}|{close}|{END})")
        last = re.compile(rf"\s*({close}\s*)?({END}|{re.escape(self.open)})")
        return {
            self.pad + self.parameter[2]: re.compile(rf"\s*{end}{onward.pattern}"),
            self.parameter[2]: re.compile(rf"{end}{onward.pattern}"),
            "\n" + self.function[2]: re.compile(rf"\s*{leave}{last.pattern}"),
        }

    @cached_property
    def _markers(self) -> Markers:
        return Markers(*self._endings, "\n" + self.parameter[0])

    def scan(self, reader: Reader, out: Output) -> Scan[None]:
        yield from reader.take(self.open)
        yield from reader.span()
        yield from reader.expect(self.function[0])
        name = yield from self._name(reader, self.function[1])
        yield from reader.span()
        if not ((yield from reader.sees(self.parameter[0])) or (yield from self._leaves(reader))):
            raise Malformed
        out.open_call(name)
        out.arguments("{")
        unseen = schemas.properties(schemas.inline(out.tools[name].parameters))
        comma = ""
        while (yield from reader.take(self.parameter[0])):
            key = yield from self._name(reader, self.parameter[1])
            out.arguments(f"{comma}{jsontext.dumps(key)}:")
            comma = ","
            yield from reader.take(self.pad)
            types = schemas.types(unseen.pop(key, {}))
            yield from self._value(reader, out.arguments, types, list(unseen))
            yield from reader.span()
        if not (yield from self._leaves(reader)):
            raise Malformed
        yield from reader.take(self.function[2])
        out.close_call()
        yield from reader.span()
        yield from reader.take(self.close)

    def _name(self, reader: Reader, end: str) -> Scan[str]:
        name = yield from reader.span(_NAME)
        yield from reader.expect(end)
        return name.strip().strip("\"'")

    def _leaves(self, reader: Reader) -> Scan[bool]:
        return (yield from reader.sees(self.function[2])) or (yield from reader.sees(self.close))

    def _value(self, reader: Reader, emit: Emit, types: set[str], unseen: list[str]) -> Scan[None]:
        if "string" not in types:
            yield from reader.span(_BLANKS)
            if _TYPES.get((yield from reader.peek())) in types & {"object", "array"}:
                yield from json_values.JsonValues(reader, emit).value()
                yield from reader.span()
                yield from reader.take(self.parameter[2])
                return
        elif types == {"string"} or (yield from reader.ahead(_starts(types))):
            emit('"')
            yield from self._text(reader, lambda text: emit(json_values.escaped(text)), unseen)
            emit('"')
            return
        parts: list[str] = []
        yield from self._text(reader, parts.append, unseen)
        text = "".join(parts)
        json = json_values.whole(text)
        emit(json if json and _fits(json, types) else jsontext.dumps(text))

    def _text(self, reader: Reader, emit: Emit, unseen: list[str]) -> Scan[None]:
        """A value, up to its closing tag or, if that is missing, to what would follow it."""
        while marker := (yield from reader.until(self._markers, emit)):
            if not (ending := self._endings.get(marker)):
                names = "|".join(re.escape(name + self.parameter[1]) for name in unseen)
                ending = re.compile(f"{re.escape(marker)}({names or END})")
            if (yield from reader.ahead(ending)):
                reader.pos += len(marker) * marker.endswith(self.parameter[2])
                return
            reader.pos += len(marker)
            emit(marker)
        raise Malformed

    def rule(self, demand: Demand) -> str:
        before, after, end = self.parameter
        notation = Notation(
            quote="",
            terminators=(end, "\n" + before, "\n" + self.function[2]),
            key_quote="",
            braces=("", ""),
            member=(before, after + self.pad, self.pad + end + self.pad),
            comma="",
            spaced=False,
            python_words=True,
            nested=JSON,
        )

        def one(tool: Tool) -> str:
            name = literal(tool.name + self.function[1] + self.pad)
            return sequence(name, demand.arguments(tool, notation))

        return sequence(
            literal(self.open + self.pad + self.function[0]),
            choice(map(one, demand.tools)),
            literal(self.function[2] + self.pad + self.close),
        )

    def write(self, calls: Sequence[Exchange]) -> str:
        lines = []
        for call in calls:
            lines += [self.open, self.function[0] + call.name + self.function[1]]
            for key, value in call.values.items():
                text = value if isinstance(value, str) else jsontext.dumps(value)
                lines += [self.parameter[0] + key + self.parameter[1], text, self.parameter[2]]
            lines += [self.function[2], self.close]
        return self.pad.join(lines)
