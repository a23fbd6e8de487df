"""A llama.cpp server, through `/props`, `/tokenize` and `/completion`."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, TypeVar

import aiohttp
import msgspec

from descant import sse
from descant.backends.native.engines import Job, ModelInfo, Piece
from descant.errors import ApiError, EngineError, context_overflow
from descant.events import Candidate, Logprob

T = TypeVar("T")

_IMPOSSIBLE = -9999.0  # OpenAI's log-probability for a token that had no chance
_RANDOM_SEED = 0xFFFFFFFF
_QUICK = aiohttp.ClientTimeout(total=5)
_PATIENT = aiohttp.ClientTimeout(total=None, sock_connect=10)


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    key: str | None = None


class _Failure(msgspec.Struct):
    message: str = "no reason given"
    type: str = ""


class _Refusal(msgspec.Struct):
    error: _Failure


class _Settings(msgspec.Struct):
    n_ctx: int


class _Props(msgspec.Struct):
    default_generation_settings: _Settings
    chat_template: str = ""
    model_alias: str = ""
    model_path: str = ""
    bos_token: str = ""
    eos_token: str = ""


class _Tokens(msgspec.Struct):
    tokens: list[int]


class _Probability(msgspec.Struct):
    token: str = ""
    logprob: float | None = None
    bytes: list[int] | None = None
    top_logprobs: list["_Probability"] = []

    def fields(self) -> tuple[str, float, list[int]]:
        logprob = _IMPOSSIBLE if self.logprob is None else max(self.logprob, _IMPOSSIBLE)
        return self.token, logprob, self.bytes or list(self.token.encode())

    def convert(self, alternatives: int) -> Logprob:
        top = [Candidate(*other.fields()) for other in self.top_logprobs[:alternatives]]
        return Logprob(*self.fields(), top)


class _Timings(msgspec.Struct):
    cache_n: int = 0


class _Progress(msgspec.Struct):
    cache: int = 0


class _Chunk(msgspec.Struct):
    content: str = ""
    tokens: list[int] = []
    tokens_predicted: int | None = None
    stop: bool = False
    stop_type: str | None = None
    timings: _Timings | None = None
    prompt_progress: _Progress | None = None
    completion_probabilities: list[_Probability] = []
    error: _Failure | None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


def _translate(failure: _Failure) -> ApiError:
    if failure.type == "exceed_context_size_error":
        return context_overflow(failure.message)
    status = 503 if failure.type == "unavailable_error" else None
    return EngineError(f"The engine failed: {failure.message}", code="engine_error", status=status)


def _request(job: Job) -> dict[str, Any]:
    sampling = job.sampling
    fields = {
        "prompt": job.prompt,
        "n_predict": job.max_tokens,
        "stream": True,
        "cache_prompt": True,
        "return_progress": True,  # tells of cache hits at once, in case we stop it early
        "preserved_tokens": job.markers,
        "grammar": job.grammar,  # never Lark: a build without llguidance aborts on that
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "min_p": sampling.min_p,
        "seed": None if sampling.seed is None else sampling.seed % _RANDOM_SEED,
        "frequency_penalty": sampling.frequency_penalty,
        "presence_penalty": sampling.presence_penalty,
        "repeat_penalty": sampling.repetition_penalty,
        "logit_bias": list(sampling.logit_bias.items()) if sampling.logit_bias else None,
        "n_probs": None if sampling.top_logprobs is None else max(sampling.top_logprobs, 1),
    }
    return {name: value for name, value in fields.items() if value is not None}


class _Stream:
    """Reads the chunks of one completion."""

    def __init__(self, job: Job) -> None:
        self._stop_ids = frozenset(job.sampling.stop_token_ids)
        self._alternatives = job.sampling.top_logprobs or 0
        self._generated = self._cached = 0

    def piece(self, chunk: _Chunk) -> Piece:
        if chunk.error:
            raise _translate(chunk.error)
        if chunk.prompt_progress:
            self._cached = chunk.prompt_progress.cache
            return Piece("", self._generated, self._cached)
        if chunk.timings:
            self._cached = chunk.timings.cache_n
        # A character of several tokens comes with its last id alone, so ids are not counted.
        self._generated = chunk.tokens_predicted or self._generated + len(chunk.tokens)
        piece = Piece(chunk.content, self._generated, self._cached)
        if chunk.stop:
            piece.finish = "length" if chunk.stop_type == "limit" else "stop"
        elif self._stop_ids and not self._stop_ids.isdisjoint(chunk.tokens):
            piece.text, piece.finish = "", "stop"  # llama.cpp has no stop ids of its own
        elif chunk.completion_probabilities:
            piece.logprobs = [p.convert(self._alternatives) for p in chunk.completion_probabilities]
        return piece


def open_session() -> aiohttp.ClientSession:
    """llama.cpp now and then drops a connection that is used again after a stream."""
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    return aiohttp.ClientSession(connector=connector, timeout=_PATIENT)


class LlamaCpp:
    def __init__(
        self, session: aiohttp.ClientSession, locate: Callable[[], Awaitable[Address]]
    ) -> None:
        """`locate` is asked for each request: an embedded engine moves when it restarts."""
        self._session = session
        self._locate = locate

    @asynccontextmanager
    async def _open(self, path: str, body: Any = None) -> AsyncIterator[aiohttp.ClientResponse]:
        address = await self._locate()
        headers = {"Content-Type": "application/json"}
        if address.key:
            headers["Authorization"] = f"Bearer {address.key}"
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                address.url + path,
                data=None if body is None else aiohttp.BytesPayload(msgspec.json.encode(body)),
                headers=headers,
                timeout=_QUICK if body is None else _PATIENT,
            ) as response:
                if response.status != 200:
                    raise _translate(await _failure(response, path))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            lost = isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError)
            problem = "closed the connection" if lost else "cannot be reached"
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise EngineError(
                f"The engine {problem} ({cause}).", code="engine_unreachable"
            ) from None
        except msgspec.DecodeError as error:
            message = f"The engine's answer to {path} is not llama.cpp's ({error})."
            raise EngineError(message, code="engine_error") from None

    async def _call(self, path: str, body: Any, reply: type[T]) -> T:
        async with self._open(path, body) as response:
            return msgspec.json.decode(await response.read(), type=reply)

    async def describe(self) -> ModelInfo:
        props = await self._call("/props", None, _Props)
        name = props.model_alias or props.model_path or "model"
        if name.endswith(".gguf"):
            name = PureWindowsPath(name).stem  # which takes either kind of slash
        context = props.default_generation_settings.n_ctx
        return ModelInfo(name, context, props.chat_template, props.bos_token, props.eos_token)

    async def healthy(self) -> bool:
        try:
            async with self._open("/health"):
                return True
        except ApiError:
            return False

    async def tokenize(self, pieces: Sequence[str]) -> list[int]:
        content = pieces[0] if len(pieces) == 1 else pieces
        body = {"content": content, "add_special": False, "parse_special": True}
        return (await self._call("/tokenize", body, _Tokens)).tokens

    async def generate(self, job: Job) -> AsyncGenerator[list[Piece], None]:
        splitter, stream = sse.Splitter(), _Stream(job)
        async with self._open("/completion", _request(job)) as response:
            async for data in response.content.iter_any():
                pieces: list[Piece] = []
                try:
                    for _, event in splitter.feed(data):
                        pieces.append(stream.piece(_decode_chunk(event)))
                finally:
                    yield pieces  # what came before an error counts, even within one read


async def _failure(response: aiohttp.ClientResponse, path: str) -> _Failure:
    try:
        return msgspec.json.decode(await response.read(), type=_Refusal).error
    except msgspec.DecodeError:
        return _Failure(f"{path} answered {response.status} {response.reason}")
