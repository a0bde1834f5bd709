"""The console's API, called as its pages call it."""

import subprocess

import httpx2
import yaml

from modelyard.console.playground import STATUS_HEADER
from modelyard.console.sessions import HEADER
from tests.support.yard import MODELYARD


class ConsoleUser(httpx2.Client):
    def __init__(self, url, namespace="default", **credential):
        super().__init__(base_url=f"{url}/api", trust_env=False, verify=False, timeout=30)
        self.namespace = namespace
        self.signed_in = self.post("/session", json=credential)
        self.headers[HEADER] = self.signed_in.json().get("session", "")

    def read(self, path, **params):
        reply = self.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def path(self, service, rest=""):
        """`service` is KIND/NAME."""
        return f"/services/{service.replace('/', f'/{self.namespace}/')}{rest}"

    def service(self, service, rest="", **params):
        return self.read(self.path(service, rest), **params)

    def act(self, service, verb, **details):
        return self.post(self.path(service, "/actions"), json={"verb": verb, **details})

    def call(self, service, call, body=None, **options):
        return self.post(self.path(service, f"/calls/{call}"), json=body, **options)

    def total(self, service, counter):
        return sum(each.get(counter, 0) for each in self.service(service, "/counters")["counters"].values())


def model_status(reply):
    assert reply.status_code == 200, reply.text
    return int(reply.headers[STATUS_HEADER])


def yard_token(yard):
    return yaml.safe_load(yard.kubeconfig.read_text())["users"][0]["user"]["token"]


def sign_in_link(yard):
    return subprocess.check_output([*MODELYARD, "console", *yard.target], text=True).strip()
