"""From a conversation to the text of its prompt."""

from collections.abc import Iterable
from dataclasses import replace

from descant import families, jsontext
from descant.backends.native import history, markers
from descant.backends.native.engines import ModelInfo
from descant.backends.native.template import Template
from descant.conversation import Conversation, Format
from descant.errors import bad_field
from descant.families.chat import Chat, joined
from descant.families.family import Family

_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n\n"
)


def _format_note(format: Format) -> str:
    if format.schema is None:
        return "Give your answer as a JSON object."
    note = f"Give your answer as JSON that fits this schema:\n{jsontext.dumps(format.schema)}"
    return joined(note, format.description)


class Prompter:
    def __init__(
        self, family: Family, model: ModelInfo, origin: str, tokens: Iterable[str] = ()
    ) -> None:
        """`origin` names the template in errors, and `tokens` are further markers of the model."""
        self._family = family
        self._source = model.chat_template
        special = (model.bos_token, model.eos_token, *tokens)
        self._shield = markers.Shield({*family.markers, *family.stops, *special})
        if family.prompt is None:
            source = self._source or _CHATML
            for old, new in family.template_fixes:
                source = source.replace(old, new)
            self._template = Template(
                source, origin, bos_token=model.bos_token, eos_token=model.eos_token
            )

    def pieces(self, conversation: Conversation) -> list[str]:
        """The prompt, cut wherever a client's text would otherwise become a marker token."""
        chat = history.lay_out(conversation, self._shield)
        write = self._family.prompt
        return markers.pieces(write(chat, self._source) if write else self._by_template(chat))

    def _by_template(self, chat: Chat) -> str:
        wording = self._family.wording
        if chat.tools and wording is None:
            problem = "this model's chat template fits no family whose calls Descant can read"
            raise bad_field("tools", f"{problem} ({families.NAMES}). Choose one with --family.")
        if wording and not self._template.shows_tools:
            chat = wording.apply(chat)
        if chat.format:
            chat = replace(chat, system=joined(chat.system, _format_note(chat.format)))
        return self._template.render(chat)
