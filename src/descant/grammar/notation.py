"""The ways in which models write values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """JSON, unless a field says otherwise."""

    quote: str = '"'
    terminators: tuple[str, ...] = ()
    """If there are any, strings have no escapes, and so cannot hold these."""
    key_quote: str = '"'
    braces: tuple[str, str] = ("{", "}")
    member: tuple[str, str, str] = ("", ":", "")
    """What stands before a key, between it and its value, and after the value."""
    comma: str = ","
    spaced: bool = True
    sorted_keys: bool = False
    python_words: bool = False
    """Whether `True`, `False` and `None` will do too."""
    nested: "Notation | None" = None
    """The notation of objects and arrays below the outermost object, if it differs."""


JSON = Notation()
