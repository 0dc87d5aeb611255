"""Hands the results of one tick to the streams that they are for."""

from collections.abc import Mapping
from time import monotonic

from ...engine.interface.messages import Report
from ..audio.tick_audio import TickAudio
from .open_stream import OpenStream


def route_report(
    report: Report, audio: TickAudio, running: set[int], streams: Mapping[int, OpenStream]
) -> None:
    """`running` are the worker's streams. Any other in the report was closed while the tick ran."""
    changed: dict[int, OpenStream] = {}
    for id, time in report.words:
        if id in running:
            stream = streams[id]
            stream.stream.text.on_word(time)
            if stream.stream.segments.unsent:  # The engine may have room for more of a long text.
                changed[id] = stream
            elif stream.wakes_for_frames:
                stream.wake()
    now = monotonic()
    for row, id in enumerate(report.voiced):
        if id in running:
            streams[id].on_frame(now, audio, row, report.flags[row])
    for id, entries in report.starved.items():
        if id in running:
            stream = changed[id] = streams[id]
            stream.stream.on_starved(entries)
            stream.meter.excuse(stream.stream.segments.frames_made)
    for id in report.finished:
        if id in running:
            stream = changed[id] = streams[id]
            stream.stream.on_segment_finished()
            if not stream.gives_way:
                stream.meter.excuse(stream.stream.segments.frames_made)
    for id, error in report.failed.items():
        if id in running:
            stream = changed[id] = streams[id]
            stream.stream.fail(error)
    for stream in changed.values():
        stream.changed()
