"""A streamed tool loop on Anthropic's Messages API: python messages_tool_loop.py [BASE_URL]"""

import json
import sys

from anthropic import Anthropic

url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1"
client = Anthropic(base_url=url.removesuffix("/v1"), api_key="unused")
tools = [
    {
        "name": "get_weather",
        "description": "Get the current weather in a city",
        "input_schema": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    }
]
messages = [{"role": "user", "content": "What is the weather in Paris?"}]

for _ in range(5):
    with client.messages.stream(
        model="any", max_tokens=500, messages=messages, tools=tools, extra_body={"temperature": 0}
    ) as stream:
        for text in stream.text_stream:
            print(text, end="", flush=True)
        message = stream.get_final_message()
    if message.stop_reason != "tool_use":
        break
    results = []
    for call in (block for block in message.content if block.type == "tool_use"):
        print(f"{call.name}({json.dumps(call.input)})")
        weather = json.dumps({**call.input, "celsius": 17, "sky": "foggy"})
        results.append({"type": "tool_result", "tool_use_id": call.id, "content": weather})
    messages += [message.to_param(), {"role": "user", "content": results}]

print(f"\n{message.usage.cache_read_input_tokens} prompt tokens came from the cache")
