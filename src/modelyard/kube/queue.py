"""A work queue of keys. A key waits once however often it is added, and one worker has it at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Generic, TypeVar

from modelyard.kube.errors import ApiError, KubeError, UnreachableError
from modelyard.kube.work import Work, work_of
from modelyard.tasks import race

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 10.0


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._delays: dict[K, float] = {}

    @property
    def depth(self) -> int:
        return self._ready.qsize()

    @property
    def active(self) -> int:
        return len(self._active)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._ready.put_nowait(key)

    async def run(self, work: Callable[[K], Awaitable[float | None]], workers: int) -> None:
        """Call `work` for each key, for ever.

        It returns None when it is finished, or the seconds after which to come back. If it raises, that
        key alone is tried again, after a growing delay.
        """
        counted = work_of(getattr(work, "func", work).__module__)
        counted.running[self] = workers
        try:
            await race(*(self._work(work, counted) for _ in range(workers)))
        finally:
            counted.running.pop(self, None)

    async def _work(self, work: Callable[[K], Awaitable[float | None]], counted: Work) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.discard(key)
            self._active.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            began = monotonic()
            try:
                again = await work(key)
                counted.record("success" if again is None else "requeue_after", monotonic() - began)
                self._delays.pop(key, None)
            except asyncio.CancelledError:
                self._wanted.add(key)
                raise
            except Exception as error:
                counted.record("requeue" if _is_conflict(error) else "error", monotonic() - began)
                _log_failure(key, error)
                again = self._delays.get(key, _FIRST_RETRY_SECONDS)
                self._delays[key] = min(again * 2, _LONGEST_RETRY_SECONDS)
            finally:
                self._active.discard(key)
                if key in self._wanted:
                    self._ready.put_nowait(key)
            if again is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(again, self.add, key)


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.code == 409


def _log_failure(key: object, error: Exception) -> None:
    # A conflict only means a stale read, and the informers already report an API that is away.
    if isinstance(error, UnreachableError) or _is_conflict(error):
        return
    log.warning("will try %s again: %s", key, error, exc_info=not isinstance(error, KubeError))
