"""LlamaIndex. Usage: llama_index_agent.py BASE_URL chat|responses"""

import asyncio
import sys

from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.llms.openai_like import OpenAILike, OpenAILikeResponses
from weather import QUESTION, get_time, get_weather

base_url, api = sys.argv[1:]
settings = {
    "model": "any",
    "api_base": base_url,
    "api_key": "unused",
    "context_window": 32768,
    "is_function_calling_model": True,
}
llm = (
    OpenAILike(is_chat_model=True, **settings) if api == "chat" else OpenAILikeResponses(**settings)
)
agent = FunctionAgent(llm=llm, tools=[get_weather, get_time])


async def main():
    run = agent.run(QUESTION)
    async for event in run.stream_events():
        if isinstance(event, AgentStream):
            print(event.delta, end="", flush=True)
    await run


asyncio.run(main())
