"""Looking at processes."""

import contextlib
import re

import psutil


def is_alive(pid):
    """A zombie counts as dead: in a container there may be nobody to collect it."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def parts_of(supervisor):
    """The store, the controller and the gateway, by the names that `ps` shows. One may be missing."""
    found = {}
    for child in psutil.Process(supervisor).children():
        with contextlib.suppress(psutil.Error):
            if named := re.search(r"\bmodelyard (store|controller|gateway) --", " ".join(child.cmdline())):
                found[named[1]] = child
    return found


def fork_servers(supervisor):
    """Forks keep their server's command line, but are not the supervisor's children."""
    found = []
    for child in psutil.Process(supervisor).children():
        with contextlib.suppress(psutil.Error):
            if any(word.endswith(".fork_server") for word in child.cmdline()):
                found.append(child)
    return found
