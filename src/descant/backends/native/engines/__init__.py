"""Engines continue a prompt of token ids. Each owns its transport, and raises only `ApiError`."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Protocol

from descant.conversation import Sampling
from descant.events import FinishReason, Logprob


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    context: int
    chat_template: str
    bos_token: str = ""
    eos_token: str = ""


@dataclass(frozen=True, slots=True)
class Job:
    prompt: Sequence[int]
    max_tokens: int
    sampling: Sampling
    grammar: str | None
    """In GBNF."""
    markers: Sequence[str]
    """Control tokens whose text must be in the output."""


@dataclass(slots=True)
class Piece:
    """Some output. The counts are totals so far, and only the last piece has a `finish`."""

    text: str
    generated: int
    cached: int
    logprobs: Sequence[Logprob] = ()
    finish: FinishReason | None = None


class Engine(Protocol):
    async def describe(self) -> ModelInfo: ...

    async def healthy(self) -> bool: ...

    async def tokenize(self, pieces: Sequence[str]) -> list[int]:
        """Markers become their tokens, but no token spans two pieces. No BOS is added."""

    def generate(self, job: Job) -> AsyncGenerator[list[Piece], None]:
        """The pieces of each read. Closing this cancels the generation."""
