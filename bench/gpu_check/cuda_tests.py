"""Runs the tests that need a GPU, in several processes."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .plan import CheckPlan, cores
from .processes import LoggedProcess, PartFailed, Runner
from .report import CheckReport

ON_GPU = ("-k", "(cuda or triton) and not real_weights and not compile")
ON_CPU = ("-m", "cuda")  # All are skipped, but their files have to import.
MAX_SHARDS = 8  # Most of their time is Triton's compiler, on one core each.
NO_TESTS = 5  # pytest's exit status
FAILURES_SHOWN, LINES_SHOWN = 10, 15


@contextmanager
def start_tests(plan: CheckPlan, runner: Runner, folder: Path) -> Iterator[list[LoggedProcess]]:
    files = [file for file in sorted(folder.rglob("test_*.py")) if "mark.cuda" in file.read_text("utf-8")]
    if not files:
        raise PartFailed(f"{folder} has no CUDA tests")
    count = max(1, min(MAX_SHARDS, cores() // 2)) if plan.on_gpu else 1
    # The host's plugins are none of ours, and may not even import.
    environment = {**runner.environment, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    common = ["-m", "pytest", "-p", f"{__package__}.pytest_shard", "-p", "no:cacheprovider", "-v"]
    common += ["--tb=short", "--continue-on-collection-errors", "-o", "faulthandler_timeout=60"]
    common += [*(ON_GPU if plan.on_gpu else ON_CPU), *files]
    with ExitStack() as stack:
        shards = []
        for index in range(count):
            own = [f"--shard={index}/{count}", f"--outcomes={runner.logs}/tests-{index}.jsonl"]
            shards.append(stack.enter_context(runner.start(f"tests-{index}", [*common, *own], environment)))
        yield shards


def tests_have_ended(shards: list[LoggedProcess], report: CheckReport) -> bool:
    """Also shows the outcomes so far."""
    ended, outcomes = all(shard.has_ended for shard in shards), _outcomes(shards)
    failures = {each["test"]: each["why"] for each in outcomes if each["outcome"] == "failed"}
    blocks = [_tally(outcomes)]
    for test, why in list(failures.items())[:FAILURES_SHOWN]:
        blocks.append("\n".join([f"`{test}`", "", "```", *why.splitlines()[-LINES_SHOWN:], "```"]))
    report.show("Tests", "\n\n".join(blocks))
    return ended


def judge_tests(plan: CheckPlan, shards: list[LoggedProcess]) -> str:
    outcomes = _outcomes(shards)
    seen = {each["outcome"] for each in outcomes}
    if "failed" in seen:
        raise PartFailed(_tally(outcomes))
    for shard in shards:
        if shard.process.returncode != NO_TESTS:
            shard.check()
    if not seen or (plan.on_gpu and any("no CUDA GPU" in each["why"] for each in outcomes)):
        raise PartFailed("the CUDA tests did not run")
    return _tally(outcomes)


def _outcomes(shards: list[LoggedProcess]) -> list[dict[str, str]]:
    files = [file for shard in shards if (file := shard.log.with_suffix(".jsonl")).exists()]
    # The last piece is empty, or a line that is still being written.
    lines = [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]
    # Every shard reports a file that cannot be imported.
    return list({(each["test"], each["outcome"]): each for each in lines}.values())


def _tally(outcomes: list[dict[str, str]]) -> str:
    counts = Counter(each["outcome"] for each in outcomes)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
