"""What counts as an underrun."""

import pytest
from support.streams import SILENCE, open_stream

LATE_TEXT, UNREAD = "late text", "unread"


@pytest.mark.parametrize(
    ("arrivals", "live", "speed", "underruns"),
    [
        ([5, 5.08, 5.16, 5.31], True, 1, 0),
        ([5, 5.08, 5.16, 5.33, 5.48, 9], True, 1, 2),
        ([5, 5, 5, 5, 5, 5.47], True, 1, 0),
        ([5, LATE_TEXT, 9, 9.1], True, 1, 0),
        ([5, LATE_TEXT, 5.1, 9], True, 1, 1),
        ([5, UNREAD, 9], True, 1, 0),
        ([5, 9], False, 1, 0),
        ([5, 5.08, 5.16, 5.24, 5.32], True, 1.5, 1),
        ([5, 5.16, 5.32, 5.48, 5.64], True, 0.5, 0),
    ],
)
def test_a_frame_is_late_once_the_listeners_buffer_is_empty_through_no_fault_of_its_own(
    arrivals, live, speed, underruns, caplog
):
    stream, has_backlog = open_stream(live=live, speed=speed), False
    for arrival in arrivals:
        if arrival == LATE_TEXT:
            stream.meter.excuse(stream.stream.segments.frames_made)
        elif arrival == UNREAD:
            has_backlog = True
        else:
            if not has_backlog:
                stream.stream.events.clear()
            stream.on_frame(arrival, SILENCE, 0, 0)
    with caplog.at_level("INFO"):
        stream.close()
    assert caplog.records[-1].fields["underruns"] == underruns
