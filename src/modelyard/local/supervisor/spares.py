"""Copies of `up`, each waiting to become a `modelyard` command, which finds most of its imports done.

They are forked before there is an event loop, a thread or a listener, so they hold none.
"""

import fcntl
import gc
import json
import os
import runpy
import socket
import sys
from collections.abc import Mapping, Sequence

from modelyard.http.sockets import allow_many_connections

_MOST_DESCRIPTORS = 16


class Spare:
    """It ends by itself if its channel closes with no command."""

    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid = pid
        self.returncode = 0
        self.channel = channel

    def become(
        self, arguments: Sequence[str], env: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> None:
        """`descriptors` are ours, by the number that each is to have there."""
        with self.channel:
            socket.send_fds(self.channel, [b"+"], descriptors.values())
            self.channel.sendall(json.dumps([arguments, dict(env), list(descriptors)]).encode())

    def wait(self) -> int:
        self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode


def fork_spares(count: int) -> list[Spare]:
    """Returns only in this process."""
    # macOS's system libraries may crash in a fork, and a stream that is closed here would be closed there.
    if sys.platform != "linux" or None in (sys.stdin, sys.stdout, sys.stderr):
        return []
    allow_many_connections()
    # Collecting garbage writes to every object, which would cost each process a copy of them all.
    gc.freeze()
    spares: list[Spare] = []
    for _ in range(count):
        ours, theirs = socket.socketpair()
        if not (pid := os.fork()):
            for channel in (ours, *(each.channel for each in spares)):
                channel.close()
            _let_go(keep=theirs.fileno())
            _await_command(theirs)
            sys.exit()
        theirs.close()
        spares.append(Spare(pid, ours))
    return spares


def _let_go(keep: int) -> None:
    """Of the terminal, the descriptors that `up` was given, and any text that it could not write."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    sys.stdout.flush()
    sys.stderr.flush()
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))


def _await_command(channel: socket.socket) -> None:
    with channel, channel.makefile("rb") as rest:
        received = socket.recv_fds(channel, 1, _MOST_DESCRIPTORS)[1]
        if not (orders := rest.read()):
            os._exit(0)
    arguments, env, numbers = json.loads(orders)
    _renumber(received, numbers)
    _retitle(arguments)
    os.environ.update(env)
    # As under PYTHONSAFEPATH.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.argv[1:] = arguments
    runpy.run_module("modelyard", run_name="__main__", alter_sys=True)


def _retitle(arguments: Sequence[str]) -> None:
    """For `ps`. The library finds the title's place by the environment, so that must not have changed yet."""
    from setproctitle import setproctitle

    setproctitle(" ".join(["modelyard", *arguments]))


def _renumber(descriptors: Sequence[int], numbers: Sequence[int]) -> None:
    # One may have the number that is meant for another, so all step aside first.
    aside = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in descriptors]
    for each in descriptors:
        os.close(each)
    for each, number in zip(aside, numbers, strict=True):
        os.dup2(each, number)
        os.close(each)
