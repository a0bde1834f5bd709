"""The store's certificate and tokens, and the kubeconfigs that carry them.

One record holds them all, and the other files are derived from it, so a lost or damaged one comes back.
"""

import base64
import contextlib
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from modelyard.local.supervisor.state import StateError, StateFolder, write_private

USER = "user"
SUPERVISOR = "supervisor"
CONTROLLER = "controller"
GATEWAY = "gateway"
CALLERS = (USER, SUPERVISOR, CONTROLLER, GATEWAY)

_STORE_HOSTS = ("127.0.0.1", "::1", "localhost")


class Issued(NamedTuple):
    authority: str
    authority_key: str
    server: str
    renew_at: float


class _Record(msgspec.Struct):
    tokens: dict[str, str] = {}
    # For the tokens of ServiceAccounts.
    signing_key: str = ""
    authority: str = ""
    authority_key: str = ""
    # The certificate, then its key.
    server: str = ""
    # Kept here so that a start need not read the certificate.
    renew_at: float = 0


def prepare(state: Path, port: int) -> None:
    """Make or renew what is due, and point the kubeconfigs at `port`."""
    folder = StateFolder(state)
    record = _read(state)
    for caller in CALLERS:
        record.tokens.setdefault(caller, secrets.token_urlsafe(32))
    record.signing_key = record.signing_key or secrets.token_urlsafe(32)
    if time.time() >= record.renew_at:
        _renew(record)
    files = {_record_file(state): msgspec.json.encode(record), server_file(state): record.server.encode()}
    for caller in CALLERS:
        path = folder.kubeconfig if caller == USER else folder.part_kubeconfig(caller)
        files[path] = _kubeconfig(record, caller, port)
    try:
        for path, content in files.items():
            write_private(path, content)
    except OSError as error:
        raise StateError(f"cannot keep credentials in {state}: {error.strerror}") from error


def server_file(state: Path) -> Path:
    return state / "store" / "server.pem"


def read_secrets(state: Path) -> tuple[dict[str, str], bytes]:
    """Each caller's token, and the key that signs those of ServiceAccounts."""
    record = _read(state)
    if not (record.tokens and record.signing_key):
        raise StateError(f"{state} holds no credentials; `modelyard up` makes them")
    return record.tokens, record.signing_key.encode()


def _record_file(state: Path) -> Path:
    return state / "store" / "credentials.json"


def _read(state: Path) -> _Record:
    with contextlib.suppress(OSError, ValueError):
        return msgspec.json.decode(_record_file(state).read_bytes(), type=_Record)
    return _Record()


def _renew(record: _Record) -> None:
    issued = issue("modelyard store", _STORE_HOSTS, record.authority, record.authority_key)
    record.authority, record.authority_key, record.server, record.renew_at = issued


def issue(name: str, hosts: Sequence[str], authority: str, authority_key: str) -> Issued:
    """An authority that is missing, damaged or old is replaced by one called `name`."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "modelyard.local.renewal"],
        input=msgspec.json.encode([time.time(), name, hosts, authority, authority_key]),
        capture_output=True,
        # Ctrl-C is for `up` to handle, and would look like a failure here.
        start_new_session=True,
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise StateError(f"cannot make the certificate of the {name}: {cause}")
    return msgspec.json.decode(done.stdout, type=Issued)


def _kubeconfig(record: _Record, caller: str, port: int) -> bytes:
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority-data": base64.b64encode(record.authority.encode()).decode(),
    }
    user = f"modelyard-{caller}"
    context = {"cluster": "modelyard", "user": user, "namespace": "default"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "modelyard", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": record.tokens[caller]}}],
        "contexts": [{"name": "modelyard", "context": context}],
        "current-context": "modelyard",
    }
    return yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False).encode()
