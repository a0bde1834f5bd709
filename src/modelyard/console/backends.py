"""What the console calls: the API as the user, and the gateway."""

import httpx2
from lightkube.config.client_adapter import verify_cluster
from lightkube.config.models import User
from starlette.requests import Request

from modelyard.console.gateway_metrics import GatewayMetrics
from modelyard.console.server import Site
from modelyard.kube.client import Client
from modelyard.kube.config import REQUEST_TIMEOUT, load_config

# A model that sleeps may take this long to wake.
_GATEWAY_TIMEOUT = httpx2.Timeout(600, connect=5, pool=5)


class UserClient(Client):
    """Has one user's token, and nothing of the console's own credentials."""

    def __init__(self, server: str, connections: httpx2.AsyncHTTPTransport, token: str) -> None:
        self.server, self.token = server, token
        self.default_namespace = "default"
        self.on_warning = lambda text: None
        self._http = httpx2.AsyncClient(
            base_url=server,
            transport=connections,
            headers={"Authorization": f"Bearer {token}"},
            timeout=REQUEST_TIMEOUT,
            trust_env=False,
        )


class Backends:
    def __init__(self, site: Site) -> None:
        self.site = site
        # For ServingRoutes alone, and only those of services that the user has just been given.
        self.routes = Client(site.kubeconfig)
        self.metrics = GatewayMetrics(site.gateway_admin)
        config = load_config(site.kubeconfig)
        self._api = httpx2.AsyncHTTPTransport(verify=verify_cluster(config.cluster, User(), config.abs_file))
        # Only one machine's gateway is called over TLS. It is the yard's own socket, whatever name it serves.
        self._gateway = httpx2.AsyncHTTPTransport(verify=False)

    def api_as(self, token: str) -> UserClient:
        return UserClient(self.routes.server, self._api, token)

    def gateway(self) -> httpx2.AsyncClient:
        """A client keeps the cookies that it is sent, so each call gets its own. They share connections."""
        return httpx2.AsyncClient(
            base_url=self.site.gateway_url, transport=self._gateway, timeout=_GATEWAY_TIMEOUT, trust_env=False
        )


def backends_of(request: Request) -> Backends:
    backends: Backends = request.app.state.backends
    return backends
