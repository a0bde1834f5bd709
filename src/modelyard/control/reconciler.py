"""Bringing one service to its plan, and saying how it stands.

Each pass reads the present state from the caches, so a repeated or a lost wake-up is harmless.
"""

import dataclasses
from collections.abc import Sequence
from urllib.parse import quote

import msgspec

from modelyard.control import reasons
from modelyard.control.acceleration import Acceleration
from modelyard.control.backend import Backend
from modelyard.control.caches import Caches
from modelyard.control.children import NotOursError, owner_of
from modelyard.control.dependencies import Key
from modelyard.control.health import Outside, judge
from modelyard.control.rollouts.progress import Progress
from modelyard.control.rollouts.step import RolloutStep
from modelyard.control.scaling.conditions import scaling_conditions
from modelyard.control.scaling.standing import Standing, seconds_to_late_wake, with_failed_wakes
from modelyard.control.scaling.stored import is_asleep
from modelyard.control.scaling.writing import write_workloads
from modelyard.control.status import Addresses, conditions_of, routing_conditions, status_of
from modelyard.kube.client import Client
from modelyard.kube.errors import ApiError
from modelyard.kube.events import Recorder
from modelyard.kube.informer import key_of
from modelyard.plan.planner import plan as make_plan
from modelyard.plan.types import Environment, Plan, Problem
from modelyard.resources.kinds import INFERENCE_SERVICE, SERVED_KINDS, SERVING_ROUTE, Json
from modelyard.resources.names import picker_name
from modelyard.resources.pods import is_serving
from modelyard.resources.route import RESERVED_PREFIXES, RouteSpec

# No watch tells when a name is freed by its foreign owner, or when a quota or a policy changes.
_RECHECK_SECONDS = 30.0
_REFUSALS = frozenset({400, 403, 422})
_KINDS = {kind.name: kind for kind in SERVED_KINDS}


def _stops_serving(plan: Plan) -> bool:
    return plan.stopped or bool(plan.problem and plan.problem.stops_serving)


class Reconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        backend: Backend,
        environment: Environment,
        gateway_url: str,
        events: Recorder,
    ) -> None:
        self._client = client
        self._caches = caches
        self._backend = backend
        self._environment = environment
        self._gateway_url = gateway_url.rstrip("/")
        self._events = events
        self._acceleration = Acceleration()
        self._rollouts = RolloutStep(caches, backend.workload_kinds, environment, events)
        self._warned: dict[Key, Sequence[str]] = {}

    async def reconcile(self, key: Key) -> float | None:
        self._caches.dependencies.forget(key)
        services = self._caches.services(key)
        delays, in_use = [], False
        for service in services:
            plan = self._plan(service, services)
            in_use |= not _stops_serving(plan)
            try:
                await self._restrict(service, plan)
                plan, progress = await self._rollouts.take(service, plan)
                delays += [progress.again_seconds, await self._converge(service, plan)]
            except (NotOursError, ApiError) as error:
                if isinstance(error, ApiError) and error.code not in _REFUSALS:
                    raise
                reason = reasons.UPDATE_FAILED if isinstance(error, ApiError) else reasons.NAME_CONFLICT
                plan = dataclasses.replace(
                    plan, workloads=(), route=None, problem=Problem(reason, str(error))
                )
                progress = Progress()
                delays.append(_RECHECK_SECONDS)
            await self._report(service, plan, progress)
            if key in self._acceleration.unanswered:
                delays.append(_RECHECK_SECONDS)
        if not services:
            self._warned.pop(key, None)
            await self._caches.trained_models.report(key, Plan(), None)
            self._acceleration.forget(key)
            self._rollouts.forget(key)
        delays.append(await self._backend.settle(key, self._caches.lookup(key), in_use=in_use))
        return min((delay for delay in delays if delay is not None), default=None)

    def _plan(self, service: Json, namesakes: list[Json]) -> Plan:
        key = namespace, name = key_of(service)
        if namespace in RESERVED_PREFIXES:
            message = f"the gateway keeps the path /{namespace} for itself; use another namespace"
            return Plan(problem=Problem(reasons.NAME_CONFLICT, message))
        routed = owner_of(route).get("uid") if (route := self._caches.route(key)) else None
        holder = min(
            namesakes, key=lambda s: (s["metadata"]["uid"] != routed, s["metadata"]["creationTimestamp"])
        )
        if holder is not service:
            message = f"{holder['kind']} {name} already answers at /{namespace}/{name}; rename one of the two"
            return Plan(problem=Problem(reasons.NAME_CONFLICT, message))
        return make_plan(service, self._caches.lookup(key), self._backend.informed(self._environment))

    async def _restrict(self, service: Json, plan: Plan) -> None:
        if _stops_serving(plan):
            await self._caches.children.prune(service, keep=())
        elif plan.private or plan.access:
            await self._hide(service, plan)

    async def _converge(self, service: Json, plan: Plan) -> float | None:
        """Returns the seconds after which to do it again."""
        children, key = self._caches.children, key_of(service)
        if plan.route is None:
            # After a wrong change, whatever ran before it goes on serving.
            return None
        again = await self._backend.prepare(service, plan, self._caches.lookup(key))
        wanted = self._backend.wanted(service, plan, plan.route, self._caches.lookup(key))
        self._warn(service, [*plan.warnings, *wanted.warnings])
        await write_workloads(self._client, self._caches, self._backend, service, plan, wanted.workloads)
        pods = {w.name: self._caches.pods(key, w.name) for w in plan.workloads}
        wanted = dataclasses.replace(wanted, route=with_failed_wakes(wanted.route, plan, pods))
        serving = {w.role for w in plan.workloads if any(map(is_serving, pods[w.name]))}
        route = await self._publish(
            service, msgspec.to_builtins(self._route_for_now(service, plan, wanted.route, serving))
        )
        for kind, child in wanted.entrances:
            # KServe's own ways in lead straight to its replicas, so they stay until ours can answer.
            await children.apply(service, kind, child, adopt_now=serving == {w.role for w in plan.workloads})
        # A component that left the plan may go only when no gateway sends to it any more.
        gateways = self._caches.gateways
        if not gateways.any_live or gateways.hold_route(
            route["metadata"]["uid"], route["metadata"]["generation"]
        ):
            kept = [(SERVING_ROUTE, route), *wanted.workloads, *wanted.entrances]
            await children.prune(service, {(kind, child["metadata"]["name"]) for kind, child in kept})
        delays = (again, wanted.good_for_seconds, seconds_to_late_wake(plan, pods))
        return min(filter(None, delays), default=None)

    async def _publish(self, service: Json, spec: Json) -> Json:
        route = {"metadata": {"name": service["metadata"]["name"]}, "spec": spec}
        return await self._caches.children.apply(service, SERVING_ROUTE, route)

    async def _hide(self, service: Json, plan: Plan) -> None:
        """This comes first, so that no fault in the rest of the spec leaves a service exposed or open."""
        asked = {"private": plan.private, "access": msgspec.to_builtins(plan.access)}
        limits = {name: value for name, value in asked.items() if value}
        for route in self._caches.children.of(service, SERVING_ROUTE):
            if route["spec"] | limits != route["spec"]:
                await self._publish(service, route["spec"] | limits)
        await self._backend.restrict(service, plan, self._caches.lookup(key_of(service)))

    def _warn(self, service: Json, warnings: Sequence[str]) -> None:
        before = self._warned.pop(key_of(service), ())
        for warning in warnings:
            if warning not in before:
                self._events.record(service, "Warning", "AtRisk", warning)
        if warnings:
            self._warned[key_of(service)] = warnings

    def _route_for_now(self, service: Json, plan: Plan, route: RouteSpec, serving: set[str]) -> RouteSpec:
        """A transformer that is added to a running service gets its requests only once it can answer."""
        live = self._caches.route(key_of(service))
        if not live or route.entry in serving or live["spec"]["entry"] == route.entry:
            return route
        names = {each.name for each in plan.workloads if each.role == route.entry}
        stored = self._caches.children.of(service, *self._backend.workload_kinds)
        has_served = any(is_asleep(each) for each in stored if each["metadata"]["name"] in names)
        answering = serving | {each.name for each in route.components if each.sleeps}
        if live["spec"]["entry"] in answering and not has_served:
            return msgspec.structs.replace(route, entry=live["spec"]["entry"])
        return route

    async def _report(self, service: Json, plan: Plan, progress: Progress) -> None:
        key = key_of(service)
        route = self._caches.route(key)
        if plan.stopped or (route and owner_of(route).get("uid") != service["metadata"]["uid"]):
            route = None
        running = self._caches.children.of(service, *self._backend.workload_kinds)
        workloads = {child["metadata"]["name"]: child for child in running}
        outside = (
            None if plan.stopped else self._outside(service, plan, workloads.pop(picker_name(key[1]), {}))
        )
        names = [workload.name for workload in plan.workloads] or list(workloads)
        pods = {name: self._caches.pods(key, name) for name in names}
        standing = Standing(service, workloads, pods)
        plan = standing.counted(plan)
        health = judge(service, plan, route, workloads, pods, self._caches.gateways, outside)
        health = standing.excused(plan, health)
        if outside:
            health = dataclasses.replace(health, routing=outside.obstacle)
        autoscalers = self._caches.children.of(service, *self._backend.autoscaler_kinds)
        addresses = self._addresses(service, plan, route, outside) if route else None
        accelerated = await self._acceleration.conditions(key, plan, pods)
        health = progress.amend(health)
        more = [*accelerated, *scaling_conditions(plan, autoscalers), *progress.conditions(service, health)]
        more += routing_conditions(outside)
        status = standing.with_sleep_shown(status_of(service, plan, health, addresses, more))
        progress.add_to(status, service, health)
        if service["kind"] == INFERENCE_SERVICE.name:
            await self._caches.trained_models.report(key, plan, status)
        if status == service.get("status"):
            return
        kind = _KINDS[service["kind"]]
        try:
            stored = await self._client.set_status(kind, service, status)
        except ApiError as error:
            if error.code == 404:
                return
            raise
        self._announce(stored, conditions_of(service), conditions_of(stored))
        self._caches.resources[kind].note_write(stored)

    def _outside(self, service: Json, plan: Plan, stored_picker: Json) -> Outside | None:
        key = key_of(service)
        outside = self._backend.outside(service, plan, self._caches.lookup(key))
        planned = plan.external.picker if plan.external else None
        if outside and (planned or (stored_picker and plan.problem)):
            return outside.with_picker(planned, stored_picker, self._caches.pods(key, picker_name(key[1])))
        return outside

    def _addresses(self, service: Json, plan: Plan, route: Json, outside: Outside | None) -> Addresses:
        if outside:
            return Addresses(next(iter(outside.urls), ""), outside.internal, published=outside.urls[1:])
        namespace, name = key_of(service)
        internal = self._backend.internal_url(service, None)
        components = {w.role: self._backend.internal_url(service, w) for w in plan.workloads}
        if route["spec"].get("private"):
            return Addresses(internal, internal, components)
        publisher = f"{self._gateway_url}/publishers/{namespace}/models"
        published = [f"{publisher}/{quote(model)}" for model in route["spec"].get("models", ())]
        by_path = f"{self._gateway_url}/{namespace}/{name}"
        url = self._backend.public_url(service, self._caches.lookup((namespace, name))) or by_path
        return Addresses(url, internal, components, [by_path, *published])

    def _announce(self, service: Json, before: dict[str, Json], after: dict[str, Json]) -> None:
        kind, subject = service["kind"], f"{service['kind']} [{service['metadata']['name']}]"
        ready, was_ready = after["Ready"], before.get("Ready", {}).get("status") == "True"
        rollout = after["UpToDate"]
        failure = rollout.get("reason") if rollout.get("reason") in reasons.FAILURES else None
        if ready["status"] == "True" and not was_ready:
            self._events.record(service, "Normal", f"{kind}Ready", f"{subject} is Ready")
        elif ready["status"] != "True" and was_ready:
            message = f"{subject} is no longer Ready because of: {ready['message']}"
            self._events.record(service, "Warning", f"{kind}NotReady", message)
        if failure and failure != before.get("UpToDate", {}).get("reason"):
            self._events.record(service, "Warning", failure, rollout["message"])
