"""Turns one level's records into figures, a verdict, and reasons to doubt them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from .call import Outcome
from .generator import Record
from .script import LoadPlan

Percentiles = dict[str, float]  # p50, p95, p99 and max, in milliseconds
MAX_LAG_P99_MS = 20
SAFE_TEXT_SPEED = 2  # times that of speech. Words have from one to three tokens.
ENOUGH_STREAMS = 100  # for a p99 that is more than the worst case
CONCURRENCY_TOLERANCE = 0.15


@dataclass(frozen=True)
class Goal:
    first_audio_ms: float  # at p95, without the wait for text
    clean_percent: float


@dataclass(frozen=True)
class Level:
    streams: int  # asked for
    playing_mean: float
    playing_peak: int
    in_progress_mean: float  # at the server, from the first text to the last audio
    arrivals_per_second: float
    measured: int  # Each is in one of the next four.
    clean: int
    stuttered: int
    refused: int
    failed: int
    clean_percent: float
    reasons: dict[str, int]
    interrupted: int
    underruns: int
    stalled_seconds: float
    least_margin_ms: float | None
    first_audio_ms: Percentiles | None
    text_wait_ms: Percentiles | None
    server_ms: Percentiles | None
    connect_ms: Percentiles | None
    generator_lag_ms: Percentiles | None
    generator_cpu_percent: float  # of a core, in the busiest process
    generator_behind: bool
    meets_target: bool
    warnings: list[str]


def summarize(
    plan: LoadPlan, records: list[Record], start_words: int | Sequence[int], buffer: float, goal: Goal
) -> Level:
    """`start_words` is one count for every opening, or one for each."""
    start, stop = records[0].origin + plan.start, records[0].origin + plan.stop
    everyone = [outcome for record in records for outcome in record.outcomes]
    measured = [outcome for outcome in everyone if start <= outcome.arrival < stop]
    served = [outcome for outcome in measured if outcome.failure is None]
    clean = sum(not outcome.player.underruns for outcome in served)
    refused = sum(outcome.refused for outcome in measured)
    margins = [margin for outcome in measured if (margin := outcome.player.least_margin) is not None]

    first_audio, text_wait = [], []
    for outcome in measured:
        if (seconds := outcome.first_audio) is not None:
            first_audio.append(seconds)
            needed = start_words if isinstance(start_words, int) else start_words[outcome.opening]
            text_wait.append(min(seconds, outcome.words_known[:needed][-1]))
    server = _percentiles(np.subtract(first_audio, text_wait).tolist())

    lags = [lag for record in records if (lag := _percentiles(record.lags))]
    lag = {name: max(each[name] for each in lags) for name in lags[0]} if lags else None
    behind = bool(lag and (lag["p99"] > MAX_LAG_P99_MS or lag["max"] > max(1000 * buffer, MAX_LAG_P99_MS)))
    playing_mean, playing_peak = _playing(everyone, start, stop)
    in_progress = sum(_overlap(each.text_at, each.finished_at, start, stop) for each in everyone)
    clean_percent = 100 * clean / len(measured)

    warnings = []
    if lag and behind:
        warnings.append(
            f"the generator fell behind, by {lag['p99']:.0f} ms at p99 and {lag['max']:.0f} ms at worst, "
            "and that is in the figures: give it more --processes, or a machine of its own"
        )
    if len(measured) < ENOUGH_STREAMS:
        warnings.append(f"only {len(measured)} streams were measured, too few for a p99: raise --seconds")
    if abs(playing_mean / plan.streams - 1) > CONCURRENCY_TOLERANCE:
        warnings.append(f"{playing_mean:.1f} streams played at once, not {plan.streams}")
    if others := sum(map(_went_wrong, everyone)) - (len(measured) - clean):
        warnings.append(
            f"{others} streams before or after the measured ones stuttered, failed or were refused"
        )
    if SAFE_TEXT_SPEED * plan.workload.writing_seconds_per_word > plan.seconds_per_word:
        warnings.append(
            "text comes less than twice as fast as it is spoken, so late words can cause underruns"
        )

    return Level(
        streams=plan.streams,
        playing_mean=round(playing_mean, 1),
        playing_peak=playing_peak,
        in_progress_mean=round(in_progress / plan.seconds, 1),
        arrivals_per_second=round(len(measured) / plan.seconds, 2),
        measured=len(measured),
        clean=clean,
        stuttered=len(served) - clean,
        refused=refused,
        failed=len(measured) - len(served) - refused,
        clean_percent=clean_percent,
        reasons=dict(Counter(each.failure for each in measured if each.failure).most_common()),
        interrupted=sum(outcome.interrupted for outcome in measured),
        underruns=sum(outcome.player.underruns for outcome in measured),
        stalled_seconds=round(sum(outcome.player.stalled for outcome in measured), 3),
        least_margin_ms=round(1000 * min(margins), 1) if margins else None,
        first_audio_ms=_percentiles(first_audio),
        text_wait_ms=_percentiles(text_wait),
        server_ms=server,
        connect_ms=_percentiles([each.connected_at - each.arrival for each in measured if each.connected_at]),
        generator_lag_ms=lag,
        generator_cpu_percent=round(100 * max(record.cpu_share for record in records), 1),
        generator_behind=behind,
        meets_target=bool(server and server["p95"] <= goal.first_audio_ms)
        and clean_percent >= goal.clean_percent,
        warnings=warnings,
    )


def _went_wrong(outcome: Outcome) -> bool:
    return bool(outcome.failure or outcome.player.underruns)


def _percentiles(seconds: Sequence[float]) -> Percentiles | None:
    """Each is a value that occurred."""
    if not seconds:
        return None
    values = np.percentile(seconds, [50, 95, 99, 100], method="inverted_cdf")
    return {
        name: round(1000 * float(value), 1)
        for name, value in zip(("p50", "p95", "p99", "max"), values, strict=True)
    }


def _playing(outcomes: list[Outcome], start: float, stop: float) -> tuple[float, int]:
    """The mean leaves out stalls, or else a server would seem to carry more streams the more they stutter."""
    seconds, changes = 0.0, []
    for player in (outcome.player for outcome in outcomes if outcome.player.played > 0):
        if overlap := _overlap(player.starts_at, player.ends_at, start, stop):
            seconds += overlap * player.played / (player.ends_at - player.starts_at)
            changes += [(player.starts_at, 1), (player.ends_at, -1)]
    return seconds / (stop - start), max(accumulate(change for _, change in sorted(changes)), default=0)


def _overlap(begin: float, end: float, start: float, stop: float) -> float:
    return max(0, min(end, stop) - max(begin, start))
