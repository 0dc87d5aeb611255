"""Runs `bench step` for one batch size at a time, so that a crash or a hang costs only that size."""

import json
from pathlib import Path
from typing import Any

from .. import step_report
from .plan import CheckPlan
from .processes import VOXTICK, PartFailed, Runner
from .profiles import summarize_trace
from .report import CheckReport


class Sweep:
    def __init__(self, plan: CheckPlan, runner: Runner, report: CheckReport) -> None:
        self._plan, self._runner, self._report = plan, runner, report
        self._rows: list[dict[str, Any]] = []
        self._profiles: list[str] = []
        self._baseline_hung = False
        step = plan.step
        self._subject = step["model"] or f"synthetic {step['size']} {step['codec'] or 'checkpoint'}"
        self._subject += "" if step["model"] else " (random weights)"

    @property
    def streams(self) -> float | None:
        """The most that the engine alone has kept up with."""
        rates = [row["audio_per_second"] for row in self._rows if "path" in row]
        return max(rates) if rates and not self._plan.step["codec"] else None

    def measure(self, slots: int, extra: bool) -> None:
        plan, runner = self._plan, self._runner
        profile = slots in (min(plan.batch_sizes), max(plan.batch_sizes))
        stem = runner.logs / f"sweep-{slots}"
        results, trace = stem.with_suffix(".json"), stem.with_suffix(".trace.json")
        if plan.step["profile"] and slots == plan.batch_sizes[-1]:
            profile, trace = True, Path(plan.step["profile"])
        # Of an option that is given twice, the last counts.
        arguments = [*VOXTICK, "bench", "step", *plan.step_arguments, "--batch-sizes", slots]
        arguments += ["--json", results, "--markdown", stem.with_suffix(".md")]
        arguments += ["--profile", trace] * profile + ["--model", plan.model] * (not plan.step["codec"])
        has_baseline = plan.has_baseline(slots) and not self._baseline_hung
        if (
            self._baseline_hung
        ):  # A second wait for it would take the server's time. Sizes are above 1 by now.
            arguments += ["--baseline-up-to", 1]
        name = f"Sweep, {slots} slots" + ", beside the baseline" * has_baseline
        with self._report.part(name, extra) as part, runner.start(stem.name, arguments) as child:
            try:
                runner.finish(child, plan.limit("sweep") * (1.5 if has_baseline else 1))
            except PartFailed:
                if slots > min(plan.batch_sizes) and f"too little memory for {slots} slots" in child.output:
                    part.outcome = "it does not fit in memory"
                    return
                raise
            finally:  # Our own row is there even if the baseline has hung.
                rows = self._add(results)
                self._baseline_hung |= has_baseline and len(rows) == 1 and not child.has_ended
            for row in rows:
                if "error" in row:
                    raise PartFailed(f"{row['engine']}: {row['error']}")
                if profile and "path" in row:
                    self._profiles.append(f"{slots} slots, from `{trace.name}`:\n\n{summarize_trace(trace)}")
                    self._report.show("Profiles", "\n\n".join(self._profiles))
                if "path" in row:
                    plan.check_path(row)

    def draw(self, file: Path) -> None:
        if self._rows:
            step_report.draw(Path(self._plan.step["plot"] or file), self._subject, self._rows)

    def _add(self, results: Path) -> list[dict[str, Any]]:
        if not results.exists():
            return []
        written = json.loads(results.read_text())
        self._rows = sorted([*self._rows, *written["results"]], key=lambda row: row["slots"])
        self._report.show("Sweep", text := step_report.markdown(self._subject, self._rows))
        whole = json.dumps(written | {"model": self._subject, "results": self._rows}, indent=1)
        Path(self._plan.step["json_file"] or self._runner.logs / "sweep.json").write_text(whole)
        if markdown := self._plan.step["markdown"]:
            Path(markdown).write_text(text)
        return written["results"]
