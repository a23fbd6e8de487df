"""Schemas that a grammar can enforce, each with values that meet it and values that do not.

Each stands as the property `v` of an object.
"""


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


TEXT, COUNT = {"type": "string"}, {"type": "integer"}
STRICT = {
    "string": (TEXT, ["", "Bogotá", '🦜 "a"\\\n\x01'], [1, None]),
    "length": (TEXT | {"minLength": 2, "maxLength": 3}, ["é🦜", "abc"], ["é", "abcd"]),
    "pattern": (TEXT | {"pattern": r"^\d{3}-[A-Zà-ÿ]+$"}, ["123-Aé"], ["12-A", "123-a", "123-A "]),
    "unanchored": (TEXT | {"pattern": "ab+|^z", "maxLength": 5}, ["xabby", "zq"], ["qz", "abbbbb"]),
    "date": (TEXT | {"format": "date"}, ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29"]),
    "unknown format": (COUNT | {"format": "int32"}, [5], ["5"]),
    "enum": (
        {"enum": ["Bogotá", "Bogota", 2, None, [1, {"a": True}]]},
        ["Bogotá", 2, None, [1, {"a": True}]],
        ["Bogot", 3],
    ),
    "const": ({"const": "x y"}, ["x y"], ["x"]),
    "integer": (COUNT | {"minimum": -5, "exclusiveMaximum": 120}, [-5, 0, 119], [-6, 120, 1.5]),
    "share": ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, [0.001, 1, 1.0], [0, 1.01]),
    "multiple": (COUNT | {"multipleOf": 7}, [0, -14, 7000007], [8]),
    "number": ({"type": "number"}, [-1.5e-9, 10**30], ["1", True]),
    "boolean": ({"type": "boolean"}, [True, False], [0]),
    "optional": ({"anyOf": [TEXT, {"type": "null"}]}, ["a", None], [1]),
    "type list": ({"type": ["integer", "null"], "minimum": 1}, [1, None], [0]),
    "list": (
        {"type": "array", "items": TEXT, "minItems": 1, "maxItems": 2},
        [["a"], ["a", "b"]],
        [[], ["a"] * 3, [1]],
    ),
    "tuple": (
        {"type": "array", "prefixItems": [COUNT, TEXT], "items": False, "minItems": 1},
        [[1], [1, "a"]],
        [[], [1, "a", 2]],
    ),
    "nested": (closed(a=closed(b=COUNT), c=TEXT), [{"a": {"b": 1}, "c": ""}], [{"a": {}, "c": ""}]),
    "map": (
        {"type": "object", "properties": {"id": TEXT}, "additionalProperties": COUNT},
        [{}, {"id": "a", "i": 1, "idx": 2}],
        [{"id": 1}],
    ),
    "many optional": (
        {"type": "object", "properties": dict.fromkeys("abcdefgh", COUNT), "required": ["e"]},
        [{"e": 1}, {"b": 1, "e": 1, "h": 1}],
        [{"a": 1}],
    ),
    "tagged union": (
        {"oneOf": [closed(kind={"const": "a"}, n=COUNT), closed(kind={"const": "b"})]},
        [{"kind": "a", "n": 1}, {"kind": "b"}],
        [{"kind": "a"}],
    ),
    "allOf": (
        {
            "allOf": [
                {"properties": {"a": COUNT}, "required": ["a"]},
                {"properties": {"a": {"minimum": 3}}},
            ]
        },
        [{"a": 3}],
        [{"a": 2}, {}],
    ),
    "recursive": (
        closed(next={"anyOf": [{"$ref": "#/properties/v"}, {"type": "null"}]}),
        [{"next": {"next": None}}],
        [{"next": {}}],
    ),
}
