"""What Descant knows of a family of models: mostly data, over the shared scanners."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from descant import jsontext
from descant.families.chat import Chat, Exchange, Turn, declaration, joined
from descant.families.scanners.output import Output
from descant.families.scanners.reader import Reader, Scan
from descant.grammar.demand import Demand


class Syntax(Protocol):
    """How a model writes its turn. The parser and the grammar are two views of it."""

    def scan(self, reader: Reader, out: Output, prompt_end: str) -> Scan[None]: ...

    def grammar(self, demand: Demand, prompt_end: str, template: str) -> str: ...


@dataclass(frozen=True)
class Wording:
    """Tools, calls and results as the text of ordinary turns, for a template that shows none."""

    before_tools: str
    between_tools: str
    after_tools: str
    calls: Callable[[Sequence[Exchange]], str]
    results: Callable[[Sequence[Exchange]], str]
    question: Callable[[str], str] = str
    """Rewrites each of the user's turns, where there are tools."""

    def apply(self, chat: Chat) -> Chat:
        system = chat.system
        if chat.tools:
            tools = self.between_tools.join(jsontext.dumps(declaration(t)) for t in chat.tools)
            system = joined(system, self.before_tools + tools + self.after_tools)
        turns = []
        for turn in chat.turns:
            if turn.calls:
                text = "\n".join(filter(None, [turn.text, self.calls(turn.calls)]))
                turns += [
                    Turn(turn.role, text, turn.reasoning),
                    Turn("user", self.results(turn.calls)),
                ]
            elif turn.role == "user" and chat.tools:
                turns.append(Turn("user", self.question(turn.text)))
            else:
                turns.append(turn)
        return replace(chat, system=system, turns=turns, tools=())


@dataclass(frozen=True)
class Family:
    name: str
    syntax: Syntax
    about: str = ""
    """Its models, in a few words for people."""
    signs: tuple[str, ...] = ()
    """A chat template that holds all of these belongs to the family."""
    models: Mapping[str, str] = field(default_factory=dict)
    """Patterns of model ids, each with the usual end of such a model's prompt."""
    markers: tuple[str, ...] = ()
    """Tokens that the parser must see, and that a client's text must never turn into."""
    stops: tuple[str, ...] = ()
    """Tokens that end a generation, and mean nothing else."""
    prompt: Callable[[Chat, str], str] | None = None
    """Writes the prompt in place of the chat template, whose source it is given."""
    wording: Wording | None = None
    template_fixes: tuple[tuple[str, str], ...] = ()
    """Replacements in the chat template's source."""
