"""The rules of the AuthPolicies, with expressions in CEL.

Authorino skips a rule whose condition cannot be evaluated, so no condition here indexes what may be missing.
"""

import json
from collections.abc import Sequence

from modelyard.plan.http_routes import MODEL_HEADER
from modelyard.resources.kinds import LLM_SERVICE, Json

# Without any, Authorino would ask for the request's host. These are OpenShift's issuer and kubeadm's.
_USUAL_AUDIENCES = ("https://kubernetes.default.svc", "https://kubernetes.default.svc.cluster.local")

_USER, _GROUPS = "auth.identity.user.username", "auth.identity.user.groups"
_OBJECTIVE = f"{_USER}.startsWith('system:serviceaccount:') ? {_USER}.split(':')[2] : 'authenticated'"

_DELEGATES = "'x-maas-user' in request.headers"
_THEIR_GROUPS = "'x-maas-groups' in request.headers ? request.headers['x-maas-groups'].split(',') : []"
_SUBJECT = f"{_DELEGATES} ? request.headers['x-maas-user'] : {_USER}"
_SUBJECTS_GROUPS = f"{_DELEGATES} ? ({_THEIR_GROUPS}) : {_GROUPS}"

_MODEL = f"request.headers['{MODEL_HEADER.lower()}']"
_NAMES_A_MODEL = (
    f"'{MODEL_HEADER.lower()}' in request.headers && {_MODEL}.matches('^publishers/[^/]+/models/.')"
)
_IS_PUBLISHED = "request.path.matches('^/publishers/[^/]+/models/')"
_IS_SHARED = "request.path.startsWith('/v1/')"
_IS_BATCH = "request.path.matches('^/v1/(files|batches)($|[/?])')"
_IS_A_SERVICES = f"request.path.matches('^/[^/?]+/[^/?]') && !{_IS_SHARED} && !{_IS_PUBLISHED}"

_SERVICES = (LLM_SERVICE.group, LLM_SERVICE.plural, "get")
_MODELS = ("serving.opendatahub.io", "models", "post")


def anonymous(*, labelled: bool) -> Json:
    """With `labelled`, the picker is told that the caller is nobody in particular."""
    nobody = {"value": "unauthenticated"}
    response = {"response": {"success": {"headers": _flow_headers(nobody, nobody)}}} if labelled else {}
    return {"authentication": {"public": {"anonymous": {}}}, **response}


def for_gateway(audiences: Sequence[str], objective: str | None) -> Json:
    """A request says what it is for by its path, or under /v1 by a header. `objective` is an expression."""
    segments = "request.path.split('?')[0].split('/')"
    published = "request.path.split('/v1/')[0].substring(1)"
    by_header = [_IS_SHARED, f"!{_IS_BATCH}", _NAMES_A_MODEL]
    # A route may go by the header alone, and so lead past the service that the path was checked for.
    misrouted = [f"!{_IS_SHARED}", f"!{_IS_PUBLISHED}", _NAMES_A_MODEL]
    checks = {
        **_reviews("service", [_IS_A_SERVICES], _SERVICES, f"{segments}[1]", f"{segments}[2]"),
        **_reviews("model", [_IS_PUBLISHED], _MODELS, f"{segments}[2]", published),
        **_reviews("named-model", by_header, _MODELS, f"{_MODEL}.split('/')[1]", _MODEL),
        "misrouted": {**_when(misrouted), "patternMatching": {"patterns": [{"predicate": "false"}]}},
    }
    identity = {"x-maas-user": _USER, "x-maas-groups": f"{_GROUPS}.join(',')"}
    batches = {name: {**_when([_IS_BATCH]), "plain": {"expression": e}} for name, e in identity.items()}
    return _user_defined(audiences, objective, checks, batches)


def for_service(audiences: Sequence[str], objective: str | None, namespace: str, name: str) -> Json:
    """For a route that leads to this service alone, whatever its paths."""
    checks = _reviews("service", [], _SERVICES, json.dumps(namespace), json.dumps(name))
    return _user_defined(audiences, objective, checks, {})


def _user_defined(audiences: Sequence[str], objective: str | None, checks: Json, headers: Json) -> Json:
    audiences = list(audiences or _USUAL_AUDIENCES)
    flow = _flow_headers({"value": audiences[0]}, {"expression": objective or _OBJECTIVE})
    return {
        "authentication": {"kubernetes-user": {"kubernetesTokenReview": {"audiences": audiences}}},
        "authorization": checks,
        "response": {"success": {"headers": flow | headers}},
    }


def _reviews(title: str, when: list[str], right: tuple[str, str, str], namespace: str, name: str) -> Json:
    """Whoever calls in another's name needs the right to do so, and the other needs the usual one."""
    group, resource, verb = right

    def review(conditions: list[str], user: str, groups: str, resource: str, verb: str) -> Json:
        fixed = {"group": {"value": group}, "resource": {"value": resource}, "verb": {"value": verb}}
        attributes = fixed | {"namespace": {"expression": namespace}, "name": {"expression": name}}
        subject = {"user": {"expression": user}, "authorizationGroups": {"expression": groups}}
        return _when(conditions) | {
            "kubernetesSubjectAccessReview": subject | {"resourceAttributes": attributes}
        }

    return {
        f"{title}-access": review(when, _SUBJECT, _SUBJECTS_GROUPS, resource, verb),
        f"{title}-delegation": review(
            [*when, _DELEGATES], _USER, _GROUPS, f"{resource}/delegate", "post-delegate"
        ),
    }


def _when(conditions: list[str]) -> Json:
    return {"when": [{"predicate": each} for each in conditions]} if conditions else {}


def _flow_headers(fairness: Json, objective: Json) -> Json:
    """Under both of the names that a picker reads, or callers could set the other themselves."""
    values = {"fairness-id": fairness, "objective": objective}
    prefixes = ("x-gateway-inference", "x-llm-d-inference")
    return {f"{prefix}-{name}": {"plain": value} for prefix in prefixes for name, value in values.items()}
