"""The server runs the model's code. Usage: code_interpreter.py [BASE_URL]"""

import sys

from openai import OpenAI

client = OpenAI(
    base_url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000/v1", api_key="unused"
)

for event in client.responses.create(
    model="",
    input="What is 123^456 mod 1000000007? use python tool to solve this problem",
    tools=[{"type": "code_interpreter", "container": {"type": "auto"}}],
    include=["code_interpreter_call.outputs"],
    temperature=0,
    stream=True,
):
    if event.type in ("response.code_interpreter_call_code.delta", "response.output_text.delta"):
        print(event.delta, end="", flush=True)
    elif event.type == "response.output_item.done" and event.item.type == "code_interpreter_call":
        print("\n->", event.item.outputs[0].logs)
print()
