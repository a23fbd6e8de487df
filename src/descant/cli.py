"""The command line. It imports the server only when it is to run, so that `--help` is quick."""

import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from descant import families
from descant.errors import StartupError
from descant.server.settings import Interpreter, Settings

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_DEFAULTS = Settings()


@app.callback()
def descant() -> None:
    """An OpenAI-compatible server whose streamed tool calls are right."""


@app.command(context_settings={"auto_envvar_prefix": "DESCANT"})
def serve(
    model: Annotated[
        str | None,
        Argument(
            envvar="DESCANT_MODEL",
            help="A Hugging Face repo (with :QUANT if you like), a .gguf file or a folder.",
        ),
    ] = None,
    engine: Annotated[
        str | None,
        Option(metavar="URL", help="Use a running llama.cpp, vLLM or SGLang, not MODEL."),
    ] = None,
    engine_key: Annotated[str | None, Option(metavar="KEY", help="That server's API key.")] = None,
    engine_timeout: Annotated[
        float, Option(min=0.1, help="Seconds for which an engine may stay silent.")
    ] = _DEFAULTS.engine_timeout,
    upstream: Annotated[
        str | None, Option(metavar="URL", help="Repair this Chat Completions server, not MODEL.")
    ] = None,
    upstream_key: Annotated[str | None, Option(metavar="KEY", help="Its API key.")] = None,
    upstream_timeout: Annotated[
        float, Option(min=0.1, help="Seconds for which it may stay silent.")
    ] = _DEFAULTS.upstream_timeout,
    host: Annotated[str, Option(help="The address to listen on.")] = _DEFAULTS.host,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = _DEFAULTS.port,
    family: Annotated[
        str | None,
        Option(metavar="NAME", help=f"One of {families.NAMES}. By default, the template's."),
    ] = None,
    chat_template: Annotated[
        Path | None, Option(metavar="FILE", help="A Jinja template, in place of the model's own.")
    ] = None,
    context: Annotated[
        int | None, Option(min=1, help="Tokens for each request. By default, up to 32768.")
    ] = None,
    hold_calls: Annotated[
        bool, Option("--hold-calls", help="Send each tool call only once it is whole.")
    ] = False,
    api_key: Annotated[
        str | None, Option(metavar="KEY", help="Demand this key of clients.")
    ] = None,
    data_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where responses are stored. By default, your data folder."),
    ] = None,
    database: Annotated[
        str | None, Option(metavar="URL", help="Store them in this PostgreSQL database instead.")
    ] = None,
    retention_days: Annotated[
        float, Option(min=0, help="How long responses are kept. 0 keeps them for ever.")
    ] = _DEFAULTS.retention_days,
    threads: Annotated[
        int | None,
        Option(min=1, help="The embedded engine's threads. By default, one for each core."),
    ] = None,
    parallel: Annotated[
        int, Option(min=1, max=256, help="Requests that the embedded engine runs at once.")
    ] = _DEFAULTS.parallel,
    interpreter: Annotated[
        Interpreter, Option(case_sensitive=False, help="The code interpreter's sandbox.")
    ] = _DEFAULTS.interpreter,
    interpreter_python: Annotated[
        Path | None, Option(metavar="PATH", help="Its Python, or environment. By default, ours.")
    ] = None,
    cell_seconds: Annotated[
        float, Option(min=0.1, help="How long one cell of code may run.")
    ] = _DEFAULTS.cell_seconds,
    cell_memory: Annotated[
        int, Option(min=64, help="MiB for each process in a sandbox.")
    ] = _DEFAULTS.cell_memory,
    sandboxes: Annotated[
        int, Option(min=1, help="How many sandboxes may exist at once.")
    ] = _DEFAULTS.sandboxes,
    allow_mcp: Annotated[
        list[str] | None, Option(metavar="URL", help="An MCP server that requests may use.")
    ] = None,
    mcp_config: Annotated[
        Path | None, Option(metavar="FILE", help="More such servers, in `mcpServers` JSON.")
    ] = None,
) -> None:
    """Serve a model on Chat Completions and Responses."""
    given: dict[str, Any] = locals() | {"allow_mcp": allow_mcp or ()}
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    from descant.server.serve import serve as run

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("descant: %(message)s"))
    logging.getLogger("descant").addHandler(handler)
    logging.getLogger("descant").setLevel(logging.INFO)
    try:
        run(settings)
    except StartupError as error:
        typer.echo(f"descant: {error}", err=True)
        raise typer.Exit(1) from None


@app.command("families")
def list_families() -> None:
    """List the model families whose tool calls Descant can read."""
    width = max(map(len, families.FAMILIES))
    for name, family in sorted(families.FAMILIES.items()):
        typer.echo(f"{name:<{width}}  {family.about}")


@app.command()
def check(
    url: Annotated[str | None, Argument(help="A server's OpenAI base URL.")] = None,
    model: Annotated[str | None, Option(help="By default, the first that it lists.")] = None,
    api_key: Annotated[str | None, Option(metavar="KEY", help="Its API key.")] = None,
    capture: Annotated[
        Path | None, Option(metavar="FILE", help="Judge this saved stream, not a server.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tell whether a server conforms. Exits 0 if so, 1 if not, and 2 if it cannot be checked."""
    from rich.console import Console

    from descant.check import report, runner

    try:
        if capture is not None and url is None:
            record = runner.check_capture(capture)
        elif url is not None and capture is None:
            with Console(stderr=True).status("Connecting") as status:
                record = runner.check_server(url, model, api_key, status.update)
        else:
            raise StartupError("give either a URL or --capture FILE")
    except StartupError as error:
        if as_json:
            typer.echo(json.dumps({"conforms": None, "error": str(error)}))
        typer.echo(f"descant: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo(json.dumps(report.as_json(record), indent=2) if as_json else report.as_text(record))
    raise typer.Exit(0 if report.conforms(record) else 1)


def main() -> None:
    app(prog_name="descant")
