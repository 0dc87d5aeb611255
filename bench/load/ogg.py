"""How long an Ogg Opus stream plays, without decoding it."""

HEADER_BYTES = 27
HEADER_PACKETS = 2
# By the top five bits of a packet's first byte: RFC 6716, section 3.1.
FRAME_MILLISECONDS = (10, 20, 40, 60) * 3 + (10, 20) * 2 + (2.5, 5, 10, 20) * 4


class OggClock:
    """It reads the packets, so it does not depend on how a server fills in granule positions."""

    def __init__(self) -> None:
        self._pending = b""
        self._packets = 0
        self._in_packet = False

    def seconds(self, data: bytes) -> float:
        """The audio in the pages that `data` completes."""
        data, milliseconds = self._pending + data, 0.0
        while len(data) >= HEADER_BYTES:
            if not data.startswith(b"OggS"):
                raise ValueError("the audio is not Ogg")
            at = HEADER_BYTES + data[HEADER_BYTES - 1]
            sizes = data[HEADER_BYTES:at]
            if len(data) < at + sum(sizes):
                break
            for size in sizes:
                if size and not self._in_packet:
                    self._packets += 1
                    milliseconds += _duration(data[at : at + 2]) if self._packets > HEADER_PACKETS else 0
                self._in_packet = size == 255
                at += size
            data = data[at:]
        self._pending = data
        return milliseconds / 1000


def _duration(head: bytes) -> float:
    frames = (1, 2, 2, head[-1] & 63)[head[0] & 3]
    return frames * FRAME_MILLISECONDS[head[0] >> 3]
