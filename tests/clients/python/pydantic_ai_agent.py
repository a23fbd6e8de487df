"""pydantic-ai. Usage: pydantic_ai_agent.py BASE_URL chat|responses|stored"""

import asyncio
import sys

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from weather import QUESTION, get_time, get_weather

base_url, api = sys.argv[1:]
provider = OpenAIProvider(base_url=base_url, api_key="unused")
model = (OpenAIChatModel if api == "chat" else OpenAIResponsesModel)("any", provider=provider)
settings = {"openai_previous_response_id": "auto"} if api == "stored" else {}
agent = Agent(model, tools=[get_weather, get_time], model_settings=settings)


async def main():
    async with agent.run_stream(QUESTION) as run:
        async for text in run.stream_text(delta=True):
            print(text, end="", flush=True)


asyncio.run(main())
