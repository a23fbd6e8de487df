"""LangChain. Usage: langchain_agent.py BASE_URL chat|responses|stored"""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from weather import QUESTION, get_time, get_weather

base_url, api = sys.argv[1:]
model = ChatOpenAI(
    model="any",
    base_url=base_url,
    api_key="unused",
    use_responses_api=api != "chat",
    use_previous_response_id=api == "stored",
)
agent = create_agent(model, tools=[get_weather, get_time])

for chunk, source in agent.stream({"messages": [QUESTION]}, stream_mode="messages"):
    if source["langgraph_node"] == "model":
        print(chunk.text, end="", flush=True)
