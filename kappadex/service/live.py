"""Live state: asks business systems, beside a search, for what no index can know."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import aclosing
from functools import cache

import httpx
import orjson

from kappadex.schema import limits
from kappadex.schema.answers import Caller, Live
from kappadex.schema.errors import Outage
from kappadex.schema.settings.answering import LiveSettings, compile_pattern


def ask_live(routes: dict[str, LiveSettings], query: str, caller: Caller) -> Callable[[], list[Live]]:
    """Starts asking the routes that match. The result waits for them, each no longer than its timeout."""
    asked = []
    for name, route in routes.items():
        if match := compile_pattern(route.pattern).search(query):
            who = {"tenant": caller.tenant, "principals": sorted(caller.principals)}
            body = orjson.dumps({"route": name, "parameters": match.groupdict(), **who})
            loop, transport = _background()
            asked.append(asyncio.run_coroutine_threadsafe(_ask(transport, name, route, body), loop))
    return lambda: [each.result() for each in asked]


@cache
def _background() -> tuple[asyncio.AbstractEventLoop, httpx.AsyncHTTPTransport]:
    """Only a task can be cut off at a deadline. A bare transport follows no redirect and keeps no cookie."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="live", daemon=True).start()
    return loop, httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None))


async def _ask(transport: httpx.AsyncHTTPTransport, name: str, route: LiveSettings, body: bytes) -> Live:
    """An error goes to the caller, so it holds neither the address nor the endpoint's words."""
    try:
        async with asyncio.timeout(route.timeout_seconds):
            return Live(route=name, data=orjson.loads(await _post(transport, route, body)))
    except TimeoutError:
        cause = f"The endpoint gave no answer within {route.timeout_seconds:g} s."
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        cause = f"The endpoint cannot be reached: {type(error).__name__}."
    except orjson.JSONDecodeError:
        cause = "The endpoint's answer is not JSON."
    except Outage as error:
        cause = error.message
    return Live(route=name, error=cause)


async def _post(transport: httpx.AsyncHTTPTransport, route: LiveSettings, body: bytes) -> bytearray:
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
    }
    if route.api_key_env:
        if not (key := os.environ.get(route.api_key_env, "").strip()):
            raise Outage(f"{route.api_key_env} is not set.")
        headers["Authorization"] = f"Bearer {key}"
    request, content = httpx.Request("POST", route.url, headers=headers, content=body), bytearray()
    async with aclosing(await transport.handle_async_request(request)) as response:
        if not response.is_success:
            raise Outage(f"The endpoint answered {response.status_code}.")
        async for piece in response.aiter_raw():
            content += piece
            if len(content) > limits.LIVE_BYTES:
                raise Outage(f"The endpoint's answer is over the limit of {limits.LIVE_BYTES:,} bytes.")
    return content
