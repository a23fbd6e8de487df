"""A streamed tool loop on Chat Completions. Usage: chat_tool_loop.py [BASE_URL]"""

import json
import sys

from openai import OpenAI

client = OpenAI(
    base_url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000/v1", api_key="unused"
)
get_weather = {
    "name": "get_weather",
    "description": "Get the current weather in a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}
messages = [{"role": "user", "content": "What is the weather in Paris?"}]

for _ in range(5):
    with client.chat.completions.stream(
        model="",
        messages=messages,
        tools=[{"type": "function", "function": get_weather}],
        temperature=0,
        stream_options={"include_usage": True},
    ) as stream:
        for event in stream:
            if event.type == "content.delta":
                print(event.delta, end="", flush=True)
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    messages.append(message)
    for call in message.tool_calls or []:
        print(f"{call.function.name}({call.function.arguments})", end="")
        weather = {**json.loads(call.function.arguments), "celsius": 17, "sky": "foggy"}
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(weather)})
    print(f"\n[cached tokens: {completion.usage.prompt_tokens_details.cached_tokens}]")
    if not message.tool_calls:
        break
