"""Child processes that are waited for with a limit, and never left behind."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .errors import BenchError

Command = Sequence[object]
PATIENCE = 60.0


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    cpu_seconds: float


def pinned(command: Command, *cores: int) -> Command:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


def _contents(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


class Child:
    """Leaving its `with` ends it and its process group."""

    def __init__(self, command: Command, environment: Mapping[str, str] | None = None) -> None:
        words = [str(word) for word in command]
        self._name = shlex.join(words)
        # Files, since a pipe that nobody reads would stall it, and a reader would take a core.
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            env=environment,
            start_new_session=True,
        )
        self.pid = self._process.pid
        self._end = os.pidfd_open(self.pid)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is None:
            # SIGTERM first, so that it can remove its files and stop what it started.
            for how in signal.SIGTERM, signal.SIGKILL:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.pid, how)
                self._ends_within(3)
            self._process.wait()
        os.close(self._end)
        self._stdout.close()
        self._stderr.close()

    def stdout(self) -> str:
        return _contents(self._stdout.fileno())

    def wait_until(self, is_ready: Callable[["Child"], bool], patience: float = PATIENCE) -> None:
        deadline = time.monotonic() + patience
        while not is_ready(self):
            if self._ends_within(0.005):
                raise self._failure("ended before it was ready")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready within {patience:g} s")

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)

    def finish(self, patience: float = PATIENCE) -> Finished:
        if not self._ends_within(patience):
            raise self._failure(f"did not end within {patience:g} s")
        _, status, usage = os.wait4(self.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if self._process.returncode != 0:
            raise self._failure(f"failed with status {self._process.returncode}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Finished(self.stdout(), _contents(self._stderr.fileno()), cpu_seconds)

    def _ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._end], [], [], seconds)[0])

    def _failure(self, what: str) -> BenchError:
        output = self.stdout() + _contents(self._stderr.fileno())
        return BenchError(f"{self._name} {what}:\n{output}")


def run(
    command: Command, environment: Mapping[str, str] | None = None, patience: float = PATIENCE
) -> Finished:
    with Child(command, environment) as child:
        return child.finish(patience)
