"""The work on one phrase, in a thread that can be paused between its steps, stopped, or given up."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar

from ....common.errors import RequestError, first_line

MOST_CREDIT_SECONDS = 1.0

_current: ContextVar["Job"] = ContextVar("job")


class Job:
    def __init__(self, work: Callable[["Job"], None], clock: Callable[[], float], debt: float = 0) -> None:
        """`debt` is that of the stream's job before."""
        self.is_running = self.is_done = False  # A job that is neither waits for `resume`.
        self.error: RequestError | None = None
        self.must_wait = False  # at its next `give_way`
        self.is_first = False  # Its stream has had no audio.
        self.is_outsized = self.has_wasted_time = False
        self._work: Callable[[Job], None] | None = work
        self._clock, self._debt = clock, debt
        self._expected = 0.0  # seconds of audio that are being made
        self._spent: tuple[float, float | None] = 0, None  # before the present turn, and when that began
        self._step_began = 0.0
        self._resumed, self._ended = threading.Semaphore(0), threading.Event()
        self._is_stopped = False
        self._interrupt: Callable[[], None] | None = None

    @property
    def seconds(self) -> float:
        """The time that it has run."""
        before, since = self._spent
        return before if since is None else before + self._clock() - since

    @property
    def debt(self) -> float:
        """By how much its stream's work has lasted longer than the audio that came of it."""
        return self._debt + self.seconds - self._expected

    @property
    def step_seconds(self) -> float:
        """How long it has run without a sign of life."""
        return time.monotonic() - self._step_began if self.is_running else 0

    # From other threads

    def resume(self) -> None:
        self._step_began, self._spent = time.monotonic(), (self.seconds, self._clock())
        self.is_running, self.must_wait = True, False
        work, self._work = self._work, None
        if work:  # A daemon, so that one which hangs cannot keep the process from ending.
            threading.Thread(target=self._run, args=(work,), name="phrase", daemon=True).start()
        else:
            self._resumed.release()

    def stop(self) -> None:
        """The thread ends with its present step, or sooner if that step can be interrupted."""
        self._is_stopped, self._work = True, None
        self._resumed.release()
        if interrupt := self._interrupt:
            interrupt()

    def give_up(self, error: RequestError) -> None:
        self.error, self.is_done = error, True
        self.stop()

    def join(self, seconds: float) -> bool:
        return self._ended.wait(seconds)

    # From its own thread

    def deliver(self, audio_seconds: float) -> None:
        self._debt = max(self._debt - audio_seconds, -MOST_CREDIT_SECONDS - self.seconds)
        self.is_first = self.is_first and not audio_seconds
        self._expected = 0

    def expect(self, audio_seconds: float) -> None:
        self._expected = audio_seconds

    def begin_step(self) -> None:
        self._check()
        self._step_began = time.monotonic()

    def give_way(self, always: bool = False) -> None:
        if always or self.must_wait:
            self._end_turn()
            self._resumed.acquire()
        self._check()

    def interrupt_with(self, interrupt: Callable[[], None]) -> None:
        self._interrupt = interrupt
        self._check()

    def _check(self) -> None:
        if self._is_stopped:
            raise RequestError("the phrase was stopped", "engine_failed")

    def _end_turn(self) -> None:
        self._spent = self.seconds, None
        self.is_running = False

    def _run(self, work: Callable[["Job"], None]) -> None:
        _current.set(self)
        try:
            work(self)
        except Exception as error:  # One phrase's failure must not stop other slots.
            # A new error has no traceback, whose frames would keep the voice in memory.
            if isinstance(error, RequestError):
                self.error = self.error or RequestError(str(error), error.code, error.field)
            else:
                self.error = self.error or RequestError(first_line(error), "engine_failed")
        finally:
            self.is_done = True
            self._end_turn()
            self._ended.set()


# A speaker may call these. Outside a job they do nothing.


def begin_step() -> None:
    """Shows that the phrase does not hang. It raises if the phrase is no longer wanted."""
    if job := _current.get(None):
        job.begin_step()


def give_way() -> None:
    """Between two slow steps, lets phrases that are more urgent go first."""
    if job := _current.get(None):
        job.give_way()
        job.begin_step()


def expect_audio(seconds: float) -> None:
    """So much audio will come at once, so the phrase is not heavy merely for having given none yet."""
    if job := _current.get(None):
        job.expect(seconds)


def note_outsized() -> None:
    """The phrase has turned out far longer than its words suggest, so ordinary phrases may go first."""
    if (job := _current.get(None)) and not job.is_outsized:
        job.is_outsized = True
        job.give_way(always=True)


def is_outsized_now() -> bool:
    return (job := _current.get(None)) is not None and job.is_outsized


def note_waste() -> None:
    """The phrase has lost time to a failure, so its cost says nothing about the model's speed."""
    if job := _current.get(None):
        job.has_wasted_time = True
    note_outsized()


def interrupt_with(interrupt: Callable[[], None]) -> None:
    """Another thread will call this if the work that follows hangs, or is no longer wanted."""
    if job := _current.get(None):
        job.interrupt_with(interrupt)
