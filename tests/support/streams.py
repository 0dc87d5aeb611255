"""The gateway's record of a stream, with no model behind it."""

from unittest import mock

import numpy as np

from voxtick.engine.interface.slots import FRAME_SAMPLES, FRAME_SECONDS, Sampling
from voxtick.gateway.audio.tick_audio import TickAudio
from voxtick.gateway.models.admission import Admission
from voxtick.gateway.models.meter import Meter
from voxtick.gateway.models.metrics import ModelMetrics
from voxtick.gateway.models.open_stream import OpenStream
from voxtick.gateway.settings import Settings
from voxtick.gateway.streams.stream import Stream

SILENCE = TickAudio(np.zeros((1, FRAME_SAMPLES), np.float32))


def open_stream(live=True, speed=1):
    """It is in a slot, and its text has ended."""
    core = Stream(0, Sampling(), Settings().text_options(), Settings(max_buffered=10_000))
    core.voices = ("any",)
    core.text.add_text("Hi")
    core.text.end()
    core.begin_segment()
    core.take_commands()
    meter = Meter(ModelMetrics("test"), live, False, {}, FRAME_SECONDS)
    return OpenStream(core, Admission(), speed, mock.Mock(), meter, lambda stream: None)
