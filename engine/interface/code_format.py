"""What a codec's codes are like, and checks that they are. It needs no torch, so the gateway can use it."""

from array import array as typed_array
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ...common.errors import RequestError

MAX_ID = 2**31 - 1
VALUES_PER_TEST = 4096
NOT_AN_INTEGER = "it is not a 32-bit integer"


@dataclass(frozen=True)
class CodeFormat:
    name: str
    sample_rate: int
    frame_samples: int
    sizes: tuple[int, ...]  # of each codebook
    decodes: bool = True
    takes_fewer: bool = False  # The last codebooks may be left out.
    id_offset: int | None = None  # the usual flat id of the first code

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.sample_rate

    def check_decodes(self) -> None:
        if not self.decodes:
            raise RequestError(f"{self.name} only encodes: its tokens are for a speech model to read")

    def clip(self, codes: Any, id_offset: int | None = None) -> np.ndarray:
        """A whole clip's frames, from [codebooks, frames] or from flat ids."""
        reader = CodeReader(self, id_offset)
        frames = reader.read(codes, by_frame=False)
        reader.finish()
        return frames


class CodeReader:
    """Checks one stream's codes as they come. It never changes or keeps what it is given."""

    def __init__(self, format: CodeFormat, id_offset: int | None = None) -> None:
        format.check_decodes()
        if id_offset is not None and not 0 <= id_offset <= MAX_ID:
            raise RequestError(f"id_offset must be from 0 to {MAX_ID}")
        self._format = format
        self._sizes = np.array(format.sizes)
        self._id_offset = format.id_offset if id_offset is None else id_offset
        # If codebooks may be left out, the first frame fixes their number.
        self._width = None if format.takes_fewer else len(format.sizes)
        self._frames = 0
        self._partial = np.empty(0, np.int64)  # a frame whose ids have not all come

    def read(self, codes: Any, by_frame: bool) -> np.ndarray:
        """Takes a list or an array: flat ids, or else rows that are frames or codebooks.

        Returns [frames, codebooks], with -1 for each codebook that is left out.
        """
        array = self._array(codes, by_frame)
        if not array.size:
            frames = np.empty((0, len(self._sizes)), np.int32)
        elif array.ndim == 1:
            frames = self._from_ids(array)
        else:
            frames = self._from_frames(array if by_frame else array.T, by_frame)
        self._frames += len(frames)
        return frames

    def finish(self) -> None:
        if len(self._partial):
            raise self._fault(0, len(self._partial), "its id is missing, so the frame is incomplete")

    def _from_frames(self, frames: np.ndarray, by_frame: bool) -> np.ndarray:
        self.finish()
        self._check_width(0, width := frames.shape[1], by_frame)
        if (outside := (frames < 0) | (frames >= self._sizes[:width])).any():
            frame, book = np.argwhere(outside)[0]
            raise self._fault(frame, book, f"{frames[frame, book]} is outside 0 to {self._sizes[book] - 1}")
        self._width = width
        return np.pad(frames.astype(np.int32), [(0, 0), (0, len(self._sizes) - width)], constant_values=-1)

    def _from_ids(self, ids: np.ndarray) -> np.ndarray:
        """An id is the offset, plus the sizes of the earlier codebooks, plus the code."""
        if self._id_offset is None:
            raise self._fault(0, 0, "the codes are flat: nest them, or give the id_offset of flat ids")
        width = len(self._sizes)
        self._check_width(0, width, by_frame=True)
        books = (len(self._partial) + np.arange(len(ids))) % width
        lowest = (self._id_offset + self._sizes.cumsum() - self._sizes)[books]
        beyond = lowest + self._sizes[books]
        if (outside := (ids < lowest) | (ids >= beyond)).any():
            index = int(outside.argmax())
            place = divmod(len(self._partial) + index, width)
            raise self._fault(
                *place, f"the id {ids[index]} is outside {lowest[index]} to {beyond[index] - 1}"
            )
        codes = np.concatenate([self._partial, ids.astype(np.int64) - lowest])
        whole = len(codes) // width * width
        self._width, self._partial = width, codes[whole:].copy()
        return codes[:whole].reshape(-1, width).astype(np.int32)

    def _check_width(self, frame: int, width: int, by_frame: bool) -> None:
        fewest, most = (self._width,) * 2 if self._width else (1, len(self._sizes))
        if not fewest <= width <= most:
            wanted = f"{'1 to ' * (fewest < most)}{most}"
            advice = f"a frame has {wanted} codes" if by_frame else f"give {wanted} rows, one per codebook"
            cause = "is missing" if width < fewest else "does not exist"
            raise self._fault(frame, min(width, most), f"it {cause}: {advice}, not {width}")

    def _array(self, codes: Any, by_frame: bool) -> np.ndarray:
        if isinstance(codes, list | tuple):
            return self._from_lists(codes, by_frame)
        array = np.asarray(codes)
        if array.size and array.dtype.kind not in "iu":
            raise self._fault(0, 0, f"codes must be integers, not {array.dtype}")
        if array.ndim == 3 and len(array) == 1:  # a batch of one, as the makers' code gives
            array = array[0]
        if array.ndim not in (1, 2):
            raise self._fault(0, 0, f"codes must have two dimensions, not the shape {list(array.shape)}")
        return array

    def _from_lists(self, rows: Sequence[Any], by_frame: bool) -> np.ndarray:
        is_nested = bool(rows) and isinstance(rows[0], list | tuple)
        if not is_nested:
            return _integers(rows, lambda at: self._fault(*divmod(len(self._partial) + at, len(self._sizes))))

        def fault(row: int, column: int, cause: str = NOT_AN_INTEGER) -> RequestError:
            return self._fault(row, column, cause) if by_frame else self._fault(column, row, cause)

        is_even = set(map(type, rows)) == {list} and len(set(map(len, rows))) == 1
        for index, row in enumerate(rows[:1] if is_even else rows):
            if not isinstance(row, list | tuple):
                raise fault(index, 0, "a list was expected")
            if by_frame and (not index or len(row) != len(rows[0])):
                self._check_width(index, len(row), by_frame)
            if len(row) != len(rows[0]):
                short = min(len(row), len(rows[0]))
                raise fault(index, short, f"its list has {len(row)} codes, and the first has {len(rows[0])}")
        values, length = list(chain.from_iterable(rows)), len(rows[0])
        return _integers(values, lambda at: fault(*divmod(at, length))).reshape(len(rows), length)

    def _fault(self, frame: int, codebook: int, cause: str = NOT_AN_INTEGER) -> RequestError:
        return RequestError(f"bad codes: frame {self._frames + frame}, codebook {codebook}: {cause}")


def _integers(values: Sequence[Any], fault: Callable[[int], RequestError]) -> np.ndarray:
    """numpy would silently take `true` and 1.5 for codes.

    A good stretch passes one quick test, and only a bad one is searched for its first fault.
    """
    result = typed_array("i")
    for start in range(0, len(values), VALUES_PER_TEST):
        stretch = list(values[start : start + VALUES_PER_TEST])
        with suppress(OverflowError):
            if set(map(type, stretch)) == {int}:
                result.fromlist(stretch)
                continue
        for index, value in enumerate(stretch, start):
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or abs(int(value)) > MAX_ID:
                raise fault(index)
        result.extend(map(int, stretch))
    return np.array(result, np.int64)
