"""Child processes. Each leads a process group, which ends when it does and when the supervisor does."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, Self

from modelyard.local.supervisor import reaper
from modelyard.local.supervisor.spares import Spare

Sink = Callable[[bytes], object]

MODELYARD = (sys.executable, "-m", "modelyard")

_READ_BYTES = 64 * 1024
# More than any pipe holds, yet finite: a process that left the group may still be writing.
_FINAL_READS = 32


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    folder: Path | None = None
    descriptors: Sequence[int] = ()
    # Whether it is a command of ours that a copy of this process may run.
    may_use_spare: bool = False


class Child(Protocol):
    """What is needed of a `subprocess.Popen`."""

    pid: int
    returncode: int

    def wait(self) -> int: ...


class Launcher:
    """Starts processes, and keeps a reaper informed of them. Leaving the context kills all that remain."""

    def __init__(self, lock: int | None = None, spares: Sequence[Spare] = ()) -> None:
        """The reaper holds the descriptor `lock` until the last process is gone."""
        self._locks = () if lock is None else (lock,)
        self._spares = list(spares)
        self._groups: set[int] = set()

    def __enter__(self) -> Self:
        self._start_reaper()
        return self

    def __exit__(self, *_: object) -> None:
        for group in self._groups:
            reaper.kill_group(group)
        self._reaper.communicate()

    def start(self, command: Command, output: Sink, stdout: Sink | None = None) -> "Process":
        """`output` gets all that the process prints, unless `stdout` takes that stream for itself."""
        if command.may_use_spare and self._spares:
            return self._start_in(self._spares.pop(), command, output)
        child = subprocess.Popen(
            command.argv,
            env=command.env,
            cwd=command.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if stdout else subprocess.STDOUT,
            pass_fds=command.descriptors,
            start_new_session=True,
        )
        streams = ((child.stdout, stdout or output), (child.stderr, output))
        return self.adopt(child, {pipe: sink for pipe, sink in streams if pipe})

    def adopt(self, child: Child, pipes: dict[IO[bytes], Sink]) -> "Process":
        """Look after the leader of a process group."""
        self._groups.add(child.pid)
        self._tell(f"+{child.pid}\n")
        return Process(child, pipes, self._forget)

    def _start_in(self, spare: Spare, command: Command, output: Sink) -> "Process":
        reading, writing = os.pipe()
        process = self.adopt(spare, {os.fdopen(reading, "rb"): output})
        # If it has ended, `process` will say how.
        with os.fdopen(writing, "wb"), contextlib.suppress(ConnectionError):
            passed = {1: writing, 2: writing} | {each: each for each in command.descriptors}
            spare.become(command.argv[len(MODELYARD) :], command.env, passed)
        return process

    def _forget(self, group: int) -> None:
        self._groups.discard(group)
        self._tell(f"-{group}\n")

    def _tell(self, lines: str) -> None:
        assert self._reaper.stdin
        if self._reaper.stdin.closed:
            return
        try:
            self._reaper.stdin.write(lines.encode())
        except BrokenPipeError:
            self._reaper.communicate()
            self._start_reaper()

    def _start_reaper(self) -> None:
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=self._locks,
            start_new_session=True,
        )
        self._tell("".join(f"+{group}\n" for group in self._groups))


class Process:
    def __init__(self, child: Child, pipes: dict[IO[bytes], Sink], on_exit: Callable[[int], None]) -> None:
        self.pid = child.pid
        self._child = child
        self._pipes = pipes
        self._on_exit = on_exit
        self._ended = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        for pipe in pipes:
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe.fileno(), self._read, pipe)
        # asyncio's own subprocesses yield to the loop while starting, when the reaper doesn't know them yet.
        threading.Thread(target=self._collect, name=f"wait-{self.pid}", daemon=True).start()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    async def wait(self) -> int:
        """The exit code as a shell gives it: 128 + n after signal n."""
        await self._ended.wait()
        code = self._child.returncode
        return code if code >= 0 else 128 - code

    def kill(self, number: int = signal.SIGKILL) -> None:
        if self.running:
            reaper.kill_group(self.pid, number)

    async def terminate(self, seconds: float) -> int:
        """Ask the group to end, and kill it after `seconds`."""
        self.kill(signal.SIGTERM)
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), seconds)
        finally:
            self.kill()
        return await self.wait()

    def _collect(self) -> None:
        self._child.wait()
        # As in a container, nothing outlives the first process.
        reaper.kill_group(self.pid)
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._finish)

    def _finish(self) -> None:
        for pipe in self._pipes:
            for _ in range(_FINAL_READS):
                if not self._read(pipe):
                    break
            self._loop.remove_reader(pipe.fileno())
            pipe.close()
        self._on_exit(self.pid)
        self._ended.set()

    def _read(self, pipe: IO[bytes]) -> bool:
        try:
            data = os.read(pipe.fileno(), _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._pipes[pipe](data)
        else:
            self._loop.remove_reader(pipe.fileno())
        return bool(data)
