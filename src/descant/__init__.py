"""Descant: exact streamed tool calls for open models. These names are the library's public API."""

from descant.events import Delta, End, Start
from descant.families.parse import Parsed, Parser, ToolCall, parse

__all__ = ["Delta", "End", "Parsed", "Parser", "Start", "ToolCall", "parse"]
