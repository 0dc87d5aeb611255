"""Adds and removes voice files, so that a crash leaves either the old voice or the new one, whole."""

import errno
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..common.errors import RequestError
from .catalog import VoiceEntry
from .files import open_file
from .formats import FileFormat, Upload, canonical_name, without_model_suffix
from .library import Library
from .sources import Folder

MAX_PART_BYTES = 200  # File systems take 255, and the suffix needs some.
MAX_PARTS = 8
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def add_voice(library: Library, name: str, data: BinaryIO, file_name: str = "") -> tuple[str, bool]:
    """Stores it in the first folder. Returns its name, and whether it replaced a voice."""
    folder = first_folder(library)
    for given in (name, file_name):  # Only its suffix tells that an embedding is another model's.
        if (
            given.endswith(".safetensors")
            and (candidate := library.format.classify(given))
            and candidate.refusal
        ):
            raise RequestError(f"cannot use this voice: {candidate.refusal}")
    name = without_model_suffix(checked_name(name))
    old = _voice_or_damaged(library, name)  # "alice" replaces "alice.wav".
    try:
        voice = library.format.read_upload(data)
    except RequestError as error:
        raise RequestError(f"cannot use this voice: {error}") from None
    path, content = library.format.file_for(
        Upload(name, voice, data, old.name if old else None), library.encode
    )
    old_path = old.path if old and old.source is folder else None
    # The old file's accents may be decomposed, and it is that file which must be replaced.
    is_same_file = old_path is not None and canonical_name(old_path) == path
    write_files(folder, {old_path if old_path and is_same_file else path: content})
    if old_path and not is_same_file and library.format.removes_replaced_file:
        _unlink(folder, old_path)
    library.refresh(at_once=True)
    return library.format.bare_name(path), old is not None


def _voice_or_damaged(library: Library, name: str) -> VoiceEntry | None:
    """The voice of this name, even if damaged, but not the recording that an embedding was made from."""
    entry = library.catalog.find(name)
    return entry if entry and not entry.is_refused else None


def copy_voice(library: Library, name: str, file: Path) -> str:
    """Stores a voice of a `FileFormat`. Its settings go first, so that it is never seen without them."""
    format = library.format
    assert isinstance(format, FileFormat)
    name = format.bare_name(checked_name(name))
    try:
        format.read(file)
    except RequestError as error:
        raise RequestError(f"cannot use this voice: {error}") from None
    folder, path, contents = first_folder(library), name + format.suffix, {}
    if refusal := format.refusal(path):
        raise RequestError(f"cannot use this name: {refusal}")
    settings_path = format.settings_paths(path)[0]
    if (traits := format.traits_by_name(file.name)) != format.traits_by_name(path):  # A new name loses them.
        contents[settings_path] = json.dumps({"language": traits.language}).encode()
    for source, target in ((format.settings_file(file), settings_path), (file, path)):
        if source:
            with open_file(source) as data:
                contents[target] = data.read()
    write_files(folder, contents)
    return name


def remove_voice(library: Library, name: str) -> None:
    entry = _voice_or_damaged(library, checked_name(name)) or library.find(name)
    if entry.speaker_of:
        raise RequestError(
            f"a speaker cannot be deleted apart from the voice {entry.whole.name!r}", "conflict"
        )
    if not isinstance(entry.source, Folder):
        raise RequestError(
            f"the voice {entry.name!r} is not in a folder, but from {entry.source}", "conflict"
        )
    _unlink(entry.source, entry.path)
    # The settings of an embedding also describe the recording that it was made from, which stays.
    if entry.settings_path and isinstance(library.format, FileFormat):
        _unlink(entry.source, entry.settings_path)
    library.refresh(at_once=True)


def first_folder(library: Library) -> Folder:
    for source in library.catalog.sources:
        if isinstance(source, Folder):
            return source
    raise RequestError("there is no folder to store voices in: pass one with --voices", "conflict")


def checked_name(name: str) -> str:
    parts = canonical_name(name).split("/")
    if len(parts) > MAX_PARTS or not all(
        part
        and part[0] != "."
        and "\\" not in part
        and part.isprintable()
        and len(part.encode()) <= MAX_PART_BYTES
        for part in parts
    ):
        raise RequestError(
            f"a voice's name has up to {MAX_PARTS} parts between slashes, of 1 to {MAX_PART_BYTES} bytes, "
            "not starting with a dot, and with no backslash or control character"
        )
    return "/".join(parts)


def write_files(folder: Folder, contents: dict[str, bytes]) -> None:
    """All are on the disk before any takes its name, so a disk that fills up leaves every old one."""
    files = {path: _inside(folder, path) for path in contents}
    partials = {path: file.with_name(f".{secrets.token_hex(8)}.part") for path, file in files.items()}
    new_folders = [each for file in files.values() for each in file.parents if not os.path.lexists(each)]
    path = ""
    try:
        for path, partial in partials.items():
            partial.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as target:
                target.write(contents[path])
                target.flush()
                os.fsync(target.fileno())
        for path, partial in partials.items():
            partial.replace(files[path])
            _sync(partial.parent)
    except OSError as error:
        advice = ". Make room on its disk, and try again" if error.errno in NO_ROOM else ""
        raise RequestError(
            f"cannot write {path!r} in the voice folder: {error.strerror}{advice}", "conflict"
        ) from None
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
        for each in new_folders:
            with suppress(OSError):  # It stays if it has a file.
                each.rmdir()


def _unlink(folder: Folder, path: str) -> None:
    file = _inside(folder, path)
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        raise RequestError(
            f"cannot remove {path!r} from the voice folder: {error.strerror}", "conflict"
        ) from None
    _sync(file.parent)


def _inside(folder: Folder, path: str) -> Path:
    """A linked file is replaced as a link, but a linked folder would be written through."""
    file = folder.path / path
    if not Path(os.path.realpath(file.parent)).is_relative_to(folder.path.resolve()):
        raise RequestError(f"{path!r} is outside the voice folder, by way of a link")
    return file


def _sync(directory: Path) -> None:
    with suppress(OSError):  # Some network file systems cannot.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
