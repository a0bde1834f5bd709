"""What the controller counts, and the port at which Prometheus reads it."""

from collections import Counter
from collections.abc import Awaitable, Callable

from modelyard.control.controller import Controller
from modelyard.http.exchange import Exchange
from modelyard.http.limits import KIB, MIB, Limits
from modelyard.http.server import Server
from modelyard.kube.informer import key_of
from modelyard.kube.work import count_queues
from modelyard.resources.kinds import Json

_LIMITS = Limits(body_bytes=KIB, buffered_bytes=8 * MIB, connections=256)


class ControllerMetrics:
    """Make it in the task that goes on to run the controller."""

    def __init__(self, controller: Controller) -> None:
        self._caches = controller.caches
        self._leads = False
        self._rollbacks = Counter[tuple[str, str]]()
        self._caches.rollouts.informer.listeners.append(self._on_rollout)
        self._work = count_queues()
        self.server = Server(self._handle, _LIMITS)

    async def leading(self, lead: Callable[[], Awaitable[None]]) -> None:
        self._leads = True
        try:
            await lead()
        finally:
            self._leads = False

    def _on_rollout(self, old: Json | None, new: Json | None) -> None:
        if old and new:
            self._rollbacks[key_of(new)] += len(_rejections(new) - _rejections(old)) if self._leads else 0
        elif old:
            del self._rollbacks[key_of(old)]

    def _handle(self, exchange: Exchange) -> None:
        if exchange.path == b"/metrics":
            # Most yards are never scraped, and Prometheus' library would cost them time and memory.
            from modelyard.control.metrics_page import Page

            exchange.respond(200, *Page(self._caches, self._leads, self._rollbacks, self._work).render())
        else:
            exchange.respond(404, b"this port serves /metrics\n", b"text/plain; charset=utf-8")


def _rejections(rollout: Json) -> set[str]:
    return {track.get("rejection", "") for track in rollout["spec"].get("tracks", ())} - {""}
