"""What the operator has asked of `descant serve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Interpreter = Literal["auto", "bubblewrap", "monty", "off"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    model: str | None = None
    engine: str | None = None
    engine_key: str | None = None
    engine_timeout: float = 600
    upstream: str | None = None
    upstream_key: str | None = None
    upstream_timeout: float = 300
    host: str = "127.0.0.1"
    port: int = 8000
    family: str | None = None
    chat_template: Path | None = None
    context: int | None = None
    hold_calls: bool = False
    api_key: str | None = None
    data_dir: Path | None = None
    database: str | None = None
    retention_days: float = 30
    allow_origin: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    workers: int = 1
    grace: float = 25
    verbose: bool = False
    max_body: int = 64
    max_nesting: int = 256
    max_schema_nesting: int = 100
    max_tools: int = 2048
    max_line: int = 32
    max_requests: int = 4096
    client_timeout: float = 300
    threads: int | None = None
    parallel: int = 2
    interpreter: Interpreter = "auto"
    interpreter_python: Path | None = None
    cell_seconds: float = 30
    cell_memory: int = 1024
    sandboxes: int = 8
    allow_mcp: Sequence[str] = ()
    mcp_config: Path | None = None
