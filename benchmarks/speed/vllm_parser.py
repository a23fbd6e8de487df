"""Runs in vLLM's environment. For each line of tokens, prints what its parser took, and gave."""

import json
import sys
import time

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tool_parsers.hermes_tool_parser import Hermes2ProToolParser


def parse(tokens, request):
    parser = Hermes2ProToolParser(tokenizer=object())  # which it does not use
    text, deltas = "", []
    start = time.process_time()
    for token in tokens:
        before, text = text, text + token
        deltas.append(parser.extract_tool_calls_streaming(before, text, token, (), (), (), request))
    spent = time.process_time() - start
    calls = [call for delta in deltas if delta for call in delta.tool_calls]
    return spent, "".join(call.function.arguments or "" for call in calls)


for line in sys.stdin:
    job = json.loads(line)
    request = ChatCompletionRequest(messages=[], model="mock", tools=job["tools"])
    print(json.dumps([parse(job["tokens"], request) for _ in range(job["times"])]), flush=True)
