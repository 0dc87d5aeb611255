"""The parts of the check, in order. What matters most comes first, since a slow machine loses the end."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

from .cuda_tests import judge_tests, start_tests, tests_have_ended
from .plan import CHECKOUT, CheckPlan, cores
from .processes import VOXTICK, PartFailed, Runner
from .report import CheckReport, table
from .serving import Server
from .sweep import Sweep

PARTS = ("tests", "sweep", "serve")


def child_environment(plan: CheckPlan, scratch: Path) -> dict[str, str]:
    defaults = {"HF_HUB_OFFLINE": "1"}
    if plan.on_gpu:  # A container may see many more cores than it may use, and torch would take them all.
        defaults["OMP_NUM_THREADS"] = str(min(8, cores()))
    if not os.access(Path.home(), os.W_OK):  # Otherwise the parts share Triton's usual cache.
        defaults["TRITON_CACHE_DIR"] = str(scratch / "triton")
    # A process that is killed leaves its temporary files, and what it had not yet printed.
    return defaults | dict(os.environ) | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1"}


def run(plan: CheckPlan, parts: list[str], runner: Runner, report: CheckReport) -> None:
    _prepare(plan, parts, runner, report)
    # From here on, one part at a time has the machine.
    sweep, sizes = Sweep(plan, runner, report), sorted(set(plan.batch_sizes)) * ("sweep" in parts)
    widest_baseline = [slots for slots in sizes if plan.has_baseline(slots)][-1:]
    for slots in (essential := sorted({*sizes[:1], *widest_baseline, *sizes[-1:]})):
        sweep.measure(slots, extra=False)
    if "serve" in parts:
        _serve(plan, runner, report, sweep)
    for slots in sizes:
        if slots not in essential:
            sweep.measure(slots, extra=True)
    if sizes:
        with report.part("Plot"):
            sweep.draw(report.file.with_suffix(".png"))


def _prepare(plan: CheckPlan, parts: list[str], runner: Runner, report: CheckReport) -> None:
    """All that is not timed runs side by side."""
    began = time.monotonic()

    def rest_of(part: str) -> float:
        return plan.limit(part) - (time.monotonic() - began)

    with ExitStack() as running:
        facts, shards, writing = runner.logs / "machine.json", [], None
        if not plan.step["model"] and parts != ["tests"]:
            arguments = [*VOXTICK, "bench", "checkpoint", plan.model, "--size", plan.step["size"]]
            writing = running.enter_context(runner.start("checkpoint", arguments))
        if "tests" in parts:
            shards = running.enter_context(start_tests(plan, runner, CHECKOUT / "tests"))

        arguments = ["-m", f"{__package__}.machine", plan.device, facts]
        with report.part("Machine"), runner.start("machine", arguments) as child:
            runner.finish(child, rest_of("machine"))
            found = json.loads(facts.read_text())
            report.show("Machine", table(["What", "Found"], found["facts"]))
            if found["faults"]:
                raise PartFailed("; ".join(found["faults"]))
        if writing:
            with report.part("Checkpoint") as part:
                part.began = began
                runner.finish(writing, rest_of("checkpoint"))
        if shards:
            with report.part("CUDA tests") as part:
                part.began = began
                runner.wait(lambda: tests_have_ended(shards, report), rest_of("tests"))
                part.outcome = judge_tests(plan, shards)


def _serve(plan: CheckPlan, runner: Runner, report: CheckReport, sweep: Sweep) -> None:
    server = None
    with ExitStack() as running:
        with report.part("Server"):
            server = Server(plan, runner, report, running)
            server.check()  # A slower path fails this part, and is measured all the same.
        if server is None:
            return
        (lightest, *heavier), long = server.levels(sweep.streams)
        server.short_turns(lightest, is_lightest=True)
        for streams in long:
            server.long_turns(streams)
        for streams in heavier:  # Last, since they may bring the server down.
            server.short_turns(streams, is_lightest=False)
