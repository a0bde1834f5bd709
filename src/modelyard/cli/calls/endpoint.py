"""HTTP calls to one service.

A credential goes only to an address that the user typed, or to the local yard's own gateway. A cluster's
`status.url` is whatever its writer chose, so it gets none. No redirect is followed.
"""

import contextlib
import json
import shlex
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import click
import httpx2
import msgspec

from modelyard import __version__
from modelyard.cli.calls.options import TOKEN_VARIABLE, Access
from modelyard.cli.calls.service import Service
from modelyard.cli.exits import TimedOutError
from modelyard.cli.options import Target
from modelyard.errors import ModelyardError

_CREDENTIALS = ("authorization", "x-api-key", "cookie")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_CONNECT_SECONDS = 10
_PORTS = range(1, 2**16)
_LONGEST_CAUSE = 2000


class RefusedError(ModelyardError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_about_caller(self) -> bool:
        """Whether another body would fare no better."""
        return self.status in (401, 403, 429, 503)


class Endpoint:
    def __init__(self, target: Target, access: Access, service: Service) -> None:
        self.service, self.timeout = service, access.timeout
        self.url = _given_url(access.url, service) if access.url else service.url.rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ModelyardError(f"the status of {service.ref} has no URL; give one with --url")
        is_own = target.is_local and self.url.startswith(_yard_addresses(target.state))
        withheld = () if access.url or is_own else _CREDENTIALS
        self._withholds = any(name in access.headers for name in withheld)
        self.headers = {"content-type": "application/json", "user-agent": f"modelyard/{__version__}"} | {
            name: value for name, value in access.headers.items() if name not in withheld
        }
        secure, own_authority = self.url.startswith("https"), target.state / "tls" / "ca.crt"
        self.cacert = access.cacert
        if secure and target.is_local and not self.cacert and own_authority.is_file():
            self.cacert = own_authority.absolute()
        self.tls = _trusting(self.cacert) if secure else None
        self._http = httpx2.Client(
            headers=self.headers,
            # Without TLS, loading the system's certificates would only cost time.
            verify=self.tls or False,
            timeout=httpx2.Timeout(access.timeout, connect=_CONNECT_SECONDS),
            # A proxy could read a plain request's credential.
            trust_env=secure and httpx2.URL(self.url).host not in _LOOPBACK,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(self, path: str, body: bytes | None = None) -> Any:
        """The JSON of the reply to a POST, or with no body, to a GET."""
        with self.stream(path, body) as reply:
            try:
                # Unlike msgspec, this reads the NaN that other Python servers send.
                return json.loads(reply.read(), parse_constant=lambda _: None)
            except (ValueError, RecursionError) as error:
                raise ModelyardError(f"the reply is not JSON: {reply.text[:200]!r}") from error

    @contextlib.contextmanager
    def stream(self, path: str, body: bytes | None) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream("GET" if body is None else "POST", self.url + path, content=body) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            unverified = "CERTIFICATE_VERIFY_FAILED" in str(error)
            fix = "--cacert names its authority, and --url its name" if unverified else "--url gives another"
            raise ModelyardError(f"cannot reach the address {self.url}: {error}; {fix}") from error
        except httpx2.TimeoutException as error:
            raise TimedOutError(f"timed out after {self.timeout:g}s waiting for {self.url}") from error
        except httpx2.HTTPError as error:
            raise ModelyardError(f"the reply from {self.url} broke off: {error}") from error

    @property
    def has_credential(self) -> bool:
        return any(name in self.headers for name in _CREDENTIALS)

    def _refusal(self, reply: httpx2.Response) -> RefusedError:
        status = reply.status_code
        message = (
            f"{self.service.ref.name} answered {status}: {cause_in(reply.read()) or reply.reason_phrase}"
        )
        if status == 401 and self._withholds:
            message += (
                f"\n  Your credential was not sent. To send it there, add --url {shlex.quote(self.url)}"
            )
        elif status == 401 and not self.has_credential:
            message += (
                f"\n  Set ${TOKEN_VARIABLE} or give --token-file. "
                "'modelyard token' prints a token, and 'modelyard keys create' an API key"
            )
        elif reply.has_redirect_location:
            message += f"; to go on to {reply.headers['location']}, give that address with --url"
        elif (seconds := reply.headers.get("retry-after", "")).isdecimal() and "try again" not in message:
            message += f"; try again in {seconds}s"
        return RefusedError(status, message)


def cause_in(body: bytes) -> str:
    """An error's own words, in KServe's shape, OpenAI's or any other."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError, LookupError, TypeError):
        error = msgspec.json.decode(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)[:_LONGEST_CAUSE]
    return body[:_LONGEST_CAUSE].decode(errors="replace").strip()


def _given_url(text: str, service: Service) -> str:
    """An address with no path is the gateway's, unless its host is the service's own."""
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    has_address = url.scheme in ("http", "https") and url.host and (url.port is None or url.port in _PORTS)
    if not has_address or url.userinfo or url.query or url.fragment:
        raise click.BadParameter(
            "use http(s)://HOST[:PORT][/PATH], with a port from 1 to 65535, and no user or query",
            param_hint="--url",
        )
    namespace, name = service.ref.namespace, service.ref.name
    if not (url.path.strip("/") or url.host.startswith(f"{name}-{namespace}.")):
        url = url.copy_with(path=f"/{namespace}/{name}")
    return str(url).rstrip("/")


def _yard_addresses(state: Path) -> tuple[str, ...]:
    try:
        addresses = json.loads((state / "yard.json").read_bytes())
    except FileNotFoundError:
        return ()
    return f"{addresses['url']}/", f"{addresses['internalUrl']}/"


def _trusting(authority: Path | None) -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    if authority:
        try:
            context.load_verify_locations(authority)
        except OSError as error:
            raise ModelyardError(f"{authority} holds no certificate as PEM: {error}") from error
    return context
