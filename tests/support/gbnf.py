"""A GBNF reader, to ask what a grammar accepts and to draw sentences from it."""

import re

TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\w-]+|[()|?*+]')
CHAR = re.compile(r"\\x..|\\u....|\\U........|\\.|.", re.DOTALL)


def code(char):
    if len(char) > 2:
        return int(char[2:], 16)
    return ord({"\\n": "\n", "\\t": "\t"}.get(char, char))


def character_class(text):
    chars, ranges = CHAR.findall(text), []
    while chars:
        low = high = code(chars.pop(0))
        if chars[:1] == ["-"]:
            high = code(chars[1])
            del chars[:2]
        ranges.append((low, high))
    return tuple(ranges)


class Gbnf:
    """Rules are lists of alternatives, whose symbols are rule names or tuples of ranges."""

    def __init__(self, text):
        self.rules = {}
        for line in text.splitlines():
            name, _, body = line.partition(" ::= ")
            self.rules[name] = self.alternatives(iter(TOKEN.findall(body)))

    def new_rule(self, make):
        name = f"#{len(self.rules)}"
        self.rules[name] = None
        self.rules[name] = make(name)
        return name

    def alternatives(self, tokens):
        options = [[]]
        for token in tokens:
            symbols = options[-1]
            if token == ")":
                break
            if token == "|":
                options.append([])
            elif token == "(":
                symbols.append(self.new_rule(lambda _: self.alternatives(tokens)))
            elif token in "?*+":
                last = symbols[-1] if token == "+" else symbols.pop()
                again = token != "?"
                symbols.append(self.new_rule(lambda me, x=last, a=again: [[x, me][: 1 + a], []]))
            elif token[0] == '"':
                points = [((code(c), code(c)),) for c in CHAR.findall(token[1:-1])]
                symbols.append(self.new_rule(lambda _, points=points: [points]))
            else:
                symbols.append(character_class(token[1:-1]) if token[0] == "[" else token)
        return options

    def expand(self, stacks):
        """Stacks, as nested pairs, that have a character class on top or are empty."""
        seen, ready = set(), []
        while stacks:
            stack = stacks.pop()
            if stack in seen:
                continue
            seen.add(stack)
            if stack is None or not isinstance(stack[0], str):
                ready.append(stack)
                continue
            for symbols in self.rules[stack[0]]:
                pushed = stack[1]
                for symbol in reversed(symbols):
                    pushed = (symbol, pushed)
                stacks.append(pushed)
        return ready

    def advance(self, stacks, char):
        point = ord(char)
        return self.expand([s[1] for s in stacks if s and any(a <= point <= b for a, b in s[0])])

    def accepts(self, text):
        stacks = self.expand([("root", None)])
        for char in text:
            stacks = self.advance(stacks, char)
        return None in stacks

    def sample(self, rng, limit=2000):
        """A random sentence, or None if it grew too long."""
        symbols, text = ["root"], ""
        while symbols and len(text) < limit:
            symbol = symbols.pop()
            if isinstance(symbol, str):
                symbols += reversed(rng.choice(self.rules[symbol]))
            else:
                low, high = rng.choice(symbol)
                text += chr(rng.choice([low, high, rng.randint(low, high)]))
        return None if symbols else text
