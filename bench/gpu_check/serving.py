"""Runs `serve`, and `bench load` against it."""

import json
import math
import re
import time
import urllib.request
from contextlib import ExitStack
from typing import Any

import psutil

from ...engine.interface.config import Config
from ...engine.interface.slots import FRAME_SECONDS
from ...engine.models.kyutai.checkpoint.files import locate
from .plan import CheckPlan, cores
from .processes import VOXTICK, LoggedProcess, PartFailed, Runner
from .report import CheckReport, table

# Of the streams that the card should carry: one level that it must manage, and two near its limit.
SHORT_SHARES, LONG_SHARE = (0.1, 0.45, 0.9), 0.3
# A turn is this much longer than the ring, since its pace is known only from short ones.
RING_MARGIN = 1.2
MAX_GENERATORS = 6
HEADINGS = (
    *("Words", "Turn s", "Streams", "Playing", "In progress", "No underrun", "Refused", "Failed"),
    *("Server's wait p50 ms", "p95 ms", "Gateway CPU", "Generator CPU"),
)


class Server:
    def __init__(self, plan: CheckPlan, runner: Runner, report: CheckReport, stack: ExitStack) -> None:
        """Returns once it is ready. It ends with `stack`."""
        self._plan, self._runner, self._report = plan, runner, report
        # A key or an address that is meant for another server must not reach this one.
        self._environment = {
            name: value for name, value in runner.environment.items() if not name.startswith("VOXTICK_")
        }
        self._rows: list[list[object]] = []
        self._notes: list[str] = []
        self._probed: dict[str, Any] | None = None
        # With --overload, a wrong estimate of capacity cannot hide what the card carries.
        arguments = [*VOXTICK, "serve", "--port", 0, "--overload", *plan.model_arguments]
        self._child = child = stack.enter_context(runner.start("serve", arguments, self._environment))
        runner.wait(lambda: child.has_ended or self._find_address(), plan.limit("server"))
        self._check_running()
        self._address = self._find_address()
        (self._worker,) = json.loads(self._get("/v1/status"))["workers"]
        self._show()

    def levels(self, engine_streams: float | None) -> tuple[list[int], list[int]]:
        """For short turns and for long ones."""
        most = min(self._worker["slots"]["total"], engine_streams or math.inf)
        short = sorted({max(1, round(share * most)) for share in SHORT_SHARES})
        return self._plan.streams or short, self._plan.long_streams or [max(1, round(LONG_SHARE * most))]

    def check(self) -> None:
        self._check_running()
        (worker,) = json.loads(self._get("/v1/status"))["workers"]
        if worker["pid"] != self._worker["pid"]:
            self._worker = worker
            raise PartFailed("the worker died: see serve.log")
        self._plan.check_path(worker)

    def short_turns(self, streams: int, is_lightest: bool) -> None:
        with self._report.part(f"Short turns, {streams} streams", extra=not is_lightest):
            level, _ = self._load("short", streams, self._plan.step["words"])
            # Heavier levels are meant to find the limit, so what they lose is a result.
            if level["failed"] and is_lightest:
                raise PartFailed(f"{level['failed']} streams failed: {level['reasons']}")

    def long_turns(self, streams: int) -> None:
        with self._report.part(f"Turns that fill the ring, {streams} streams"):
            if not self._probed:
                raise PartFailed("no short turn has told the model's pace")
            config = json.loads(locate(Config(hf_repo=self._plan.model)).config.read_bytes())
            ring = config["context"] * FRAME_SECONDS
            words = math.ceil(RING_MARGIN * ring / self._probed["seconds_per_word"])
            # All of one length: each then fills the ring, and the load builds up in a third less time.
            options = ["--spread-percent", 0, "--barge-in-percent", 0]
            _, seconds = self._load("long", streams, words, *options)
            if seconds + config["tts_config"]["audio_delay"] < ring:
                raise PartFailed(f"a turn lasted {seconds:.1f} s, and the ring holds {ring:.1f} s")

    def _load(self, kind: str, streams: int, words: int, *options: object) -> tuple[dict[str, Any], float]:
        """Returns the level's results, and how long a turn lasts."""
        self._check_running()
        plan, runner = self._plan, self._runner
        results = runner.logs / f"{kind}-{streams}.json"
        arguments = [*VOXTICK, "bench", "load", "--url", self._address, "--json", results, *options]
        arguments += ["--streams", streams, "--words", words, "--seconds", plan.seconds]
        arguments += ["--processes", max(1, min(MAX_GENERATORS, cores() // 3, streams // 50))]
        arguments += ["--start-words", self._probed["start_words"]] if self._probed else []
        busiest = _Busiest(self._child)
        with runner.start(results.stem, arguments, self._environment) as child:
            runner.wait(lambda: busiest.sample() or child.has_ended, plan.limit(kind) + plan.seconds)
            child.check()
        written = json.loads(results.read_text())
        (level,), self._probed = written["levels"], self._probed or written["probed"]
        seconds = words * written["probed"]["seconds_per_word"]
        waits = level["server_ms"] or {}
        self._rows.append(
            [
                *(words, f"{seconds:.1f}", streams, level["playing_mean"], level["in_progress_mean"]),
                *(f"{level['clean']} of {level['measured']}", level["refused"], level["failed"]),
                *(waits.get("p50", ""), waits.get("p95", "")),
                *(f"{busiest.percent:.0f}%", f"{level['generator_cpu_percent']:.0f}%"),
            ]
        )
        self._notes += [f"- {streams} streams of {words} words: {each}" for each in level["warnings"]]
        self._show()
        results.with_suffix(".metrics.txt").write_bytes(self._get("/metrics"))
        self.check()
        if not waits:
            raise PartFailed(f"no stream got audio: {level['reasons']}")
        return level, seconds

    def _show(self) -> None:
        title = f"{self._worker['slots']['total']} slots on {self._worker['device']}, {self._worker['path']}:"
        self._report.show("Server", "\n\n".join([title, table(HEADINGS, self._rows), "\n".join(self._notes)]))

    def _find_address(self) -> str:
        found = re.search(r"Ready: ws://(\S+) ", self._child.output)
        return found[1] if found else ""

    def _check_running(self) -> None:
        self._child.check()
        if self._child.has_ended:
            raise PartFailed("the server has stopped: see serve.log")

    def _get(self, path: str) -> bytes:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._address}{path}", timeout=5) as response:
            return response.read()


class _Busiest:
    """The share of a core that a process took in its busiest second."""

    def __init__(self, child: LoggedProcess) -> None:
        self.percent = 0.0
        self._process, self._since = psutil.Process(child.process.pid), time.monotonic()
        self._process.cpu_percent()

    def sample(self) -> None:
        if (now := time.monotonic()) >= self._since + 1:
            self.percent, self._since = max(self.percent, self._process.cpu_percent()), now
