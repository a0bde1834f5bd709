"""The controller's backend on Kubernetes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from modelyard.cluster import certificates
from modelyard.cluster.adoption import keep_selector, prepare_adoption
from modelyard.cluster.autoscalers import autoscalers
from modelyard.cluster.grants import Grants
from modelyard.cluster.integrations import catalog, external_routing, openshift_routes
from modelyard.cluster.integrations.contracts import Scene
from modelyard.cluster.integrations.frame import Frame
from modelyard.cluster.integrations.gateways import is_marked
from modelyard.cluster.integrations.routing_status import outside
from modelyard.cluster.kinds import (
    AUTH_POLICY,
    AUTOSCALER,
    DEPLOYMENT,
    LEADER_WORKER_SET,
    NETWORK_POLICY,
    REFERENCE_GRANT,
    SCALED_OBJECT,
    SERVICE,
)
from modelyard.cluster.network_policies import network_policies
from modelyard.cluster.objects import address, deployments, entrances
from modelyard.control.backend import Backend, Wanted
from modelyard.control.children import Children
from modelyard.control.dependencies import Dependencies, Key
from modelyard.control.health import Outside
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer, key_of
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources import keys
from modelyard.resources.kinds import (
    CLAIM,
    HTTP_ROUTE,
    LLM_SERVICE,
    SECRET,
    SERVICE_ACCOUNT,
    SERVING_ROUTE,
    Json,
)
from modelyard.resources.names import certificates_name
from modelyard.resources.route import RouteSpec, Trust
from modelyard.resources.workload import WorkloadSpec
from modelyard.storage.credentials import public_part

# No watch tells when a name is freed by its foreign owner.
_RECHECK_SECONDS = 30.0


class ClusterBackend(Backend):
    workload_kinds = (DEPLOYMENT, LEADER_WORKER_SET)
    autoscaler_kinds = (AUTOSCALER, SCALED_OBJECT)
    _children: Children
    _grants: Grants
    _frame: Frame

    def __init__(self, client: Client, environment: Environment) -> None:
        self.objective_kinds = environment.objective_kinds
        integrated = (kind for each in catalog.switched_on(environment.settings) for kind in each.owned_kinds)
        # They are deleted in this order too: the way in first, and the fence last.
        kinds = (HTTP_ROUTE, SERVICE, *self.autoscaler_kinds, *self.workload_kinds, SECRET, *integrated)
        self.child_kinds = tuple(dict.fromkeys((*kinds, NETWORK_POLICY)))
        self.adopter = partial(prepare_adoption, client) if environment.settings.adopt_kserve else None
        self._client = client
        self._environment = environment

    def informed(self, environment: Environment) -> Environment:
        return self._environment

    def attach(
        self, children: Children, dependencies: Dependencies, wake: Callable[[Key], object]
    ) -> Sequence[Informer]:
        self._children = children
        self._grants = Grants(
            self._client, self._environment.namespace, children.informers[SERVING_ROUTE], wake
        )
        self._frame = Frame(self._client, self._environment.settings, children, dependencies, wake)
        self.own_informers = self._frame.informers
        for informer in (*children.informers.values(), self._grants.informer, *self.own_informers):
            informer.absence_listeners.append(partial(self._note_absence, informer))
        users_own = f"{keys.MANAGED_BY}!={keys.MANAGER}"
        return [
            Informer(self._client, SERVICE_ACCOUNT, trim=public_part),
            Informer(self._client, CLAIM, trim=partial(_only, "spec")),
            self._grants.informer,
            Informer(self._client, HTTP_ROUTE, labels=users_own, trim=partial(_only, "spec"), optional=True),
        ]

    def _note_absence(self, informer: Informer) -> None:
        others = self._environment.absent - {informer.kind}
        absent = others | {informer.kind} if informer.absent else others
        self._environment = replace(
            self._environment,
            absent=absent,
            gateway_api=absent.isdisjoint((HTTP_ROUTE, REFERENCE_GRANT)),
            leader_worker_sets=LEADER_WORKER_SET not in absent,
            keda=SCALED_OBJECT not in absent,
        )

    async def restrict(self, service: Json, plan: Plan, objects: Lookup) -> None:
        if plan.private:
            await self._frame.sharing.give_up(key_of(service), openshift_routes.ROUTE)
        if (scene := self._scene(service, plan, objects)) is None:
            return
        for kind, name, spec in list(external_routing.restrictions(scene)):
            patched = await self._client.merge(kind, scene.namespace, name, {"spec": spec})
            self._children.informers[kind].note_write(patched)

    def outside(self, service: Json, plan: Plan, objects: Lookup) -> Outside | None:
        return outside(scene) if (scene := self._scene(service, plan, objects)) else None

    def _scene(self, service: Json, plan: Plan, objects: Lookup) -> Scene | None:
        """As external routing sees it, if the service could be routed so."""
        if (
            service["kind"] != LLM_SERVICE.name
            or not self._environment.settings.integrations.external_routing
        ):
            return None
        view = self._frame.views(key_of(service), objects)(external_routing.INTEGRATION)
        return Scene(key_of(service)[0], self._environment, view, service, plan)

    async def prepare(self, service: Json, plan: Plan, objects: Lookup) -> float | None:
        key = key_of(service)
        shared = catalog.shared(service, plan, self._environment, self._frame.views(key, objects))
        return None if await self._frame.sharing.use(key, list(shared)) else _RECHECK_SECONDS

    def wanted(self, service: Json, plan: Plan, route: RouteSpec, objects: Lookup) -> Wanted:
        views = self._frame.views(key_of(service), objects)
        ways_in = [
            *entrances(service, plan, self._environment),
            *catalog.owned(service, plan, self._environment, views),
        ]
        warnings = [
            *self._refused_routes(service, plan),
            *catalog.warnings(service, plan, self._environment, views),
        ]
        fence = list(network_policies(service, plan, self._environment))
        if service["kind"] != LLM_SERVICE.name:
            workloads = deployments(service, plan, self._environment, objects, {})
            return Wanted([*fence, *workloads, *autoscalers(service, plan)], route, ways_in, warnings)

        component = route.components[0]
        namespace, name = key_of(service)
        secret_name = certificates_name(name)
        picker = plan.external and plan.external.picker_service
        suffixes = ("", ".svc", f".svc.{self._environment.cluster_domain}")
        pickers = [f"{picker.name}.{namespace}{suffix}" for suffix in suffixes] if picker else []
        held = certificates.current_certificates(
            self._children.informers[SECRET].get(namespace, secret_name),
            f"modelyard {namespace}/{name}",
            [*component.internal_hosts, *pickers, "localhost"],
        )
        annotations = {workload.name: held.pod_annotations(workload) for workload in plan.workloads}
        workloads = deployments(service, plan, self._environment, objects, annotations)
        rolled_out = True
        for kind, child in workloads:
            running = self._children.informers[kind].get(namespace, child["metadata"]["name"])
            rolled_out &= certificates.is_rolled_out(running, annotations[child["metadata"]["name"]])
            if running and kind == DEPLOYMENT:
                keep_selector(running, child)
        live_route = self._children.informers[SERVING_ROUTE].get(namespace, name) or {}
        authorities = held.trusted(
            live_route.get("spec", {}).get("trust", {}).get("authorities", ""),
            rolled_out=rolled_out,
        )
        secret = {"metadata": {"name": secret_name}, **held.secret_content()}
        return Wanted(
            [*fence, (SECRET, secret), *workloads, *autoscalers(service, plan)],
            msgspec.structs.replace(route, trust=Trust(authorities, component.internal_hosts[0])),
            ways_in,
            warnings,
            held.seconds_to_renewal(),
        )

    def public_url(self, service: Json, objects: Lookup) -> str | None:
        if not self._environment.settings.integrations.openshift_routes:
            return None
        view = self._frame.views(key_of(service), objects)(openshift_routes.INTEGRATION)
        return openshift_routes.url_of(*key_of(service), self._environment.namespace, view)

    def internal_url(self, service: Json, workload: WorkloadSpec | None) -> str:
        entry = "transformer" if service.get("spec", {}).get("transformer") else "predictor"
        name, port = address(service, workload.role if workload else entry)
        host = f"{name}.{service['metadata']['namespace']}.svc.{self._environment.cluster_domain}"
        return f"http://{host}" if port == 80 else f"http://{host}:{port}"

    async def settle(self, key: Key, objects: Lookup, *, in_use: bool) -> float | None:
        namespace, name = key
        await self._grants.settle(namespace)
        all_ours = True
        if not in_use:
            views = self._frame.views(key, objects)
            standing = () if name else catalog.standing(namespace, self._environment, views)
            all_ours = await self._frame.sharing.use(key, list(standing))
        is_reachable = not in_use and self._has_ways_in(key)
        await self._frame.sharing.settle(key, sparing=[AUTH_POLICY] if is_reachable else ())
        return None if all_ours and not is_reachable else _RECHECK_SECONDS

    def _has_ways_in(self, key: Key) -> bool:
        """Gateways lead to a deleted service's pods until the garbage collector comes."""
        informers = self._children.informers
        ways = external_routing.ways_in(key[1]).items()
        found = (informers[kind].get(key[0], name) for kind, name in ways if kind in informers)
        return any(map(is_marked, filter(None, found)))

    def _refused_routes(self, service: Json, plan: Plan) -> Iterator[str]:
        for name in plan.http_routes:
            live = self._children.informers[HTTP_ROUTE].get(service["metadata"]["namespace"], name) or {}
            for parent in live.get("status", {}).get("parents", ()):
                for condition in parent.get("conditions", ()):
                    if condition["type"] in ("Accepted", "ResolvedRefs") and condition["status"] == "False":
                        gateway = parent["parentRef"]["name"]
                        yield f"Gateway {gateway} refuses HTTPRoute {name}: {condition['message']}"


def _only(field: str, obj: Json) -> Json:
    kept = ("namespace", "name", "uid", "resourceVersion", "deletionTimestamp")
    metadata = {key: value for key, value in obj["metadata"].items() if key in kept}
    return {"metadata": metadata, field: obj.get(field)}
