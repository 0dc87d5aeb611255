"""A model's voices: kept in step with their folders, checked in the background, and prepared on first use."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from ..common.errors import RequestError, SetupError
from .catalog import Catalog, VoiceEntry
from .embedding import Embedding
from .formats import Prepared, Raw, VoiceFormat
from .sources import DOWNLOAD_THREADS, Snapshot, Source
from .speakers import as_speaker, speaker_entry

logger = logging.getLogger(__name__)

DEFAULT = "default"  # stands for the default voice, unless a voice has this name
# The wait between looks at the folders. While nothing changes, it grows so that looking takes no more than
# IDLE_SHARE of a core.
MIN_POLL_SECONDS, MAX_POLL_SECONDS, IDLE_SHARE = 0.25, 0.9, 0.04
# A round checks files for this long, so that a new one never waits behind thousands of old ones.
CHECK_SECONDS = 0.15
# Voices kept in memory. They also stand in for a file that has become unusable.
CHECKED_KEPT, PREPARED_KEPT = 128, 256
DEFAULTS_KEPT = 16  # the names of voices that were the default, and are again if they return
# Each kind of work has its own threads, so that slow work holds up no quick work.
THREADS = {"reading": 4, "encoding": 2, "downloading": DOWNLOAD_THREADS}


class Library:
    def __init__(self, format: VoiceFormat, sources: list[Source], encode: Callable[[Raw], Prepared]) -> None:
        """`encode` is the model's part in preparing a voice. It may take seconds."""
        self.format = format
        self.catalog = Catalog(format, sources)
        self.encode = encode
        self._looking = threading.Lock()
        self._lock = threading.RLock()  # Held only for moments, never over a file.
        self._checked: LRUCache[str, tuple[VoiceEntry, Raw]] = LRUCache(CHECKED_KEPT)
        self._prepared: LRUCache[str, tuple[VoiceEntry, Prepared]] = LRUCache(PREPARED_KEPT)
        self._preparing: dict[VoiceEntry, Future[Prepared]] = {}
        self._pools = {work: ThreadPoolExecutor(count, f"voice-{work}") for work, count in THREADS.items()}
        self._unchecked: list[str] = []  # the most urgent last
        self._preferred: list[str] = []
        self._past_defaults: list[str] = []  # the earliest first
        self.refresh(at_once=True)
        if not self.catalog.entries and (failure := self._listing_failure):
            raise SetupError(failure)
        for source in sources:
            if isinstance(source, Snapshot) and source.failure:
                logger.warning(
                    "%s has only the voices downloaded before, for now: %s", source, source.failure
                )

    @property
    def _listing_failure(self) -> str:
        """Why a source's voices may be missing for now."""
        failures = (source.failure for source in self.catalog.sources if isinstance(source, Snapshot))
        return next(filter(None, failures), "")

    def watch(self) -> None:
        """Polls the folders in a thread, which ends when the library is no longer referred to."""
        threading.Thread(target=_poll, args=(weakref.ref(self),), name="voice-watcher", daemon=True).start()

    def refresh(self, at_once: bool = False) -> None:
        with self._looking:
            changed = self.catalog.look(at_once)
            with self._lock:
                for name in changed:
                    # What is left under that name may be a file of another kind, such as its recording.
                    if (entry := self.catalog.entries.get(name)) is None or entry.is_refused:
                        self._checked.pop(name, None)
                        self._prepared.pop(name, None)
            self._unchecked += sorted(changed, reverse=True)
            self._check_for(CHECK_SECONDS)

    @property
    def is_settled(self) -> bool:
        return self.catalog.settled and not self._unchecked

    def check_all(self) -> None:
        with self._looking:
            self._check_for(float("inf"))

    def prefetch(self) -> None:
        entries = [entry for entry in self.catalog.entries.values() if not entry.reason]
        logger.warning("Fetching %d voices", len(entries))
        with ThreadPool(THREADS["downloading"]) as pool:  # Unlike an executor, it does not outlast Ctrl-C.
            pool.map(self._fetch, entries)

    # Names

    def choose_default(self, wanted: str | None, usual: Iterable[str]) -> None:
        """`wanted` if given, else the first of `usual` that exists, else the first by name."""
        try:
            self._preferred = [self.find(wanted).name] if wanted else list(usual)
        except RequestError as error:
            also = f" ({failure})" if (failure := self._listing_failure) else ""
            raise SetupError(f"cannot use the default voice: {error}{also}") from None

    @property
    def default(self) -> str | None:
        """The default voice changes only when it must, and changes back when it can.

        So neither a new file that sorts first takes over, nor one that stood in while a folder was away.
        """
        for name in (*self._preferred, *self._past_defaults):
            with suppress(RequestError):
                if entry := self._usable(name):
                    return entry.name
        name = next((entry.name for entry in self.catalog.entries.values() if self._is_usable(entry)), None)
        if name:
            self._past_defaults = [*self._past_defaults[: DEFAULTS_KEPT - 1], name]
        return name

    def find(self, name: str | None) -> VoiceEntry:
        if name == DEFAULT and not self.catalog.find(name):
            name = None
        if not (name := name or self.default):
            places = ", ".join(map(str, self.catalog.sources))
            raise RequestError(
                f"no voices in {places}: this model takes {self.format.takes}", "unknown_voice"
            )
        if entry := self._usable(name):
            return entry
        nearest = self.catalog.nearest(name)
        advice = f": did you mean {nearest!r}?" if nearest else ""
        raise RequestError(f"unknown voice {name[:200]!r}{advice}", "unknown_voice")

    def _usable(self, name: str) -> VoiceEntry | None:
        """`None` if no voice has this name. It raises if one has, but cannot be used as asked."""
        if (found := self.catalog.find_with_speaker(name)) is None:
            return None
        entry, speaker = found
        if not self._is_usable(entry):
            raise _unusable(entry)
        return entry if speaker is None else speaker_entry(entry, speaker)

    def language(self, entry: VoiceEntry) -> str | None:
        """A BCP 47 tag such as "en-US", if the voice's settings state one. It reads no file."""
        return entry.whole.traits.language

    def knows(self, name: str) -> bool:
        """Whether it is meant for a voice here, even if that is rejected or has no such speaker."""
        found = self.catalog.find_with_speaker(name)
        return name == DEFAULT or bool(found and (found[1] is None or found[0].traits.speakers))

    def or_default(self, name: str | None) -> tuple[str | None, str | None]:
        """moshi-server's clients count on the default for a name that is unknown. Also returns a warning."""
        if not name or self.knows(name):
            return name, None
        nearest = self.catalog.nearest(name)
        warning = f"unknown voice {name[:200]!r}: using {self.default!r}. The nearest is {nearest!r}"
        logger.warning("%s", warning)
        return None, warning

    def describe(self) -> dict[str, list[dict[str, Any]]]:
        entries, default = self.catalog.entries.values(), self.catalog.find_with_speaker(self.default or "")
        rejected = [(entry, entry.reason) for entry in entries if entry.reason]
        rejected += [(entry, "it is still being written") for entry in self.catalog.arriving]
        return {
            "voices": [
                self.describe_voice(entry, default is not None and entry.name == default[0].name)
                for entry in entries
                if self._is_usable(entry)
            ],
            "rejected": [
                {"file": _printable(entry.path), "reason": _printable(reason)} for entry, reason in rejected
            ],
        }

    def describe_voice(self, entry: VoiceEntry, is_default: bool = False) -> dict[str, Any]:
        return {
            "name": _printable(entry.name),
            "default": is_default,
            "source": _printable(entry.source),
            "language": self.language(entry),
            "speakers": list(map(_printable, entry.traits.speakers)),
        }

    def _is_usable(self, entry: VoiceEntry) -> bool:
        return not entry.reason or entry.name in self._prepared or entry.name in self._checked

    # Contents

    def request(self, entry: VoiceEntry) -> Future[Prepared]:
        """Returns at once. The future gives this version of the voice, or else the last good one."""
        if entry.speaker_of:
            return as_speaker(self.request(entry.whole), entry.speaker_of[1])
        with self._lock:
            known = self._prepared.get(entry.name)
            if known and (known[0] is entry or (entry.reason and entry.name not in self._checked)):
                done: Future[Prepared] = Future()
                done.set_result(known[1])
                return done
            if entry not in self._preparing:
                self._preparing[entry] = self._pools[work_for(entry)].submit(self._prepare, entry)
            return self._preparing[entry]

    def _prepare(self, entry: VoiceEntry) -> Prepared:
        try:
            with self._lock:
                checked = self._checked.get(entry.name)
            if not entry.reason and not (checked and checked[0] is entry):
                checked = self._check(entry) or checked
            prepared = checked and self._encode(*checked)
            with self._lock:
                if checked and self._checked.get(entry.name) is checked:
                    del self._checked[entry.name]
                if checked and prepared and entry.name in self.catalog.entries:
                    self._prepared[entry.name] = checked[0], prepared
                last_good = self._prepared.get(entry.name)
            if voice := prepared or (last_good and last_good[1]):
                return voice
            raise _unusable(entry)
        except SetupError as error:  # a download, which the next stream tries again
            raise RequestError(str(error), "engine_failed") from None
        finally:
            with self._lock:
                del self._preparing[entry]

    def _encode(self, entry: VoiceEntry, raw: Raw) -> Prepared | None:
        try:
            return raw if isinstance(raw, Embedding) else self.encode(raw)
        except RequestError as error:
            if error.code == "engine_failed":  # no fault of the file
                raise
            _reject(entry, error)
            return None

    def _check_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._unchecked and time.monotonic() < deadline:
            entry = self.catalog.entries.get(self._unchecked.pop())
            if entry and not (entry.checked or entry.reason or isinstance(entry.source, Snapshot)):
                self._check(entry)

    def _check(self, entry: VoiceEntry) -> tuple[VoiceEntry, Raw] | None:
        entry.checked = True
        try:
            checked = entry, self.format.read(self._fetch(entry), entry.version)
        except RequestError as error:
            _reject(entry, error)
            return None
        with self._lock:
            if self.catalog.entries.get(entry.name) is entry:
                self._checked[entry.name] = checked
        return checked

    def _fetch(self, entry: VoiceEntry) -> Path:
        if entry.settings_path and isinstance(entry.source, Snapshot):
            entry.source.fetch(entry.settings_path)  # The Hub may have failed when the voice was listed.
            self.catalog.read_traits(entry)
        return entry.source.fetch(entry.path)


def work_for(entry: VoiceEntry) -> str:
    if isinstance(entry.source, Snapshot):
        return "downloading"
    return "reading" if entry.path.endswith(".safetensors") else "encoding"


def _poll(reference: "weakref.ref[Library]") -> None:
    wait = 0.0
    while True:
        time.sleep(min(max(wait, MIN_POLL_SECONDS), MAX_POLL_SECONDS))
        if (library := reference()) is None:
            return
        began = time.monotonic()
        try:
            library.refresh()
        except Exception:  # One odd file must not end the watch.
            logger.exception("cannot look at the voices")
        wait = (time.monotonic() - began) / IDLE_SHARE if library.is_settled else 0
        del library


def _reject(entry: VoiceEntry, error: RequestError) -> None:
    entry.reason = str(error)
    logger.warning("%s", _unusable(entry))


def _unusable(entry: VoiceEntry) -> RequestError:
    return RequestError(f"cannot use the voice file {entry.path!r}: {entry.reason}", "unknown_voice")


def _printable(text: object) -> str:
    """A file's name need not be valid UTF-8."""
    return str(text).encode(errors="replace").decode()
