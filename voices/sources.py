"""Where voices come from: folders, which can change, and Hub repositories, which are listed once."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..common.errors import SetupError
from ..common.hub import SNAPSHOT_SCHEME, HubAddress, download_file, list_files, parse_address
from ..common.paths import expand

MAX_DEPTH = 32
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
    def __init__(self, address: HubAddress, as_written: str) -> None:
        self._address, self._repo = as_written, address.repo
        self._revision, paths = list_files(address.repo, address.path or "*")
        self._listing: Listing = dict.fromkeys(paths, self._revision)

    def __str__(self) -> str:
        return self._address

    def list(self) -> Listing:
        return self._listing

    def fetch(self, path: str) -> Path:
        return download_file(self._repo, path, self._revision)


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
