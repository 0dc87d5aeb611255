"""Starts `voxtick` and its workers as processes that are forked from one that has already done their imports.

Those imports are most of what a start costs, and the tests make some two hundred starts. One template process
serves a whole run of pytest. A forked process has its own id, memory, signals and exit status, but it is the
template's child, and it has torch in its memory. Tests of such things start the real command.
"""

import atexit
import fcntl
import gc
import importlib
import logging
import multiprocessing
import os
import pickle
import pkgutil
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from support import quick

TESTS = Path(__file__).parents[1]
FOLDER_VARIABLE = "TEST_TEMPLATE_FOLDER"  # It tells pytest's workers where the template's socket is.
LARGEST_JOB = 2**20
WITHOUT_MODELS = ("voxtick.common", "voxtick.gateway", "voxtick.cli")
WITH_MODELS = (*WITHOUT_MODELS, "voxtick.voices", "voxtick.engine", "voxtick.bench")
# The product imports these only once it needs them.
LATE_IMPORTS = ("torch._dynamo", "matplotlib.figure", "matplotlib.backends.backend_svg")
# These are programs, or else need Triton.
NOT_IMPORTED = ("__main__", "gpu_check", "cuda")


class Job(NamedTuple):
    module: str  # to run as `python -m` would
    arguments: list[str]
    environment: dict[str, str]
    cwd: str
    descriptors: list[int]  # the number that the process has for each of the descriptors that come along
    forks_children: bool


@contextmanager
def template_for_this_run():
    """The template starts when it is first needed, and ends with the block or with this process."""
    folder = os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="voxtick-template-")
    Path(folder, "owner").write_text(str(os.getpid()))
    try:
        yield
    finally:
        shutil.rmtree(folder)


def start_template(environment):
    """Unless it has been started. It returns at once, since jobs can wait in the socket's queue."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    with (folder / "log").open("ab") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        try:
            if (folder / "socket").exists():
                return
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(str(folder / "socket"))
                listener.listen()
                command = [
                    sys.executable,
                    "-m",
                    __name__,
                    str(listener.fileno()),
                    *["--quick"] * quick.is_on(),
                ]
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                subprocess.Popen(command, env=environment, cwd=TESTS, pass_fds=[listener.fileno()], **streams)
        finally:
            fcntl.flock(log, fcntl.LOCK_UN)  # The template has the file open too.


class Forked:
    """As much of `subprocess.Popen` as the tests and the gateway use. It dies with the process that asked."""

    def __init__(self, module, arguments, environment, cwd, descriptors, forks_children=False):
        """`descriptors` maps a number in the new process to one in this process."""
        self.args, self.returncode = arguments, None
        self._waiting = threading.Lock()
        folder = Path(os.environ[FOLDER_VARIABLE])
        self._template = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._template.connect(str(folder / "socket"))
        job = Job(module, arguments, environment, str(cwd), list(descriptors), forks_children)
        socket.send_fds(self._template, [pickle.dumps(tuple(job))], descriptors.values())
        try:
            self.pid = int(self._template.recv(16))
        except (ConnectionError, ValueError):
            raise RuntimeError(f"the template has failed: {(folder / 'log').read_text()}") from None

    def poll(self):
        return self._exit_status(0)

    def wait(self, timeout=None):
        if self._exit_status(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _exit_status(self, timeout):
        with self._waiting:
            if self.returncode is None:
                ready = select.poll()
                ready.register(self._template, select.POLLIN)
                if ready.poll(timeout and 1000 * timeout):
                    self.returncode = int(self._template.recv(16))
                    self._template.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def skip_initializing_absent_weights():
    """Before moshi loads a model, it draws random values for weights that have no storage yet."""
    from moshi.models import LMModel

    initialize = LMModel._init_weights
    LMModel._init_weights = lambda model: None if model.text_linear.weight.is_meta else initialize(model)


# The rest runs in the template, and in the processes that it forks.


def _import_package(name):
    package = importlib.import_module(name)
    for each in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if each.name not in NOT_IMPORTED:
            _import_package(f"{name}.{each.name}")


def _serve(listener):
    """Returns in a forked process, with its job. A job's connection gets the id, and then the exit status."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    owner, clients = int((folder / "owner").read_text()), {}
    # A child's exit wakes the loop through this pair.
    wakes, woken = socket.socketpair()
    wakes.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakes.fileno())
    abandoned = set()
    try:
        while folder.exists():
            os.kill(owner, 0)
            watched = [client for pid, client in clients.items() if pid not in abandoned]
            readable, _, _ = select.select([listener, woken, *watched], [], [], 0.2)
            if woken in readable:
                woken.recv(4096)
            for pid, client in list(clients.items()):
                if client in readable:  # It sends nothing after its job, so it has gone.
                    os.kill(pid, signal.SIGKILL)
                    abandoned.add(pid)
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    abandoned.discard(pid)
                    with clients.pop(pid), suppress(ConnectionError):
                        client.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
            if listener in readable:
                client, _ = listener.accept()
                data, descriptors, _, _ = socket.recv_fds(client, LARGEST_JOB, 16)
                if not data:
                    continue
                if not (pid := os.fork()):
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    for each in (listener, wakes, woken, client, *clients.values()):
                        each.close()
                    clients.clear()
                    return Job(*pickle.loads(data)), descriptors
                clients[pid] = client
                with suppress(ConnectionError):
                    client.send(b"%d" % pid)
                for descriptor in descriptors:
                    os.close(descriptor)
    finally:
        for pid in clients:
            os.kill(pid, signal.SIGKILL)
    os._exit(0)


