"""The gateway's limits and timings."""

from dataclasses import dataclass

MAX_MESSAGE_BYTES = 2 * 2**20  # A `Voice` message of doubles has 576 KB.
MAX_WORD_CHARACTERS = 2000
MAX_QUEUED_CHARACTERS = 200_000  # about four hours of speech
MAX_PAUSE_SECONDS = 10.0
MAX_SPARE_STREAMS = 1024  # idle, waiting or draining streams, beyond the slots
POST_WAIT_SECONDS = 100.0  # for a slot, as in moshi-server


@dataclass(frozen=True)
class Settings:
    """Times are in seconds."""

    api_keys: tuple[str, ...] = ()
    honor_cfg_alpha: bool = False
    max_lead: float = 0.32
    reserve_for: float = 10.0
    flush_after_sentence: float = 0.5
    flush_after_word: float = 2.0
    max_buffered: float = 60.0
    send_timeout: float = 30.0
    idle_timeout: float = 600.0
