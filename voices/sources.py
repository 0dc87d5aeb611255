"""Where voices come from: folders, which can change, and Hub repositories, which keep their first listing."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from ..common.errors import SetupError
from ..common.hub import (
    SNAPSHOT_SCHEME,
    HubAddress,
    HubRefusal,
    download_file,
    list_cached,
    list_published,
    parse_address,
)
from ..common.paths import expand

logger = logging.getLogger(__name__)

MAX_DEPTH = 32
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 120.0
DOWNLOAD_THREADS = 8

Listing = dict[str, object]  # path below the source -> what changes when the file does


class Folder:
    """It is polled, because change events miss network mounts, and the symlinks that Kubernetes swaps."""

    def __init__(self, path: str | Path) -> None:
        self.path = expand(path).absolute()
        if not self.path.is_dir():
            raise SetupError(f"the voice folder {self.path} does not exist")
        self._last: Listing = {}

    def __str__(self) -> str:
        return str(self.path)

    def list(self) -> Listing:
        try:
            self._last = dict(_walk(str(self.path), "", ()))
        except FileNotFoundError:
            self._last = {}
        except OSError:
            pass  # A mount that does not answer has not lost its voices.
        return self._last

    def fetch(self, path: str) -> Path:
        return self.path / path


def _walk(folder: str, prefix: str, ancestors: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, object]]:
    status = os.stat(folder)  # noqa: PTH116
    if (identity := (status.st_dev, status.st_ino)) in ancestors or len(ancestors) > MAX_DEPTH:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            # Hidden names are unfinished copies, macOS's `._NAME`, and Kubernetes's `..data`.
            if entry.name.startswith("."):
                continue
            try:
                if entry.is_dir():
                    yield from _walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, identity))
                elif entry.is_file():
                    status = entry.stat()
                    yield (
                        prefix + entry.name,
                        (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
                    )
            except OSError:
                continue


class Snapshot:
    """Until the Hub has given its listing, it has the files that were downloaded before, and asks again."""

    def __init__(self, address: HubAddress, as_written: str) -> None:
        self._address, self._repo, self._pattern = as_written, address.repo, address.path or "*"
        self.failure = ""  # why the listing is not the Hub's
        self._listing: Listing = {}  # A file's version is its revision.
        self._retry_at: float | None = None
        self._retry_seconds = FIRST_RETRY_SECONDS
        if error := self._ask():
            self._listing = {**list_cached(self._repo, self._pattern)}
            if isinstance(error, HubRefusal) and not self._listing:
                raise error

    def __str__(self) -> str:
        return self._address

    def list(self) -> Listing:
        """It never waits for the Hub, which would hold up the watch on the folders."""
        if self._retry_at is not None and time.monotonic() >= self._retry_at:
            self._retry_at = None
            threading.Thread(target=self._ask_again, name="voice-listing", daemon=True).start()
        return self._listing

    def fetch(self, path: str) -> Path:
        if (revision := self._listing.get(path)) is None:
            raise SetupError(f"{self._repo} no longer has {path}")
        return download_file(self._repo, path, str(revision))

    def _ask(self) -> SetupError | None:
        try:
            revision, paths = list_published(self._repo, self._pattern)
        except SetupError as error:
            self.failure, self._retry_at = str(error), time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
            return error
        self._listing = dict.fromkeys(paths, revision)
        self.failure = ""
        return None

    def _ask_again(self) -> None:
        if not self._ask():
            logger.warning("the Hub has now listed the voices of %s", self._repo)


class FixedFiles:
    """Files that are on disk already, listed by their bare names."""

    def __init__(self, *files: Path) -> None:
        self._files = {file.name: file for file in files}
        self._listing: Listing = dict.fromkeys(self._files, "fixed")

    def __str__(self) -> str:
        return "built in"

    def list(self) -> Listing:
        return self._listing

    def fetch(self, path: str) -> Path:
        return self._files[path]


Source = Folder | Snapshot | FixedFiles


def open_source(address: str | Path) -> Source:
    on_hub = parse_address(str(address), SNAPSHOT_SCHEME)
    return Snapshot(on_hub, str(address)) if on_hub else Folder(address)
