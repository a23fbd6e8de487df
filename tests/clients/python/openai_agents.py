"""The OpenAI Agents SDK. Usage: openai_agents.py BASE_URL chat|responses|stored"""

import asyncio
import sys

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from weather import QUESTION, get_time, get_weather

base_url, api = sys.argv[1:]
set_tracing_disabled(True)  # or it sends traces to OpenAI
client = AsyncOpenAI(base_url=base_url, api_key="unused")
model = (OpenAIChatCompletionsModel if api == "chat" else OpenAIResponsesModel)("any", client)
agent = Agent("assistant", model=model, tools=[function_tool(get_weather), function_tool(get_time)])


async def main():
    run = Runner.run_streamed(agent, QUESTION, auto_previous_response_id=api == "stored")
    async for event in run.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            print(event.data.delta, end="", flush=True)


asyncio.run(main())
