"""What a run is to measure, and what each part may take."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import PartFailed

CHECKOUT = Path(__file__).resolve().parents[2]
MINUTES = 8
SPARE_SECONDS = 25  # to start, to end the last processes, to draw and to remove the checkpoint
# Seconds. They add up to more than a run has, so that only a part that hangs meets its own limit.
LIMITS = {"machine": 60, "checkpoint": 90, "tests": 150, "sweep": 75, "server": 75, "short": 60, "long": 130}


@dataclass(frozen=True)
class CheckPlan:
    model: str  # a Hub id or a path, which is yet to be written if the checkpoint is synthetic
    device: str
    step: dict[str, Any]  # the options of `bench step`, parsed
    step_arguments: list[str]  # and as they were given
    batch_sizes: list[int]
    streams: list[int]  # on short turns. Without any, they follow from what the card has shown.
    long_streams: list[int]
    seconds: float  # to measure at each level of load
    minutes: float

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def limit(self, part: str) -> float:
        return LIMITS[part] * max(1, self.minutes / MINUTES)

    @property
    def model_arguments(self) -> list[object]:
        """The options that `serve` shares with `bench step`."""
        arguments: list[object] = ["--model", self.model, "--device", self.device]
        for name in ("dtype", "codec_dtype", "n_q"):
            arguments += [f"--{name.replace('_', '-')}", value] if (value := self.step[name]) else []
        arguments += [f"--voices={each}" for each in self.step["voices"]]
        return arguments + ["--eager"] * self.step["eager"]

    def has_baseline(self, slots: int) -> bool:
        return bool(self.step["baseline"]) and slots <= (self.step["baseline_up_to"] or slots)

    def check_path(self, result: dict[str, Any]) -> None:
        """`result` is a row of the sweep, or a worker's status."""
        tuned = "Triton kernels in graphs" if self.on_gpu else "C++ kernels"
        if tuned not in result["path"] or result.get("degraded"):
            reason = result.get("degraded") or f"not {tuned}"
            raise PartFailed(f"the engine fell back to {result['path']}: {reason}")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
