"""The console's routes. Those under `/api` are for its own pages, and change with them."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from modelyard.console import actions, api_keys, charts, playground, quotas, services, sessions
from modelyard.console.backends import Backends
from modelyard.console.guard import Guard
from modelyard.console.messages import refuse
from modelyard.console.server import Site
from modelyard.errors import ModelyardError

_ONE = "/services/{kind}/{namespace}/{name}"


def make_app(site: Site) -> ASGIApp:
    links = sessions.Sessions()
    table = [
        ("POST", "/links", links.make_link),
        ("POST", "/session", links.sign_in),
        ("GET", "/session", sessions.describe),
        ("DELETE", "/session", sessions.sign_out),
        ("GET", "/services", services.list_all),
        ("GET", _ONE, services.describe),
        ("GET", _ONE + "/manifest", services.manifest),
        ("GET", _ONE + "/events", services.events),
        ("GET", _ONE + "/log", services.log),
        ("GET", _ONE + "/counters", charts.counters),
        ("POST", _ONE + "/actions", actions.act),
        ("POST", _ONE + "/calls/{call}", playground.call),
        ("GET", "/keys", api_keys.list_keys),
        ("POST", "/keys", api_keys.create_key),
        ("DELETE", "/keys/{id}", api_keys.revoke_key),
        ("GET", "/subscriptions", quotas.subscriptions),
        ("GET", "/usage", quotas.usage),
    ]
    routes = [
        Mount("/api", routes=[Route(path, handler, methods=[method]) for method, path, handler in table]),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    handlers = dict.fromkeys((HTTPException, ModelyardError, ClientDisconnect, Exception), refuse)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.state.backends = Backends(site)
    return Guard(app, site.hosts)
