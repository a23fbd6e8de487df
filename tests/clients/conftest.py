import os
import shutil
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from tests.support import missing, prompts
from tests.support.engines import FakeEngine

CONTEXT = 200_000  # the fake engine's tokens are characters


@pytest.fixture
def server(stage, monkeypatch):
    """Descant on a scripted engine. `.asked` has the path and body of each request to it."""
    asked, host = [], stage.host

    @web.middleware
    async def record(request, handler):
        if request.method == "POST" and request.path.startswith("/v1/"):
            asked.append((request.path, await request.json()))
        return await handler(request)

    def recording(app):
        app.middlewares.append(record)
        return host(app)

    monkeypatch.setattr(stage, "host", recording)
    engine = FakeEngine(prompts.source("qwen3"), CONTEXT)
    server = stage.descant(engine, context=CONTEXT)
    server.asked = asked
    return server


@pytest.fixture
def run(tmp_path):
    """Runs a client with none of the user's settings, keys or proxies, and returns its output."""
    folders = {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "temp"}
    for folder in folders.values():
        folder.mkdir()
    quiet = {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1", "PYDANTIC_AI_NO_BANNER": "1"}

    def run(*command, **variables):
        done = subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], "PYTHONUTF8": "1", **folders, **quiet, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def node_project():
    """The folder of that name here, once npm has installed its packages."""

    def find(name):
        folder = Path(__file__).parent / name
        if not shutil.which("node") or not (folder / "node_modules").is_dir():
            missing(f"Node 20 and the packages of {folder}, which `make test` installs with npm")
        return folder

    return find
