"""Runs commands against one clock, and leaves none of their processes behind."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ...common.errors import VoxtickError

POLL_SECONDS = 0.05
DYING_SECONDS = 5  # A process holds its GPU memory until it has ended, which takes a moment.
VOXTICK = ("-m", "voxtick.cli")


class PartFailed(VoxtickError):
    pass


class OutOfTime(PartFailed):
    def __init__(self) -> None:
        super().__init__("the run's time was up: raise --minutes, or choose --parts")


@dataclass(frozen=True)
class LoggedProcess:
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        """Raises if it has ended badly."""
        if code := self.process.poll():
            how = f"killed by signal {-code}" if code < 0 else f"exit status {code}"
            last = self.output.strip().splitlines()[1:][-1:]  # The first line is the command.
            raise PartFailed(": ".join([how, *last])[:300])

    def kill(self) -> None:
        """With its process group, and with the workers that have started groups of their own."""
        family: list[psutil.Process] = []
        if not self.has_ended:
            with suppress(psutil.Error):
                family = psutil.Process(self.process.pid).children(recursive=True)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        deadline = time.monotonic() + DYING_SECONDS
        while (not self.has_ended or any(map(_is_alive, family))) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Runner:
    def __init__(self, logs: Path, seconds: float, environment: Mapping[str, str]) -> None:
        self.logs = logs
        self.environment = environment
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(0, self._end - time.monotonic())

    @contextmanager
    def start(
        self, name: str, arguments: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> Iterator[LoggedProcess]:
        """`arguments` are Python's."""
        if not self.seconds_left:
            raise OutOfTime
        command, log = [sys.executable, "-P", *map(str, arguments)], self.logs / f"{name}.log"
        with log.open("w") as output:
            print("$", shlex.join(command), file=output, flush=True)
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.environment if environment is None else environment,
                start_new_session=True,
            )
        child = LoggedProcess(process, log)
        try:
            yield child
        finally:
            child.kill()

    def wait(self, is_done: Callable[[], object], seconds: float) -> None:
        """For at most `seconds`, and never past the end of the whole run."""
        allowed = min(seconds, self.seconds_left)
        deadline = time.monotonic() + allowed
        while not is_done():
            if time.monotonic() >= deadline:
                raise PartFailed("it was stopped at its time limit") if allowed == seconds else OutOfTime
            time.sleep(POLL_SECONDS)

    def finish(self, child: LoggedProcess, seconds: float) -> None:
        self.wait(lambda: child.has_ended, seconds)
        child.check()
