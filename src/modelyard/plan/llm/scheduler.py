"""The scheduler's configuration, from wherever KServe takes one, for the gateway or a picker to run."""

from functools import partial
from pathlib import PurePosixPath

from modelyard.plan import go_templates
from modelyard.plan.containers import Flag
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.llm import events
from modelyard.plan.llm.flags import command_flags, values_of
from modelyard.resources.kinds import CONFIG_MAP, Json
from modelyard.scheduling.config import parse_config
from modelyard.scheduling.contracts import ConfigError
from modelyard.scheduling.migration import PRECISE

_PATH = "spec.router.scheduler"
_WITHOUT_A_POD = ("replicas", "template", "tokenizer", "labels", "annotations")
_EXTRACTOR = "core-metrics-extractor"
# Older pickers took the names of metrics as flags.
_METRIC_FLAGS = {
    "--total-queued-requests-metric": "queuedRequestsSpec",
    "--total-running-requests-metric": "runningRequestsSpec",
    "--kv-cache-usage-percentage-metric": "kvUsageSpec",
    "--lora-info-metric": "loraSpec",
    "--cache-info-metric": "cacheInfoSpec",
}
# All that these say is in the normal form.
CONFIG_FLAGS = ("--config-text", "--config-file", *_METRIC_FLAGS)


def scheduler_config(context: Context, scheduler: Json, values: Json) -> Json | None:
    """In normal form; None for our default. `values` are for templates."""
    if not context.external and (fields := [name for name in _WITHOUT_A_POD if name in scheduler]):
        but = ", but for a configuration in its flags" if "template" in fields else ""
        context.notes.append(
            f"{_PATH}: the gateway schedules, so there is no pod for {', '.join(fields)} to go to{but}"
        )
    pod = scheduler.get("template", {})
    picker: Json = next((each for each in pod.get("containers", ()) if each["name"] == "main"), {})
    flags = command_flags(picker)
    path, source = _source(context, scheduler.get("config", {}), pod, picker, flags)
    metrics = {key: given[-1] for name, key in _METRIC_FLAGS.items() if (given := _option(flags, name))}
    if source is None:
        if metrics:
            context.report(f"{_PATH}.template", "its flags that name metrics need a configuration to go into")
        return None
    try:
        parse = partial(parse_config, for_picker=context.external)
        parsed = parse(go_templates.render(context, source, values, path))
        context.notes += [f"{path}: {note}" for note in parsed.notes]
        return parse(_with_metrics(parsed.config, metrics)).config if metrics else parsed.config
    except ConfigError as error:
        raise context.invalid(f"{path}: {error}") from error


def events_port(config: Json | None) -> int | None:
    """Where a pod should offer its KV events, if the configuration reads them."""
    for parameters in _parameters(config, PRECISE):
        discovery = parameters.get("kvEventsConfig", {}).get("podDiscoveryConfig", {})
        return int(discovery.get("socketPort", events.PORT))
    return None


def splits_requests(config: Json | None) -> bool:
    handlers = _parameters(config, "disagg-profile-handler")
    return config is None or any(each.get("deciders", {}).get("prefill") for each in handlers)


def _parameters(config: Json | None, plugin_type: str) -> list[Json]:
    plugins = config["plugins"] if config else ()
    return [plugin.get("parameters", {}) for plugin in plugins if plugin["type"] == plugin_type]


def _source(
    context: Context, config: Json, pod: Json, picker: Json, flags: list[Flag]
) -> tuple[str, Json | str | None]:
    texts, files = (
        _option(flags, "--config-text", "--configText"),
        _option(flags, "--config-file", "--configFile"),
    )
    if config and (texts or files):
        context.report(f"{_PATH}.template", f"its configuration has no effect, since {_PATH}.config is set")
    if "inline" in config:
        return f"{_PATH}.config.inline", config["inline"]
    if ref := config.get("ref"):
        path = f"{_PATH}.config.ref"
        return path, _from_config_map(
            context, path, ref["name"], ref.get("key") or "epp", ref.get("optional")
        )
    path = f"{_PATH}.template"
    if texts:
        return f"{path} (--config-text)", texts[-1]
    if files:
        return f"{path} (--config-file)", _mounted_file(context, path, pod, picker, PurePosixPath(files[-1]))
    return _PATH, None


def _option(flags: list[Flag], *names: str) -> list[str]:
    """Go's flags take one dash or two."""
    return [value for name in names for form in (name, name[1:]) for value in values_of(flags, form)]


def _mounted_file(context: Context, path: str, pod: Json, picker: Json, file: PurePosixPath) -> str | None:
    config_maps = {volume["name"]: volume.get("configMap") for volume in pod.get("volumes", ())}
    for mount in picker.get("volumeMounts", ()):
        if file.is_relative_to(mount["mountPath"]) and (source := config_maps.get(mount["name"])):
            inside = str(PurePosixPath(mount.get("subPath", ""), file.relative_to(mount["mountPath"])))
            key = next((item["key"] for item in source.get("items", ()) if item["path"] == inside), inside)
            return _from_config_map(context, path, source.get("name", ""), key, False)
    raise context.invalid(f"{path}: --config-file {file} is in no ConfigMap volume; use {_PATH}.config")


def _from_config_map(context: Context, path: str, name: str, key: str, optional: bool | None) -> str | None:
    config_map = context.objects.get(CONFIG_MAP, context.namespace, name)
    text: str | None = ((config_map or {}).get("data") or {}).get(key)
    if text is None and not optional:
        fault = f"ConfigMap {name} has no key {key}" if config_map else f"there is no ConfigMap {name}"
        raise PlanningError("ConfigNotFound", f"{path}: {fault} in namespace {context.namespace}")
    return text


def _with_metrics(config: Json, metrics: dict[str, str]) -> Json:
    """Names that the configuration gives come first, and so win."""
    others = [plugin for plugin in config["plugins"] if plugin["type"] != _EXTRACTOR]
    parameters = next(iter(_parameters(config, _EXTRACTOR)), {})
    named = [
        *parameters.get("engineConfigs", ()),
        {"name": parameters.get("defaultEngine", "vllm"), **metrics},
    ]
    return {
        **config,
        "plugins": [*others, {"type": _EXTRACTOR, "parameters": {**parameters, "engineConfigs": named}}],
    }
