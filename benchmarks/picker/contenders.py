"""How Envoy, alone and with the picker, is started in front of some engines."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from benchmarks.harness.gateway import gateway_command, ready_pod
from benchmarks.harness.processes import Tree, free_ports, running
from benchmarks.llm_gateway.proxies import completes, proxy
from benchmarks.picker import envoy

ALONE, PICKED, GATEWAY = "Envoy alone", "Envoy and the picker", "modelyard's gateway"


@dataclass(frozen=True)
class Contender:
    port: int
    proxy: Tree
    picker: Tree | None = None

    def cpu_seconds(self) -> tuple[float, float]:
        return self.proxy.cpu_seconds(), self.picker.cpu_seconds() if self.picker else 0.0


@contextlib.contextmanager
def contenders(engines: Sequence[int]) -> Iterator[dict[str, Contender]]:
    """All on one core. Envoy reaches the picker over TLS, as it does by default."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        alone, picked, picker_port = free_ports(3)
        pool = envoy.pool_cluster([("127.0.0.1", each) for each in engines])
        clusters = [pool, envoy.picker_cluster([("127.0.0.1", picker_port)], tls={})]

        def start_envoy(port: int, *filters: dict[str, object]) -> Tree:
            command = envoy.envoy_command(
                os.environ["ENVOY"], scratch, [envoy.listener(port, filters)], clusters
            )
            return stack.enter_context(running(command, lambda: completes(port)))

        picker = stack.enter_context(_picker(picker_port, engines, scratch))
        gateway = stack.enter_context(proxy("modelyard", engines))
        yield {
            ALONE: Contender(alone, start_envoy(alone)),
            PICKED: Contender(picked, start_envoy(picked, envoy.picker_filter()), picker),
            GATEWAY: Contender(gateway.port, gateway.tree),
        }


@contextlib.contextmanager
def _picker(port: int, engines: Sequence[int], scratch: Path) -> Iterator[Tree]:
    """The real command with the default scheduler, on an API that lists a pod with all the ports."""
    health, metrics = free_ports(2)

    def knows_the_engines() -> bool:
        with contextlib.suppress(httpx2.TransportError):
            page = httpx2.get(f"http://127.0.0.1:{metrics}/metrics", trust_env=False, verify=False).text
            return f'ready_endpoints{{name="default/app"}} {len(engines)}' in page
        return False

    with gateway_command(port, {}, [ready_pod("llm", {"app": "llm"}, engines[0])], scratch) as gateways:
        # Of the gateway's command, only its way to that API is wanted.
        command = [
            *(sys.executable, "-m", "modelyard", "picker", "--host=127.0.0.1", "--drain-timeout=0"),
            *("--kubeconfig", gateways[gateways.index("--kubeconfig") + 1], "--pool-namespace=default"),
            *("--endpoint-selector=app", "--endpoint-target-ports", ",".join(map(str, engines))),
            *("--grpc-port", port, "--grpc-health-port", health, "--metrics-port", metrics),
        ]
        with running(command, knows_the_engines) as tree:
            yield tree
