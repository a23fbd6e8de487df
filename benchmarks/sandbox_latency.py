"""How long a sandbox takes to answer its first cell, and each one after.

The peer is this Python with no sandbox, started and asked the same over pipes.
"""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time

from descant.tools.interpreter import runtimes
from descant.tools.interpreter.sandbox import Sandbox

STARTS, CELLS = 30, 30
LIMITS = runtimes.Limits(seconds=30, memory=1024 * runtimes.MIB)
PLAIN = [sys.executable, "-I", "-u", "-c", "while True: print(eval(input()))"]


async def plain():
    process = await asyncio.create_subprocess_exec(
        *PLAIN, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )

    async def run():
        process.stdin.write(b"6 * 7\n")
        return (await process.stdout.readline()).decode()

    return run, process.kill


def sandboxed(runtime):
    async def start():
        sandbox = await Sandbox.start(runtime)

        async def run():
            return (await sandbox.run("6 * 7")).output

        return run, sandbox.kill

    return start


async def lifetime(start):
    """Milliseconds to the first result, and the median for a later one."""
    marks = [time.perf_counter()]
    run, kill = await start()
    for _ in range(CELLS + 1):
        assert await run() == "42\n"
        marks.append(time.perf_counter())
    kill()
    await asyncio.sleep(0.05)
    first, *later = ((b - a) * 1000 for a, b in itertools.pairwise(marks))
    return first, statistics.median(later)


async def main():
    starters = {"Plain Python": plain, "Monty": sandboxed(runtimes.monty(LIMITS))}
    if runtime := runtimes.bubblewrap(LIMITS, None):
        starters["Bubblewrap"] = sandboxed(runtime)
    samples = {name: [] for name in starters}
    for _ in range(STARTS):
        for name, start in starters.items():
            samples[name].append(await lifetime(start))
    medians = {
        name: list(map(statistics.median, zip(*s, strict=True))) for name, s in samples.items()
    }
    print(
        "| Sandbox | Cold start, ms | Against plain | Warm cell, ms | Against plain |\n"
        + "|---" * 5
        + "|"
    )
    plain_cold, plain_warm = medians["Plain Python"]
    for name, (cold, warm) in medians.items():
        start = f"{cold:.0f} | {cold / plain_cold:.1f}"
        print(f"| {name} | {start} | {warm:.2f} | {warm / plain_warm:.1f} |")


if __name__ == "__main__":
    asyncio.run(main())
