"""Mixed requests, disconnects and faults for a long time: python -m tests.stress.soak [MINUTES]

One Descant stands before a fake upstream and one before a fake engine. Every answer that is read
passes the conformance checks. Then memory must be flat, and no task, socket or sandbox left over.
It reads /proc, so it needs Linux.
"""

import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median

from tests.support import (
    PYTHON,
    cases,
    cell,
    flat,
    hermes_call,
    messages,
    real_template,
    tool,
    user,
)
from tests.support.engines import FakeEngine
from tests.support.process import descendants, eventually, living, serving
from tests.support.stage import Stage
from tests.support.upstream import FakeUpstream, breaking, finish, fragment, replying

CLIENTS, SANDBOXES = 12, 2
GROWTH = 1.03  # the most that memory may rise from the run's second third to its last
CASES = cases("upstream.jsonl")
NAMES = {"f", *(call["name"] for case in CASES for call in case["right"].get("tool_calls", ()))}
TOOLS = [tool(name) for name in sorted(NAMES)]
COUNTS_TASKS = """
import asyncio, gc, signal, descant.cli
def count(*_):
    print(sum(isinstance(o, asyncio.Task) and not o.done() for o in gc.get_objects()), flush=True)
signal.signal(signal.SIGUSR1, count)
descant.cli.main()
"""


class Shuffled:
    """Answers each request with a script drawn at random, and remembers none."""

    def __init__(self, scripts):
        super().__init__(*self.arguments)
        self.scripts = scripts

    script = property(lambda self: random.choice(self.scripts), lambda self, _: None)
    requests = headers = property(lambda self: [], lambda self, _: None)


class Upstream(Shuffled, FakeUpstream):
    arguments = ()


class Engine(Shuffled, FakeEngine):
    arguments = (real_template("qwen3"),)


def models():
    begun = [{"content": "So"}, fragment(0, "k", "f", '{"a": ')]
    upstream = [case["input"] for case in CASES] + [b"<html>", b"data: {oops\n\n"]
    upstream += [breaking(said, stall=stall) for said in ([], begun) for stall in (True, False)]
    upstream += [replying(status=500, text="Oops"), replying(status=429, text="Later")]
    upstream += [[fragment(0, "k", "python", '{"code": "6 * 7"}'), finish("tool_calls")]] * 6
    call = hermes_call("f", '{"a": "' + "é" * 100 + '"}')
    engine = [
        "<think>Hm</think>Hello.",
        call * 2,
        call[:70],
        ["A", 0.3, " pause"],
        cell("6 * 7"),
    ] * 2
    engine += [[call[:70], FakeEngine.DROP], [call[:70], 60], [b'data: {"error": {}}\n\n']]
    return {"--upstream": Upstream(upstream), "--engine": Engine(engine)}


def act(server, rng):
    """One thing that a client does, and how it went."""
    stream, text = rng.random() < 0.7, str(rng.random()) * rng.randint(1, 200)
    tools = [*map(flat, TOOLS), *[PYTHON] * (rng.random() < 0.3)]
    match kind := rng.choice(["chat", "messages", "responses", "chain", "background", "leave"]):
        case "chat":
            answer = server.chat(text, tools=TOOLS, stream=stream)
        case "messages":
            answer = server.message(text, tools=[*map(messages.declared, TOOLS)], stream=stream)
        case "responses" | "background":
            background = kind == "background"
            answer = server.respond(
                text, tools=tools, stream=stream or background, background=background
            )
        case "chain":
            if not (answer := server.respond(text, tools=tools)).error:
                answer = server.respond(text, previous_response_id=answer.raw["id"], stream=stream)
        case "leave":
            path = rng.choice(["chat/completions", "responses", "messages"])
            request = {"messages": [user(text)], "input": text, "max_tokens": 999, "stream": True}
            request |= {"tools": tools} if path == "responses" else {}
            with server.http.stream("POST", f"/v1/{path}", json=request) as reply:
                list(islice(reply.iter_lines(), rng.randint(0, 12)))
            return "left"
    return answer.finish


def memory(server):
    return int(
        re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
    )


def held(server):
    """The tasks and the TCP sockets that it holds."""
    server.process.send_signal(signal.SIGUSR1)
    folder = Path(f"/proc/{server.process.pid}")
    tcp = {f"socket:[{line.split()[9]}]" for line in (folder / "net/tcp").read_text().splitlines()}
    sockets = sum(str(path.readlink()) in tcp for path in (folder / "fd").iterdir())
    tasks = next(line for line in server.process.stdout if line.strip())
    return {"tasks": int(tasks), "sockets": sockets}


def sandboxes(server):
    children = [pid for pid, parent in living().items() if parent == server.process.pid]
    return sum(b"jinja" not in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children)


def soak(servers, seconds):
    end, samples = time.monotonic() + seconds, []

    def client(seed):
        rng, outcomes = random.Random(seed), Counter()
        while time.monotonic() < end:
            outcomes[act(rng.choice(servers), rng)] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as threads:
        results = threads.map(client, range(CLIENTS))
        while time.monotonic() < end:
            samples.append([memory(server) for server in servers])
            time.sleep(1)
    print("Outcomes:", dict(sum(results, Counter())))
    return zip(*samples, strict=True)


def main(minutes):
    flags = ["--upstream-timeout", 1, "--engine-timeout", 1, "--sandboxes", SANDBOXES]
    with Stage() as stage, tempfile.NamedTemporaryFile("w+") as log:
        options = {"command": (sys.executable, "-c", COUNTS_TASKS), "stderr": log}
        servers = [
            stage.stack.enter_context(serving(option, stage.host(model.app()), *flags, **options))
            for option, model in models().items()
        ]
        at_rest = [held(server) for server in servers]
        for server, rest, sizes in zip(servers, at_rest, soak(servers, minutes * 60), strict=True):
            server.http.close()
            third = len(sizes) // 3
            thirds = [median(sizes[n * third : (n + 1) * third]) / 1024 for n in range(3)]
            time.sleep(2)
            print(f"MiB in each third: {[round(size, 1) for size in thirds]}", end="; ")
            print(f"held before {rest}, after {held(server)}; {sandboxes(server)} sandboxes")
            assert thirds[2] < thirds[1] * GROWTH
            assert held(server) == rest
            assert sandboxes(server) <= SANDBOXES
            children = descendants(server.process.pid)
            server.process.terminate()
            eventually(lambda children=children: children.isdisjoint(living()))
        log.seek(0)
        assert "Traceback" not in (text := log.read()), text[text.index("Traceback") :][:3000]
    print("Passed.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 10)
