"""Server-sent events, in and out."""

KEEP_ALIVE = b": keep-alive\n\n"

# httpx's `iter_lines()` splits at these too. In JSON they only occur inside strings.
_LINE_BREAKS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def frame(json: bytes, event: str | None = None) -> bytes:
    if not json.isascii():
        for char, escape in _LINE_BREAKS:
            json = json.replace(char, escape)
    if event is None:
        return b"data: %b\n\n" % json
    return b"event: %b\ndata: %b\n\n" % (event.encode(), json)


class Splitter:
    """Turns a stream's bytes, however they are split, into the data of its events."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)
        events = []
        for line in lines:
            line = line.removesuffix(b"\r")
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events
