"""The chart's alert rules and dashboard, and what their queries name."""

import json
import re

import yaml

from tests.support.helm import CHART

ALERTS = CHART / "monitoring" / "alerts.yaml"
DASHBOARD = CHART / "monitoring" / "dashboard.json"

_TEXT, _RANGE = re.compile(r'"[^"]*"'), re.compile(r"\[[^\]]*\]")
_LISTED = re.compile(r"\b(?:by|on) \(([^)]*)\)|\{([^}]*)\}")
_SELECTOR = re.compile(r"\b([a-z_]+)\b(?!\()(?:\{([^}]*)\})?")
_WORD = re.compile(r"\w+")


def rules():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def panel_targets():
    return [
        target for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel.get("targets", ())
    ]


def all_queries():
    """Each as PromQL, with the labels that its results are shown by."""
    for rule in rules():
        yield rule["expr"], re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))
    for target in panel_targets():
        yield (
            target["expr"],
            _WORD.findall(" ".join(re.findall(r"{{(.*?)}}", target.get("legendFormat", "")))),
        )
    for variable in json.loads(DASHBOARD.read_text())["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield found[1], [found[2]]


def named_in(query):
    """Each metric with the labels that select it, and the labels that the query groups or joins by."""
    bare = _RANGE.sub("", _TEXT.sub("", query))
    grouped = {label for listed, _ in _LISTED.findall(bare) for label in _WORD.findall(listed)}
    bare = re.sub(r"\b(?:\w+ by|on) \([^)]*\)|\b(?:and|or)\b", "", bare)
    return [(name, set(_WORD.findall(labels))) for name, labels in _SELECTOR.findall(bare)], grouped
