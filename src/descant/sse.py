"""Server-sent events, in and out."""

from codecs import BOM_UTF8

from descant.errors import oversized

MAX_LINE = 32 * 2**20
"""Bytes in one event, by default. An engine may repeat the whole prompt in one."""
KEEP_ALIVE = b": keep-alive\n\n"

# httpx's `iter_lines()` splits at these too. In JSON they only occur inside strings.
LINE_BREAKS = {char.encode(): b"\\u%04x" % ord(char) for char in "\x85\u2028\u2029"}


def frame(json: bytes, event: str | None = None) -> bytes:
    if not json.isascii():
        for char, escape in LINE_BREAKS.items():
            json = json.replace(char, escape)
    if event is None:
        return b"data: %b\n\n" % json
    return b"event: %b\ndata: %b\n\n" % (event.encode(), json)


class Splitter:
    """Turns a stream's bytes, however they are split, into its events: each a name and its data.

    A line in the field `error`, as older llama.cpp writes one, counts as an event of that name.
    """

    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._unsplit = 0
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._name = b""
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        if chunk:
            after_cr, self._after_cr = self._after_cr, chunk.endswith(b"\r")
            chunk = chunk.removeprefix(b"\n") if after_cr else chunk
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)
        events = []
        for line in lines:
            field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.strip()
            elif field == b"error":
                events.append((field, value))
            elif not line.strip():
                if self._data:
                    events.append((self._name, b"\n".join(self._data)))
                self._data, self._name = [], b""
        self._unsplit = 0 if events else self._unsplit + len(chunk)
        if self._unsplit > self._limit:
            raise oversized(self._limit)
        return events

    def finish(self) -> list[tuple[bytes, bytes]]:
        """A last event whose newlines never came."""
        return self.feed(b"\r\r")
