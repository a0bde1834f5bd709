"""A replica's KV events into its pool's index."""

import ipaddress
from functools import partial

from modelyard.fleet.events import Batch, Cleared, Removed
from modelyard.fleet.subscriber import Subscriber, Watch
from modelyard.http.sockets import host_port
from modelyard.scheduling.endpoints import Endpoint
from modelyard.scheduling.precise import PreciseIndex


def index_events(
    subscriber: Subscriber, endpoint: Endpoint, index: PreciseIndex, dial: int | None, rank: int = 0
) -> Watch:
    """`dial` is the port where a pod's engines wait for subscribers, if they do. Each adds its `rank`."""
    host, port = endpoint.handle.pool.address
    names = [host_port(host, port), f"{host}:{port}"]
    # An address alone names a pod's first engine. On one machine, where all share it, it names none.
    if rank == 0 and not ipaddress.ip_address(host).is_loopback:
        names.append(host)
    publisher = f"tcp://{host_port(host, dial + rank)}" if dial else None
    return subscriber.watch(dict.fromkeys(names), partial(_apply, index, endpoint), publisher)


def _apply(index: PreciseIndex, endpoint: Endpoint, batch: Batch) -> None:
    if batch.missed:
        index.cleared(endpoint)
    for event in batch.events:
        if isinstance(event, Cleared):
            index.cleared(endpoint)
        elif event.group:
            # A hybrid model's further groups describe the same tokens again.
            continue
        elif isinstance(event, Removed):
            index.removed(endpoint, event.hashes, event.medium)
        elif not event.salt:
            # Salted blocks serve no other request, and salted requests are matched by their text.
            index.stored(
                endpoint,
                event.hashes,
                event.parent,
                event.tokens,
                event.block_size,
                event.adapter,
                event.medium,
            )
