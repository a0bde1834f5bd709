"""A pool's ready endpoints, with the scheduler, the gate and the monitor that the gateway also uses."""

import ssl
from collections.abc import Collection
from dataclasses import dataclass

from modelyard.fleet.counters import PoolCounters
from modelyard.fleet.gate import Gate
from modelyard.fleet.indexing import index_events
from modelyard.fleet.monitor import Monitor, Monitors
from modelyard.fleet.subscriber import Subscriber, Watch
from modelyard.http.client import Pool
from modelyard.picker.members import Member, Members
from modelyard.picker.policies import Rewrites
from modelyard.resources.kinds import Json
from modelyard.resources.route import Llm
from modelyard.scheduling.endpoints import Endpoint
from modelyard.scheduling.plugins.filters import ROLE_LABEL, DecodeFilter
from modelyard.scheduling.plugins.prefixes import PreciseProducer
from modelyard.scheduling.scheduler import Scheduler


@dataclass(slots=True)
class Engine:
    """An endpoint's `handle`."""

    address: bytes
    member: Member
    pool: Pool
    watch: Watch | None = None


class EndpointPool:
    def __init__(self, name: str, config: Json, tls: ssl.SSLContext | None = None) -> None:
        """`config` is in normal form. `tls` is for engines that serve HTTPS."""
        self.name = name
        self.scheduler = Scheduler(config)
        self.counters = PoolCounters()
        # Requests that the gate has let through.
        self.admitted = 0
        self.gate = Gate(self.counters, self.decoders)
        self.monitor = Monitor(Monitors(), self.counters, self.gate)
        self.endpoints: dict[bytes, Endpoint] = {}
        self._decoders: list[Endpoint] = []
        self._config, self._tls = config, tls
        self._precise = self.scheduler.find(PreciseProducer)
        self._subscriber = Subscriber() if self._precise else None
        if self._subscriber and self._precise and (address := self._precise.kv_events_config.zmq_endpoint):
            self._subscriber.listen(address)
        self.set_policies({}, Rewrites([]))

    def set_policies(self, priorities: dict[str, int], rewrites: Rewrites) -> None:
        self.priorities, self.rewrites = priorities, rewrites
        llm = Llm(objectives=priorities)
        self.gate.configure(self.scheduler, llm)
        self.monitor.configure(self.scheduler, self._config, llm, None)

    def set_members(self, members: Members) -> None:
        for address, endpoint in list(self.endpoints.items()):
            member = members.get(address)
            if member and member.ready and member.uid == endpoint.handle.member.uid:
                endpoint.labels = member.labels
            else:
                self._remove(self.endpoints.pop(address))
        for address, member in members.items():
            if member.ready and address not in self.endpoints:
                self.endpoints[address] = self._add(address, member)
        everyone = self.endpoints.values()
        self._decoders = [each for each in everyone if each.labels.get(ROLE_LABEL) in DecodeFilter.roles]
        self.gate.reconsider()

    def decoders(self, now: float = 0) -> list[Endpoint]:
        return self._decoders

    def is_adapter(self, model: str) -> bool:
        """Only engines' metrics tell, and so only of an adapter that has been used."""
        seen = (each.metrics for each in self._decoders)
        return any(model in each.active_adapters or model in each.waiting_adapters for each in seen)

    def close(self) -> None:
        self.set_members({})
        self.monitor.stop()
        if self._subscriber:
            self._subscriber.close()

    def _add(self, address: bytes, member: Member) -> Endpoint:
        engine = Engine(address, member, Pool(member.host, member.port, self._tls))
        endpoint = Endpoint(member.name, member.labels, engine)
        self.monitor.add(endpoint)
        if self._subscriber and self._precise:
            events = self._precise.kv_events_config
            dial = events.pod_discovery_config.socket_port if events.discover_pods else None
            engine.watch = index_events(self._subscriber, endpoint, self._precise.index, dial, member.rank)
        return endpoint

    def _remove(self, endpoint: Endpoint) -> None:
        self.monitor.remove(endpoint)
        self.scheduler.forget(endpoint)
        endpoint.handle.pool.close()
        if self._subscriber and endpoint.handle.watch:
            self._subscriber.unwatch(endpoint.handle.watch)


def within(subset: frozenset[bytes] | None, endpoints: Collection[Endpoint]) -> list[Endpoint]:
    """An entry without a port stands for all ports of its address."""
    if subset is None:
        return list(endpoints)
    return [e for e in endpoints if e.handle.address in subset or e.handle.member.host.encode() in subset]