def _take_surroundings(job, descriptors):
    # They are first moved out of the way, since one may have the number that another is to get.
    spares = [
        fcntl.fcntl(each, fcntl.F_DUPFD, max(*job.descriptors, *descriptors) + 1) for each in descriptors
    ]
    for each in descriptors:
        os.close(each)
    for number, spare in zip(job.descriptors, spares, strict=True):
        os.dup2(spare, number)
        os.close(spare)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    changed = {name for name, _ in os.environ.items() ^ job.environment.items()}
    os.environ.clear()
    os.environ.update(job.environment)
    os.chdir(job.cwd)
    # These libraries have read the environment, or seeded themselves, when they were imported.
    if any(name.startswith("HF_") for name in changed) and "huggingface_hub.constants" in sys.modules:
        importlib.reload(sys.modules["huggingface_hub.constants"])
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def _fork_children():
    """From here on, the gateway's workers and converters come from the template too."""
    real = subprocess.Popen

    class Popen(real):
        def __new__(cls, command, *arguments, **options):
            if command[:3] != [sys.executable, "-P", "-m"]:
                return super().__new__(cls)
            with Path(os.devnull).open() as nothing:
                descriptors = {0: nothing.fileno()} | {each: each for each in (1, 2, *options["pass_fds"])}
                return Forked(command[3], command[4:], dict(os.environ), Path.cwd(), descriptors)

    subprocess.Popen = Popen


def _shorten_benchmarks():
    """`bench step` measures in a fresh process, and then reads half a gigabyte to time the memory.

    The test of `make gpu-check` does both in full.
    """
    from voxtick.bench import step

    step.multiprocessing = SimpleNamespace(get_context=lambda _: multiprocessing.get_context("fork"))
    if not quick.is_on():
        from voxtick.bench import roofline

        roofline.STREAMED_BYTES = 2**24


def _run(job):
    """Does what the interpreter would, but for freeing each object at the exit, which takes a second."""
    atexit._clear()
    atexit.register(logging.shutdown)
    sys.argv[:] = [job.module, *job.arguments]
    if not hasattr(sys.modules.get(job.module), "__path__"):
        sys.modules.pop(job.module, None)  # It is about to run again, as `__main__`.
    try:
        runpy.run_module(job.module, run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as exit:
        status = exit.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main():
    gc.disable()
    del sys.path[0]  # The tests' folder, which a user's process would not have.
    if "--quick" in sys.argv:
        quick.turn_on()
    for name in WITHOUT_MODELS if quick.is_on() else WITH_MODELS:
        _import_package(name)
    if not quick.is_on():
        for name in LATE_IMPORTS:
            importlib.import_module(name)
        skip_initializing_absent_weights()
    importlib.import_module("voxtick.gateway.text.front_end").compile_languages()
    _shorten_benchmarks()
    gc.freeze()  # A collection would copy every page that the imports filled.
    gc.enable()
    job, descriptors = _serve(socket.socket(fileno=int(sys.argv[1])))
    _take_surroundings(job, descriptors)
    if job.forks_children:
        _fork_children()
    _run(job)


if __name__ == "__main__":
    main()
