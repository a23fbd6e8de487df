"""Generated requests on every route: python -m tests.stress.routes [schemathesis's options]

It needs `schemathesis` on the PATH. The model is a fake that ignores grammars: a 502 is no fault.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from anthropic.types import MessageCountTokensParams, MessageCreateParams
from pydantic import TypeAdapter

from tests.support import DATA, hermes_call, real_template
from tests.support.conformance import components
from tests.support.engines import FakeEngine
from tests.support.stage import Stage

CONFIG = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", "502"]\n'
OURS = ("/chat/completions", "/responses", "/conversations", "/models")


def specification():
    """OpenAI's, with the Messages routes as the `anthropic` package's types give them."""
    spec = json.loads((DATA / "spec" / "openai-openapi.json").read_bytes())
    spec["components"] = components()
    spec["paths"] = {path: item for path, item in spec["paths"].items() if path.startswith(OURS)}
    routes = {"/messages": MessageCreateParams, "/messages/count_tokens": MessageCountTokensParams}
    for path, fields in routes.items():
        schema = TypeAdapter(fields).json_schema(ref_template="#/components/schemas/A{model}")
        spec["components"]["schemas"] |= {f"A{k}": v for k, v in schema.pop("$defs").items()}
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        spec["paths"][path] = {
            "post": {"requestBody": body, "responses": {"default": {"description": ""}}}
        }
    return spec


if __name__ == "__main__":
    with Stage() as stage, tempfile.TemporaryDirectory() as folder:
        server = stage.descant(FakeEngine(real_template("qwen3")))
        server.engine.script = ["<think>Hm</think>Hi", hermes_call("f", "{}")]
        Path(folder, "schemathesis.toml").write_text(CONFIG)
        Path(folder, "spec.json").write_text(json.dumps(specification()))
        command = ["schemathesis", "run", "spec.json", "--url", f"{server.url}/v1"]
        command += ["--checks", "not_a_server_error", "--suppress-health-check", "all"]
        sys.exit(subprocess.run([*command, *sys.argv[1:]], cwd=folder).returncode)
