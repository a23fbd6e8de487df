"""A streamed tool loop on Responses. Usage: responses_tool_loop.py [BASE_URL]"""

import json
import sys

from openai import OpenAI

client = OpenAI(
    base_url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000/v1", api_key="unused"
)
tools = [
    {
        "type": "function",
        "name": "get_weather",
        "description": "Get the current weather in a city",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    }
]
items = [{"role": "user", "content": "What is the weather in Paris?"}]

for _ in range(5):
    with client.responses.stream(model="", input=items, tools=tools, temperature=0) as stream:
        for event in stream:
            if event.type == "response.output_text.delta":
                print(event.delta, end="", flush=True)
        response = stream.get_final_response()
    items += response.output
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        print(f"{call.name}({call.arguments})", end="")
        output = json.dumps({**json.loads(call.arguments), "celsius": 17, "sky": "foggy"})
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    print(f"\n[cached tokens: {response.usage.input_tokens_details.cached_tokens}]")
    if not calls:
        break
