"""Sums up a Chrome trace, so that the report says where a tick's time goes."""

import json
from collections import Counter
from pathlib import Path

from .report import table

ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
SHOWN = 15
NAME_CHARACTERS = 110


def summarize_trace(file: Path) -> str:
    events = json.loads(file.read_text("utf-8", "replace"))["traceEvents"]
    chosen, kind = [each for each in events if each.get("cat") in ON_DEVICE], "GPU kernel"
    if not chosen:  # on a CPU, or where the driver does not allow profiling
        chosen, kind = [each for each in events if each.get("cat") == "cpu_op"], "Host operation, nested"
    calls, microseconds = Counter[str](), Counter[str]()
    for event in chosen:
        calls[event["name"]] += 1
        microseconds[event["name"]] += event["dur"]
    total = microseconds.total()
    rows = [
        (f"`{name[:NAME_CHARACTERS]}`", calls[name], f"{time / 1000:.2f}", f"{time / total:.1%}")
        for name, time in microseconds.most_common(SHOWN)
    ]
    return table([kind, "Calls", "ms", "Share"], [*rows, ("All", calls.total(), f"{total / 1000:.2f}", "")])
