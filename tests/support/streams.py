"""The gateway's record of a stream, with no model behind it."""

from unittest import mock

import numpy as np

from voxtick.common.turns import finish
from voxtick.engine.interface.slots import FRAME_SAMPLES, FRAME_SECONDS, Sampling
from voxtick.gateway.audio.tick_audio import TickAudio
from voxtick.gateway.models.admission import Admission
from voxtick.gateway.models.meter import Meter
from voxtick.gateway.models.metrics import ModelMetrics
from voxtick.gateway.models.open_stream import OpenStream
from voxtick.gateway.settings import Settings
from voxtick.gateway.streams.caller import Caller, Shared
from voxtick.gateway.streams.stream import Stream

SILENCE = TickAudio(np.zeros((1, FRAME_SAMPLES), np.float32))


def new_stream(caller=None, **changes):
    settings = Settings(**changes)
    stream = Stream(0, Sampling(), settings.text_options(), settings, caller or Caller(Shared(settings)))
    stream.voices = ("any",)
    return stream


def open_stream(live=True, speed=1):
    """It is in a slot, and its text has ended."""
    core = new_stream(max_buffered=10_000)
    finish(core.text.add_text("Hi"))
    finish(core.text.end())
    core.begin_segment()
    core.take_commands()
    meter = Meter(ModelMetrics("test"), live, False, {}, FRAME_SECONDS)
    return OpenStream(core, Admission(), speed, mock.Mock(), meter, lambda stream: None)
