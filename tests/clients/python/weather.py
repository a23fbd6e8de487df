"""The question and the tools that every client's script uses. A tool prints that it ran."""

import sys

QUESTION = "What is the weather in Bogotá, and what time is it in Tokyo?"


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    sys.stdout.write(f"get_weather({city})\n")  # one write, as tools may run in threads
    return "17 degrees and foggy"


def get_time(zone: str) -> str:
    """Get the time in a time zone."""
    sys.stdout.write(f"get_time({zone})\n")
    return "half past nine"
