"""Counts the work that is open on a model, so that one that retires can stop after the last."""

import asyncio


class Usage:
    def __init__(self) -> None:
        self.count = 0
        self.is_unused = asyncio.Event()
        self.is_unused.set()

    def begin(self) -> None:
        self.count += 1
        self.is_unused.clear()

    def end(self) -> None:
        self.count -= 1
        if not self.count:
            self.is_unused.set()
