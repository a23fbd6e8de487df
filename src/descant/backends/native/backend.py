"""The backend for engines that complete raw prompts."""

import asyncio
import logging
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from descant import families
from descant.backends.native import markers
from descant.backends.native.decoder import Decoder
from descant.backends.native.engines import Engine, Job, ModelInfo
from descant.backends.native.prompt import Prompter
from descant.conversation import Conversation
from descant.errors import EngineError, StartupError, context_overflow
from descant.families.family import Family
from descant.families.parse import FamilyParser
from descant.grammar.demand import Demand
from descant.run import Generation, Sink

log = logging.getLogger(__name__)

DEFAULT_CONTEXT = 32_768
_PROMPT_END = 200  # characters


def read_template(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise StartupError(f"cannot read the chat template {path}: {reason}") from None


class NativeBackend:
    def __init__(self, engine: Engine, info: ModelInfo, family: Family, prompter: Prompter) -> None:
        self.model = info.name
        self.context = info.context
        self.family = family
        self._engine = engine
        self._template = info.chat_template
        self._prompter = prompter

    @classmethod
    async def connect(
        cls,
        engine: Engine,
        *,
        family: Family | None = None,
        template: Path | None = None,
        context: int | None = None,
    ) -> "NativeBackend":
        """What is not given is taken from the engine's model."""
        info = await engine.describe()
        if context and context > info.context:
            log.warning("--context is %d, but the model has room for %d", context, info.context)
        source = read_template(template) if template else info.chat_template
        context = min(context or DEFAULT_CONTEXT, info.context)
        info = replace(info, chat_template=source, context=context)
        family = family or families.of_template(source)
        if template and family.prompt:
            log.warning(
                "Descant writes %s prompts itself, and does not run %s", family.name, template
            )
        tokens = [c for c in markers.candidates(source) if len(await engine.tokenize([c])) == 1]
        origin = str(template or "the model's chat template")
        return cls(engine, info, family, Prompter(family, info, origin, tokens))

    async def healthy(self) -> bool:
        return await self._engine.healthy()

    async def count_tokens(self, conversation: Conversation) -> int:
        """The length of the conversation's prompt, whether or not the context has room for it."""
        pieces = await asyncio.to_thread(self._prompter.pieces, conversation)
        return len(await self._engine.tokenize(pieces))

    def _write(self, conversation: Conversation) -> tuple[list[str], str, str | None]:
        pieces = self._prompter.pieces(conversation)
        prompt_end = pieces[-1][-_PROMPT_END:] if pieces else ""
        demand = Demand(conversation)
        if not demand.binds:
            return pieces, prompt_end, None
        root = self.family.syntax.grammar(demand, prompt_end, self._template)
        return pieces, prompt_end, demand.grammar.text(root)

    async def prepare(self, conversation: Conversation) -> Generation:
        pieces, prompt_end, grammar = await asyncio.to_thread(self._write, conversation)
        prompt = await self._engine.tokenize(pieces)
        room = self.context - len(prompt)
        if room < 1:
            raise context_overflow(
                f"its maximum context length is {self.context} tokens, "
                f"and the prompt has {len(prompt)}."
            )
        sampling = conversation.sampling
        job = Job(
            prompt, min(sampling.max_tokens or room, room), sampling, grammar, self.family.markers
        )

        async def generate(sink: Sink) -> None:
            parser = FamilyParser(self.family, conversation.tools, prompt_end)
            decoder = Decoder(parser, sampling.stop, len(prompt))
            async with aclosing(self._engine.generate(job)) as reads:
                async for read in reads:
                    if events := decoder.feed(read):
                        await sink(events)
                    if decoder.finished:
                        return
            message = "The engine closed the connection before it had finished."
            raise EngineError(message, code="engine_unreachable")

        return generate
