"""Runs each abuse against a fresh server of its own, while a well-behaved caller times its waits."""

import itertools
import json
import math
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgpack
import psutil
from websockets import WebSocketException
from websockets.sync.client import connect

from ...common.errors import VoxtickError
from ...common.event_loop import raise_file_limit
from ..gpu_check.processes import Runner
from ..shapes import CODECS
from ..step import in_fresh_process, make_checkpoint
from .abuses import ABUSES, MB, Target, request
from .wire import HOST, PATIENCE_SECONDS

MEMORY_CAP_MB = 1024  # that each of the server's processes may grow by
SLOTS, ADMIN_KEY = 8, "admin"
QUIET_SECONDS, START_SECONDS = 2, 600
READY = re.compile(r"Ready: ws://[\d.]+:(\d+)")
WITH_FEW_FILES = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
from voxtick.cli.main import main
main()
"""
TURN = "Thank you for waiting. I have found your order."


@dataclass
class Result:
    name: str
    answer: str  # to the abuser
    usual_gap_ms: float
    gap_ms: float
    errors: list[str]  # of the other caller
    growth_mb: float  # of the gateway, at its peak


def measure(name: str) -> Result:
    abuse = ABUSES[name]
    with (
        _server(abuse.model) as (gateway, port),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as abuser,
    ):
        abuser.submit(raise_file_limit).result()
        abuser.submit(run_abuse, None, Target(port)).result()
        _call_until(port, _after(QUIET_SECONDS / 2))
        usual, _ = _call_until(port, _after(QUIET_SECONDS))
        before = gateway.memory_info().rss
        Path(f"/proc/{gateway.pid}/clear_refs").write_text("5")  # This resets its peak.
        model = "codec" if abuse.model == "codec" else None
        answer = abuser.submit(run_abuse, name, Target(port, model=model))
        gap, errors = _call_until(port, answer.done)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.pid}/status").read_text())
        growth = (1024 * int(peak[1]) - before) / MB if peak else float("inf")
        return Result(name, answer.result(), 1000 * usual, 1000 * gap, errors, growth)


def run_abuse(name: str | None, target: Target) -> str:
    """Without a name, it only does the imports."""
    try:
        return ABUSES[name].run(target) if name else ""
    except OSError as error:
        return f"no answer: {error}"


def _after(seconds: float) -> Callable[[], bool]:
    ends_at = time.monotonic() + seconds
    return lambda: time.monotonic() > ends_at


def _call_until(port: int, is_over: Callable[[], bool]) -> tuple[float, list[str]]:
    """Short turns, each on a new socket. Returns the longest wait for any message, and the errors."""
    gap, errors = 0.0, list[str]()
    while not is_over():
        times = [time.monotonic()]
        try:
            with connect(f"ws://{HOST}:{port}/v1/stream", open_timeout=PATIENCE_SECONDS) as socket:
                for fields in ({"type": "open"}, {"type": "text", "text": TURN}, {"type": "end"}):
                    socket.send(msgpack.packb({"context": 0, **fields}) or b"")
                while (reply := msgpack.unpackb(socket.recv(PATIENCE_SECONDS)))["type"] not in (
                    "done",
                    "error",
                ):
                    times.append(time.monotonic())
                errors += [reply["message"]] if reply["type"] == "error" else []
        except (OSError, WebSocketException) as error:
            errors.append(str(error))
            time.sleep(0.1)
        times.append(time.monotonic())
        gap = max(gap, *(later - earlier for earlier, later in itertools.pairwise(times)))
    return gap, sorted(set(errors))


@contextmanager
def _server(model: str) -> Iterator[tuple[psutil.Process, int]]:
    """A codec is loaded beside hum, which speaks for the other caller."""
    # A key or an address that is meant for another server must not reach this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VOXTICK_")}
    with tempfile.TemporaryDirectory(prefix="voxtick-") as folder:
        runner = Runner(Path(folder), math.inf, environment)
        options = ["--device", "cpu", "--slots", SLOTS, "--port", 0, "--admin-key", ADMIN_KEY]
        options += ["--model-root", folder, *["--model", "hum"] * (model != "speech")]
        with runner.start("serve", ["-c", WITH_FEW_FILES, "serve", *options]) as child:
            runner.wait(lambda: child.has_ended or READY.search(child.output), START_SECONDS)
            child.check()
            port = int(READY.findall(child.output)[0])
            if model == "codec":
                in_fresh_process(make_checkpoint, codec := Path(folder, "codec"), "tiny", CODECS[0])
                body = json.dumps({"source": str(codec)}).encode()
                if (answer := request(Target(port, ADMIN_KEY), "PUT", "/v1/models/codec", body)) != "served":
                    raise VoxtickError(f"the server did not load a codec: {answer}")
            gateway = psutil.Process(child.process.pid)
            for process in (gateway, *gateway.children(recursive=True)):
                cap = process.memory_info().data + MEMORY_CAP_MB * MB
                process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
            yield gateway, port
