"""What counts as an underrun."""

import asyncio
from types import SimpleNamespace

import pytest

from voxtick.gateway.meter import Meter
from voxtick.gateway.metrics import ModelMetrics

LATE_TEXT, UNREAD = "late text", "unread"


@pytest.mark.parametrize(
    ("arrivals", "live", "underruns"),
    [
        ([5, 5.08, 5.16, 5.31], True, 0),
        ([5, 5.08, 5.16, 5.33, 5.48, 9], True, 2),
        ([5, 5, 5, 5, 5, 5.47], True, 0),
        ([5, LATE_TEXT, 9, 9.1], True, 0),
        ([5, LATE_TEXT, 5.1, 9], True, 1),
        ([5, UNREAD, 9], True, 0),
        ([5, 9], False, 0),
    ],
)
def test_a_frame_is_late_once_the_listeners_buffer_is_empty_through_no_fault_of_its_own(
    arrivals, live, underruns, caplog
):
    async def play():
        meter, stream = Meter(ModelMetrics("test"), live, False, {}), SimpleNamespace(has_backlog=False)
        for arrival in arrivals:
            if arrival == LATE_TEXT:
                meter.excuse_gap()
            elif arrival == UNREAD:
                stream.has_backlog = True
            else:
                meter.on_frame(arrival, stream)
        meter.close()

    with caplog.at_level("INFO"):
        asyncio.run(play())
    assert caplog.records[-1].fields["underruns"] == underruns
