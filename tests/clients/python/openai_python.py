"""openai-python. Usage: openai_python.py BASE_URL chat|responses|stored"""

import sys

from openai import OpenAI, pydantic_function_tool
from pydantic import BaseModel
from weather import QUESTION, get_time, get_weather

base_url, api = sys.argv[1:]
client = OpenAI(base_url=base_url, api_key="unused")


class City(BaseModel):
    city: str


class Zone(BaseModel):
    zone: str


functions = {"get_weather": get_weather, "get_time": get_time}
tools = [
    pydantic_function_tool(City, name="get_weather", description=get_weather.__doc__),
    pydantic_function_tool(Zone, name="get_time", description=get_time.__doc__),
]


def run(call):
    return functions[call.name](**dict(call.parsed_arguments))


def chat(messages):
    while True:
        with client.chat.completions.stream(model="any", messages=messages, tools=tools) as stream:
            message = stream.get_final_completion().choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run(call.function)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(items):
    state = {}
    while True:
        with client.responses.stream(model="any", input=items, tools=tools, **state) as stream:
            response = stream.get_final_response()
        results = [
            {"type": "function_call_output", "call_id": item.call_id, "output": run(item)}
            for item in response.output
            if item.type == "function_call"
        ]
        if not results:
            return response.output_text
        if api == "stored":
            items, state = results, {"previous_response_id": response.id}
        else:
            items += response.output + results


print((chat if api == "chat" else responses)([{"role": "user", "content": QUESTION}]))
