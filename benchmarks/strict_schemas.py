"""Random strict schemas: every object is closed, and all its properties are required."""

import random

NAMES = ("id", "title", "count", "when", "tags", "owner", "größe", "año", "名前", "a b", 'say "x"')
WORDS = ("red", "reddish", "Bogotá", "Bogota", "東京", "naïve café", "🦜", "a\\b", "two\nlines", "")
FORMATS = (
    *("date", "time", "date-time", "duration", "email"),
    *("hostname", "ipv4", "ipv6", "uuid", "uri"),
)
PATTERNS = (
    *(r"^\d{3}-\d{4}$", r"^[A-Z]{2,4}$", r"^#[0-9a-f]{6}$", r"^(cat|dog)s?$", r"^v\d+\.\d+$"),
    *(r"^[à-ÿ]{2,5}$", r"^[ぁ-ん]{1,4}$", r"^\w{1,8}@\w{1,8}$", r'^"[^"]{1,6}"$', r"^.{2}\\$"),
    *(r"^ID", r"[a-z]"),
)
DEPTH = 3


def closed(properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class _Builder:
    """Each method below `value` makes one kind of schema."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = {}

    def value(self, depth):
        leaves = [self.plain, self.enum, self.number, self.length, self.pattern, self.format]
        branches = [self.object, self.array, self.union, self.tagged, self.reference, self.tree]
        if depth < DEPTH and self.random.random() < 0.4:
            return self.random.choice(branches)(depth + 1)
        return self.random.choice(leaves)()

    def plain(self):
        kinds = ("string", "integer", "number", "boolean", ["string", "null"], ["integer", "null"])
        return {"type": self.random.choice(kinds)}

    def enum(self):
        if self.random.random() < 0.3:
            return {"enum": self.random.sample([*WORDS, 1, 12, -0.5, True, None], 3)}
        return {"type": "string", "enum": self.random.sample(WORDS, self.random.randint(1, 4))}

    def number(self):
        kind = self.random.choice(("integer", "number"))
        unit = 1 if kind == "integer" else 0.25
        low = self.random.randint(-500, 500) * unit
        high = low + self.random.choice((8, 90, 5000)) * unit
        bounds = [
            (self.random.choice(("minimum", "exclusiveMinimum")), low),
            (self.random.choice(("maximum", "exclusiveMaximum")), high),
            ("multipleOf", self.random.choice((2, 5, 7)) * unit),
        ]
        return {"type": kind, **dict(self.random.sample(bounds, self.random.randint(1, 3)))}

    def length(self):
        least = self.random.randint(0, 12)
        return {
            "type": "string",
            "minLength": least,
            "maxLength": least + self.random.randint(0, 9),
        }

    def pattern(self):
        return {"type": "string", "pattern": self.random.choice(PATTERNS)}

    def format(self):
        return {"type": "string", "format": self.random.choice(FORMATS)}

    def object(self, depth):
        names = self.random.sample(NAMES, self.random.randint(1, 3 if depth == 1 else 2))
        return closed({name: self.value(depth) for name in names})

    def array(self, depth):
        least = self.random.randint(0, 2)
        bounds = {"minItems": least, "maxItems": least + self.random.randint(0, 2)}
        return {"type": "array", "items": self.value(depth), **bounds}

    def union(self, depth):
        return {"anyOf": [self.value(depth), self.value(depth)]}

    def tagged(self, depth):
        tags = self.random.sample(WORDS, 2)
        return {"oneOf": [closed({"kind": {"const": t}, "of": self.value(depth)}) for t in tags]}

    def reference(self, depth):
        target = self.value(depth)
        name = f"d{len(self.definitions)}"
        self.definitions[name] = target
        return {"$ref": f"#/$defs/{name}"}

    def tree(self, depth):
        itself = self.reference(depth)
        name = itself["$ref"].rpartition("/")[2]
        rest = {"anyOf": [itself, {"type": "null"}]}
        self.definitions[name] = closed({"head": self.definitions[name], "rest": rest})
        return itself


def schema(seed):
    builder = _Builder(seed)
    root = builder.object(1)
    return root | {"$defs": builder.definitions} if builder.definitions else root
