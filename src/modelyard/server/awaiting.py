"""Runs calls through a model whose code is awaited. Each is a task, which ends if its caller leaves."""

import asyncio
from time import perf_counter

from modelyard.server.batching import INLINE_BODY_BYTES, BatchLimits
from modelyard.server.call import Call
from modelyard.server.errors import RequestError
from modelyard.server.metrics import Metrics
from modelyard.server.model import Model


class Awaiter:
    def __init__(self, model: Model, metrics: Metrics, limits: BatchLimits) -> None:
        self._model = model
        self._metrics = metrics
        self._limits = limits
        self._running: set[asyncio.Task[None]] = set()

    def submit(self, call: Call, *, explain: bool = False) -> None:
        if len(self._running) >= self._limits.waiting_calls:
            call.fail(RequestError("too many requests are waiting for the model; try again later", 503))
            call.deliver(self._metrics)
            return
        task = asyncio.create_task(self._run(call, explain))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        call.caller.on_close = task.cancel

    async def _run(self, call: Call, explain: bool) -> None:
        model, large = self._model, call.size > INLINE_BODY_BYTES
        if await asyncio.to_thread(call.read, model) if large else call.read(model):
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in call.caller.headers}
            request, started = call.request, perf_counter()
            parameters = request.parameters or {}
            try:
                if explain and model.explainer:
                    call.explain(await model.explainer(request.features, headers, parameters))
                    self._metrics.observe_explanation(perf_counter() - started)
                else:
                    outputs = await model.answer(request.features, request.outputs, headers, parameters)
                    call.succeed(outputs, perf_counter() - started)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if call.caller.closed:
                    return
                call.fail(error)
        call.deliver(self._metrics)
