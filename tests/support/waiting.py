"""Waiting on conditions."""

import asyncio
import inspect
import time

_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.3


def _pause(waited):
    """It grows, since asking takes the CPU from what is waited for."""
    return min(max(waited / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)


def until(condition, seconds=30):
    """Return the condition's first true result. An AssertionError from it means not yet."""
    began = time.monotonic()
    while True:
        try:
            result = condition()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > began + seconds:
                raise
        time.sleep(_pause(time.monotonic() - began))


async def eventually(condition, seconds=30):
    """`until` for the event loop. The condition may be a coroutine function."""
    began = time.monotonic()
    while True:
        try:
            result = condition()
            result = await result if inspect.isawaitable(result) else result
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > began + seconds:
                raise
        await asyncio.sleep(_pause(time.monotonic() - began))
