"""The messages of moshi-server's websocket."""

import msgpack
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voxtick.gateway.api.moshi.wire import pack_audio


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=16, max_size=40))
def test_audio_is_packed_as_msgpack_would(values):
    packed = msgpack.packb({"type": "Audio", "pcm": values}, use_single_float=True)
    assert pack_audio(np.array(values, np.float32)) == packed
