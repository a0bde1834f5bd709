"""The routers and servers of the two listeners: plain ones, or those that trace and log each request."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from modelyard.gateway.errors import refusal_body
from modelyard.gateway.forwarding import Traffic
from modelyard.gateway.llm.stage import LlmStage
from modelyard.gateway.router import Router
from modelyard.gateway.table import Table, View
from modelyard.gateway.tracing.routers import ObservedRouter, TracedLlmStage, TracedRouter
from modelyard.http.limits import Limits
from modelyard.http.server import Server
from modelyard.telemetry.observer import Observer

if TYPE_CHECKING:
    from modelyard.http.http2 import Stream


def make_routers(
    table: Table, traffic: Traffic, observer: Observer | None
) -> tuple[LlmStage, Router, Router]:
    """The LLM stage that they share, the public router and the internal one."""
    make: Callable[[Table, View, Traffic, LlmStage], Router]
    if observer and observer.spans:
        llm: LlmStage = TracedLlmStage(table, traffic, observer.spans)
        make = functools.partial(TracedRouter, spans=observer.spans)
    else:
        llm, make = LlmStage(table, traffic), ObservedRouter if observer else Router
    return llm, make(table, table.public, traffic, llm), make(table, table.internal, traffic, llm)


def make_server(
    table: Table, view: View, router: Router, limits: Limits, observer: Observer | None
) -> Server:
    @functools.cache
    def grpc() -> Callable[["Stream"], None]:
        from modelyard.gateway.grpc.router import GrpcRouter
        from modelyard.gateway.tracing.grpc import ObservedGrpcRouter

        return (ObservedGrpcRouter if observer else GrpcRouter)(table, view, router, limits).accept

    def accept(stream: "Stream") -> None:
        grpc()(stream)

    if observer is None:
        return Server(router.handle, limits, accept, refusal_body)
    name = "internal" if view.internal else "public"
    return Server(
        observer.handler(router.handle, name), limits, observer.acceptor(accept, name), refusal_body
    )
