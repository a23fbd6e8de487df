"""`descant serve` as a user runs it."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.client import Client

DESCANT = (sys.executable, "-m", "descant")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@contextmanager
def serving(*arguments, command=DESCANT, **options):
    """A client of the server, with its `.process` and its `.banner`."""
    line = [*command, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            banner = ""
            while not re.search(r"^curl .*\n", banner, re.MULTILINE):
                banner += (said := process.stdout.readline())
                assert said, f"the server exited with {process.wait()}"
            client = Client(re.search(r"(http://\S+)/v1", banner)[1])
            client.process, client.banner = process, banner
            with client.http:
                yield client
        finally:
            process.terminate()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
