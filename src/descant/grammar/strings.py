"""Grammars for strings, with JSON's escapes or with none."""

import json

from descant import jsontext
from descant.grammar import automata
from descant.grammar.automata import ANY, LAST, MAX_STATES, Dfa, Ranges, overlap
from descant.grammar.gbnf import Grammar, chars, choice, literal, sequence
from descant.grammar.notation import Notation

_PLAIN = automata.complement(((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C)))
_SHORT = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_WORTH_ESCAPING: Ranges = ((0, 0x1F), (0x7F, 0xFFFF))
_ASTRAL: Ranges = ((0x10000, LAST),)


def _hex(lo: int, hi: int, width: int = 4) -> str:
    """Hexadecimal numerals from `lo` to `hi`, in either case."""
    if width == 0:
        return ""
    unit = 16 ** (width - 1)
    leads: dict[tuple[int, int], str] = {}
    for digit in range(lo // unit, hi // unit + 1):
        tail = (max(lo - digit * unit, 0), min(hi - digit * unit, unit - 1))
        leads[tail] = leads.get(tail, "") + f"{digit:x}{digit:X}"
    return choice(
        sequence(chars(automata.union(automata.points(digits))), _hex(*tail, width - 1))
        for tail, digits in leads.items()
    )


class Strings:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._spellings: dict[Ranges, str] = {}
        self._free: dict[tuple[str, ...], str] = {}

    def free(self, markers: tuple[str, ...]) -> str:
        """Any text without these markers."""
        if markers not in self._free:
            self._free[markers] = self._grammar.automaton(automata.avoiding(markers))
        return self._free[markers]

    def exactly(self, text: str, notation: Notation) -> str:
        """The inside of one string. A model may escape its accents, or not."""
        if notation.terminators:
            return literal(text)
        if text.isascii():
            return literal(jsontext.dumps(text)[1:-1])
        return sequence(
            *(
                choice(literal(dumps(c)[1:-1]) for dumps in (jsontext.dumps, json.dumps))
                for c in text
            )
        )

    def within(self, dfa: Dfa | None, least: int, most: int | None, notation: Notation) -> str:
        """The inside of any string that the automaton accepts, at such a length."""
        if most is not None and most < least:
            raise automata.Unenforceable("no value meets its constraints")
        if notation.terminators:
            if dfa is None and not least and most is None:
                return self.free(notation.terminators)
            writable = automata.avoiding(notation.terminators)
            dfa = dfa & writable if dfa else writable
        if dfa is None:
            return self._grammar.counted(self._spelled(ANY), least, most)
        if most is not None and most * len(dfa.edges) > MAX_STATES:
            most = None  # counting so far takes too many rules: the check afterwards holds it
        dfa = dfa.sized(least, most)
        return self._grammar.automaton(dfa, chars if notation.terminators else self._spelled)

    def _spelled(self, ranges: Ranges) -> str:
        """One of these characters, in any of the ways that JSON has to write it.

        Without `\\u` for every letter, a model that writes `Bogot\\u00e1` is steered to another.
        """
        if ranges not in self._spellings:
            options = [chars(plain)] if (plain := overlap(ranges, _PLAIN)) else []
            short = [code for char, code in _SHORT.items() if automata.contains(ranges, ord(char))]
            if short:
                options.append(sequence(literal("\\"), chars(automata.points("".join(short)))))
            escape = literal("\\u")
            coded = overlap(ranges, ((0, 0xFFFF),) if ranges == ANY else _WORTH_ESCAPING)
            if coded:
                options.append(sequence(escape, choice(_hex(lo, hi) for lo, hi in coded)))
            if overlap(ranges, _ASTRAL) == _ASTRAL:
                options.append(sequence(escape, _hex(0xD800, 0xDBFF), escape, _hex(0xDC00, 0xDFFF)))
            self._spellings[ranges] = self._grammar.rule(choice(options))
        return self._spellings[ranges]
