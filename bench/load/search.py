"""Finds the most streams that meet a target."""

from collections.abc import Callable

PRECISION = 0.1


def search(meets_target: Callable[[int], bool], first: int, most: int) -> None:
    """Doubles until a level misses, then halves the gap until it is within a tenth."""
    met, missed, streams = 0, None, first
    while True:
        if meets_target(streams):
            met = streams
        else:
            missed = streams
        if met == most or (missed and missed - met <= max(1, PRECISION * met)):
            return
        streams = (met + missed) // 2 if missed else min(2 * met, most)
