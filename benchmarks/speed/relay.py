"""A server's whole CPU time, divided by the events of the calls that it streams."""

import asyncio
from functools import partial

from benchmarks.speed import processes, workload
from benchmarks.speed.rig import Row

PACED = {"streams": 100, "events": 500, "pause": 0.015}
BURST = {"streams": 10, "events": 10_000, "pause": 0}
LIGHT = {"streams": 5, "events": 250, "pause": 0.015}


async def _cost(rig, server, api, streams, events, **pace):
    expected, request = await rig.script(events, **pace), workload.request(api)
    before = server.cpu()
    answers = await asyncio.gather(*(rig.fetch(server, *request) for _ in range(streams)))
    spent = server.cpu() - before
    for answer in answers:
        workload.verify(api, answer, expected)
    return spent / (streams * events) * 1e6


async def _against_smg(rig, name, load, must, aim):
    async with (
        rig.descant("--upstream") as proxy,
        rig.descant("--engine") as native,
        processes.smg(rig.gateways, rig.mock) as smg,
    ):
        ways = {
            "smg": (smg, "chat"),
            "Chat": (proxy, "chat"),
            "Responses": (proxy, "responses"),
            "`--engine`": (native, "chat"),
        }
        costs = await rig.in_turns({k: partial(_cost, rig, *v, **load) for k, v in ways.items()})
    ours = costs["Chat"]
    return [
        Row(f"CPU an event, {name}, against smg", "µs", ours, costs["smg"], must, aim),
        *(
            Row(f"{way}, {name}, against our Chat", "µs", costs[way], ours, 1.3, 1.0)
            for way in ("Responses", "`--engine`")
        ),
    ]


async def paced(rig):
    return await _against_smg(rig, "100 paced streams", PACED, 1.5, 1.0)


async def stepped(rig):
    return await _against_smg(rig, "100 streams in step", PACED | {"in_step": True}, 1.5, 1.0)


async def burst(rig):
    return await _against_smg(rig, "in a burst", BURST, 0.5, 0.25)


async def litellm(rig):
    async with rig.descant("--upstream") as ours, processes.litellm(rig.gateways, rig.mock) as peer:
        cost = partial(_cost, rig, api="chat", **LIGHT)
        costs = await rig.in_turns({"ours": partial(cost, ours), "theirs": partial(cost, peer)})
    return [
        Row("CPU an event, 5 paced streams, against LiteLLM", "µs", **costs, must=0.1, aim=0.05)
    ]
