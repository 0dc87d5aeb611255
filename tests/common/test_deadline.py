"""A timer that is cheap to put off."""

import asyncio
import time

from voxtick.common.deadline import Deadline


def test_a_deadline_can_be_put_off_brought_forward_and_cleared():
    async def main():
        loop, reached = asyncio.get_running_loop(), {}
        for name, moves in {"later": (0.01, 0.1), "sooner": (600, 0.01), "cleared": (0.01, None)}.items():
            deadline = Deadline(lambda name=name: reached.update({name: loop.time()}))
            for seconds in moves:
                deadline.set(seconds) if seconds else deadline.clear()
        await asyncio.sleep(0.15)
        await asyncio.sleep(0.01)  # If the first was late, "later" has only now been set again.
        return reached

    began = time.monotonic()
    reached = asyncio.run(main())
    assert reached.keys() == {"later", "sooner"}
    assert reached["later"] - began >= 0.099
