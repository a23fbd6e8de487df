"""The parser as a library, with no server and no model."""

import descant

tools = [{"type": "function", "function": {"name": "tide"}}]
chunks = ["Checking.<|tool_call>call:ti", 'de{port:<|"|>Br', 'est<|"|>}<tool_call|>']

result = descant.parse(chunks, family="google/gemma-4-31B-it", tools=tools)
print(result.content, result.tool_calls, result.finish_reason)

parser = descant.Parser(family="gemma4", tools=tools)
for chunk in chunks:
    print(parser.feed(chunk))
print(parser.finish("stop"))
