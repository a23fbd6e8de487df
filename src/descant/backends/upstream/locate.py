"""The base URL of an OpenAI-compatible server, from however it was typed."""

import re
from contextlib import suppress

import aiohttp
from yarl import URL

from descant.errors import StartupError

_ROUTE = re.compile(r"(/(chat/completions|responses|models))?/*$")
_PROBE = aiohttp.ClientTimeout(total=5)


def spellings(text: str) -> list[str]:
    """What may have been meant, the likeliest first."""
    text = _ROUTE.sub("", text.strip(), count=1)
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and not url.query_string:
            stem = re.sub(r"(/v1)+$", "", str(url).rstrip("/"))
            return (
                [stem, f"{stem}/v1"]
                if url.path.strip("/") and stem == str(url)
                else [f"{stem}/v1", stem]
            )
    raise StartupError("the URL must be like http://127.0.0.1:8080/v1, with no query")


def shown(url: str) -> str:
    return str(URL(url).with_user(None))


async def base_url(session: aiohttp.ClientSession, text: str, key: str | None) -> str:
    """The first spelling under which models are listed, or else the likeliest."""
    candidates = spellings(text)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    for url in candidates:
        with suppress(aiohttp.ClientError, TimeoutError, ValueError):
            request = session.get(
                f"{url}/models", headers=headers, timeout=_PROBE, allow_redirects=False
            )
            async with request as reply:
                if reply.status == 200 and "data" in (await reply.json(content_type=None) or ()):
                    return url
    return candidates[0]
