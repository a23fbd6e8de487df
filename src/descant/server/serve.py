"""`descant serve`, from its settings to its shutdown."""

import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import suppress

from aiohttp import web

from descant import families
from descant.backends.native.backend import NativeBackend
from descant.backends.upstream import locate
from descant.backends.upstream.backend import UpstreamBackend
from descant.errors import ApiError, StartupError
from descant.server import backends
from descant.server.answering import Answering
from descant.server.app import make_app
from descant.server.hosting import open_host
from descant.server.settings import Settings
from descant.server.storage import open_database, open_storage
from descant.store.database import Database
from descant.tools.mcp_allowed import AllowedServers
from descant.tools.toolbox import Host

_SHUTDOWN_SECONDS = 2.0
_EXAMPLE = {
    "stream": True,
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
}
_EXAMPLE_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StartupError(f"cannot listen on {host} port {port}: {reason.lower()}") from None


def _banner(
    settings: Settings, port: int, backend: NativeBackend | UpstreamBackend, tools: Host, store: str
) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    url = f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
    facts, example = {"URL": url}, _EXAMPLE | {"tools": [_EXAMPLE_TOOL]}
    if isinstance(backend, UpstreamBackend):
        facts["Upstream"], example = locate.shown(backend.url), {"model": "MODEL", **example}
    else:
        facts["Model"] = f"{backend.model} ({backend.context} tokens of context)"
        facts["Family"] = backend.family.name
        if backend.family.name not in families.FAMILIES:
            facts["Family"], example = "none (chat only; see --family)", _EXAMPLE
    facts["Python"] = tools.containers.runtime.summary if tools.containers else "off"
    facts["Store"] = store
    key = ' -H "Authorization: Bearer $DESCANT_API_KEY"' if settings.api_key else ""
    curl = f"curl -sN {url}/chat/completions -H 'Content-Type: application/json'{key}"
    lines = [f"  {name + ':':<10}{fact}" for name, fact in facts.items()]
    return "\n".join(["Descant is ready.", *lines, "", f"{curl} -d '{json.dumps(example)}'", ""])


async def _serve(settings: Settings, open_backend: backends.Opener, database: Database) -> None:
    task = asyncio.current_task()
    assert task
    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with (
        open_storage(settings, database) as storage,
        open_backend() as backend,
        open_host(settings, backend) as tools,
    ):
        app = make_app(Answering(backend, tools, settings.hold_calls), storage, settings)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        try:
            listener = _listen(settings)
            await web.SockSite(runner, listener).start()
            print(
                _banner(settings, listener.getsockname()[1], backend, tools, database.name),
                flush=True,
            )
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()


def serve(settings: Settings) -> None:
    """Runs until Ctrl-C or SIGTERM, which raise KeyboardInterrupt while a model is fetched."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _listen(settings).close()  # so that a port in use is told before a long download
    AllowedServers(settings.allow_mcp, settings.mcp_config)  # and a bad list of servers too
    if sys.platform == "win32":
        run = asyncio.run
    else:
        from uvloop import run
    try:
        with open_database(settings) as database, suppress(asyncio.CancelledError):
            run(_serve(settings, backends.plan(settings), database))
    except ApiError as error:
        raise StartupError(error.message) from None
