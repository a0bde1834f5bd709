"""Working out how to serve a model from its files' names and its config. Nothing is loaded or run."""

from pathlib import Path, PurePosixPath

from modelyard.cli.output import did_you_mean, remark
from modelyard.cli.running.hub import of_repository
from modelyard.cli.running.recipes import (
    ASK,
    CERTAIN,
    CONFIG,
    GGUF,
    HUGGING_FACE,
    LLM,
    WEIGHTS,
    Recipe,
    has_weights,
    matching,
    of_transformer,
    stated,
)
from modelyard.engines.llama_server import gguf_files
from modelyard.errors import ModelyardError
from modelyard.server.environment import REQUIREMENTS
from modelyard.server.errors import LoadError
from modelyard.server.loading import SUFFIXES, find_model
from modelyard.storage.uris import PROVIDERS, is_archive, provider_of, redacted, scheme_of


def of_path(path: Path, given: str | None, task: str | None) -> Recipe:
    try:
        return _of_path(path, given, task)
    except OSError as error:
        raise ModelyardError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _of_path(path: Path, given: str | None, task: str | None) -> Recipe:
    if not path.exists():
        near = did_you_mean(path.name, (entry.name for entry in path.parent.glob("*")))
        hint = near if path.parent.exists() else "; a model on the hub is hf://OWNER/MODEL"
        raise ModelyardError(f"there is no file or folder {path}{hint}")
    if path.is_file() and is_archive(path.name):
        return stated(given, task, f"{path} is an archive; unpack it, or {ASK}")
    names = [entry.name for entry in path.glob("*")]
    # A model.py may load weights that lie beside it.
    if given is None and "model.py" in names and find_model(path).framework == "python":
        return Recipe("python")
    if given in (None, HUGGING_FACE) and has_weights(names):
        return of_transformer(names, (path / CONFIG).read_bytes(), task)
    if given in (LLM, GGUF) or (given is None and gguf_files(path)):
        return Recipe(given or GGUF)
    if path.is_file() and (path.name in (CONFIG, "MLmodel") or matching([path.name], WEIGHTS)):
        raise ModelyardError(f"{path} is one part of a model; give its folder")
    try:
        found = _framework(path, names, given)
    except LoadError as error:
        hint = "; a manifest is for 'modelyard up'" if path.suffix in (".yaml", ".yml") else f"; or {ASK}"
        raise ModelyardError(f"{error}{hint}") from error
    if found == HUGGING_FACE:
        raise ModelyardError(f"{path} has a {CONFIG} and no weights: expected {' or '.join(WEIGHTS)}")
    if path.is_dir():
        return Recipe(found)
    if path.with_name(REQUIREMENTS).is_file():
        remark(f"Note: only {path.name} is served; to install the {REQUIREMENTS} beside it, give the folder.")
    # A replica gets the file in a folder, where the server looks only for the usual names.
    is_usual = path.name == "model.py" or path.suffix in SUFFIXES.get(found, ())
    return Recipe(found, file=None if is_usual and not path.name.startswith(".") else path.name)


def _framework(path: Path, names: list[str], given: str | None) -> str:
    try:
        return find_model(path, given).framework
    except LoadError:
        # A file such as metrics.json looks like a model too, until the format is known.
        certain = [each for each, endings in CERTAIN.items() if any(name.endswith(endings) for name in names)]
        if given or len(certain) != 1 or certain == [GGUF]:
            raise
        return find_model(path, certain[0]).framework


def of_uri(uri: str, given: str | None, task: str | None, file: str | None) -> Recipe:
    if provider_of(uri) == "huggingface":
        return of_repository(uri, given, task, file)
    if provider_of(uri) is None and scheme_of(uri) != "pvc":
        known = ", ".join(f"{scheme}://" for scheme in (*PROVIDERS, "pvc"))
        raise ModelyardError(f"{scheme_of(uri)}:// is not supported; use a path, {known}")
    suffix = PurePosixPath(redacted(uri).partition("://")[2].partition("/")[2]).suffix
    guess = next((name for name, suffixes in CERTAIN.items() if suffix in suffixes), None)
    return stated(given or guess, task, f"cannot tell what {redacted(uri)} holds; {ASK}")
