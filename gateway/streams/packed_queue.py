"""A queue for the words of a long text, which would take fifty times its size as objects."""

import pickle
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")

ITEMS_PER_PACK = 64
MOST_COMPRESSED_BYTES = 2**16  # Larger items are mostly data already, and would take too long.


class PackedQueue(Generic[Item]):
    """Only its two ends are objects. An item from its middle comes out as a copy."""

    __slots__ = ("_head", "_packs", "_tail")

    def __init__(self) -> None:
        self._head: deque[Item] = deque()  # It is empty only if the whole queue is.
        self._packs: deque[bytes] = deque()
        self._tail: list[Item] = []

    def __bool__(self) -> bool:
        return bool(self._head)

    def __iter__(self) -> Iterator[Item]:
        yield from self._head
        for pack in self._packs:
            yield from _unpack(pack)
        yield from self._tail

    @property
    def first(self) -> Item:
        return self._head[0]

    def append(self, item: Item) -> None:
        if len(self._head) < ITEMS_PER_PACK and not (self._tail or self._packs):
            self._head.append(item)
            return
        self._tail.append(item)
        if len(self._tail) == ITEMS_PER_PACK:
            data = pickle.dumps(self._tail)
            self._packs.append(zlib.compress(data, level=len(data) <= MOST_COMPRESSED_BYTES))
            self._tail = []

    def pop_first(self) -> Item:
        item = self._head.popleft()
        if not self._head:
            if self._packs:
                self._head += _unpack(self._packs.popleft())
            elif self._tail:
                self._head += self._tail
                self._tail = []
        return item

    def put_back(self, items: Sequence[Item]) -> None:
        self._head.extendleft(reversed(items))

    def clear(self) -> None:
        for part in (self._head, self._packs, self._tail):
            part.clear()


def _unpack(pack: bytes) -> list[Item]:  # pyright: ignore[reportInvalidTypeVarUse]
    return pickle.loads(zlib.decompress(pack))
