"""Sets up the backend that the settings ask for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

import aiohttp
from yarl import URL

from descant import families
from descant.backends.native.backend import DEFAULT_CONTEXT, NativeBackend, read_template
from descant.backends.native.engines.embedded import header, models
from descant.backends.native.engines.embedded.supervisor import Launch, Supervisor, default_threads
from descant.backends.native.engines.llamacpp import Address, LlamaCpp, open_session
from descant.backends.upstream import locate
from descant.backends.upstream.backend import UpstreamBackend
from descant.errors import ApiError, StartupError
from descant.server.settings import Settings

log = logging.getLogger(__name__)

Opener = Callable[[], AbstractAsyncContextManager[NativeBackend | UpstreamBackend]]


def plan(settings: Settings) -> Opener:
    """Checks the settings and fetches the model, before there is an event loop to block."""
    if settings.upstream is not None:
        for name in ("model", "engine", "family", "chat_template", "context"):
            if getattr(settings, name):
                option = "MODEL" if name == "model" else f"--{name.replace('_', '-')}"
                raise StartupError(f"{option} does not go with --upstream, which writes the prompt")
        return partial(_upstream, settings, settings.upstream)
    if settings.family and not families.named(settings.family):
        raise StartupError(f"--family {settings.family} is not one of {families.NAMES}")
    if settings.chat_template:
        read_template(settings.chat_template)
    if settings.engine is not None:
        if settings.model:
            raise StartupError("give either MODEL or --engine: an engine brings its own model")
        return partial(_remote, settings, _engine_url(settings.engine))
    model = models.obtain(settings.model)
    wanted = settings.context or DEFAULT_CONTEXT
    context = min(wanted, header.trained_context(model.path) or wanted)
    threads = settings.threads or default_threads()
    launch = Launch(str(model.path), model.name, context, settings.parallel, threads)
    return partial(_embedded, settings, launch)


def _engine_url(text: str) -> URL:
    text = text.strip().rstrip("/").removesuffix("/v1")
    try:
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise StartupError("--engine needs a URL such as http://127.0.0.1:8080")


async def _connect(engine: LlamaCpp, settings: Settings) -> NativeBackend:
    family = families.named(settings.family or "")
    return await NativeBackend.connect(
        engine, family=family, template=settings.chat_template, context=settings.context
    )


@asynccontextmanager
async def _embedded(settings: Settings, launch: Launch) -> AsyncIterator[NativeBackend]:
    supervisor = Supervisor(launch)
    log.info("Loading %s", launch.name)
    async with open_session() as session, supervisor.running():
        yield await _connect(LlamaCpp(session, supervisor.locate), settings)


@asynccontextmanager
async def _remote(settings: Settings, url: URL) -> AsyncIterator[NativeBackend]:
    async def address() -> Address:
        return Address(str(url).rstrip("/"), settings.engine_key)

    async with open_session() as session:
        backend, waited = None, False
        while backend is None:
            try:
                backend = await _connect(LlamaCpp(session, address), settings)
            except ApiError as error:
                if error.status != 503:
                    where = locate.shown(str(url))
                    raise StartupError(f"no llama.cpp server at {where}. {error.message}") from None
                if not waited:
                    log.info("Waiting for the engine to load its model")
                waited = True
                await asyncio.sleep(0.5)
        yield backend


@asynccontextmanager
async def _upstream(settings: Settings, url: str) -> AsyncIterator[UpstreamBackend]:
    """It may be down for now. Its cookies are ignored, or one client would get another's."""
    key, seconds = (settings.upstream_key or "").strip() or None, settings.upstream_timeout
    if key and not (key.isascii() and key.isprintable()):
        raise StartupError("--upstream-key holds a character that no header can")
    if key and URL(locate.spellings(url)[0]).user:
        raise StartupError("give the upstream either --upstream-key or a user in its URL")
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),  # as llama.cpp needs
        timeout=aiohttp.ClientTimeout(sock_connect=min(seconds, 10), sock_read=seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        backend = UpstreamBackend(session, await locate.base_url(session, url, key), key)
        try:
            yield backend
        finally:
            if backend.repairs:
                counts = ", ".join(
                    f"{kind} {count}" for kind, count in backend.repairs.most_common()
                )
                log.info("Repairs: %s", counts)
