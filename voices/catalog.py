"""The voices of several sources by name, as of the last look at them. It reads only their settings."""

import logging
from dataclasses import dataclass, field
from functools import lru_cache
from multiprocessing.pool import ThreadPool

from rapidfuzz import fuzz, process

from ..common.errors import RequestError, SetupError
from .formats import VoiceFormat, canonical_name, without_audio_suffix
from .sources import DOWNLOAD_THREADS, Listing, Snapshot, Source
from .traits import SPEAKER_MARK, Traits

logger = logging.getLogger(__name__)

MAX_NAME_CHARACTERS = 400


@dataclass(eq=False)
class VoiceEntry:
    """One version of one voice file. A file that changes gets a new entry."""

    name: str
    source: Source
    path: str
    version: object
    reason: str  # why it is rejected, if it is
    checked: bool = False
    settings_path: str | None = None
    traits: Traits = field(default_factory=Traits)
    # An entry for one speaker of a voice is made on request. The voice's own entry keeps the file's state.
    speaker_of: "tuple[VoiceEntry, int] | None" = None

    @property
    def whole(self) -> "VoiceEntry":
        """The entry of the file."""
        return self.speaker_of[0] if self.speaker_of else self

    @property
    def is_refused(self) -> bool:
        """Whether the file was rejected for its name alone, without being read."""
        return bool(self.reason) and not self.checked


class Catalog:
    """`entries` is replaced, never changed, so other threads can read it without a lock."""

    def __init__(self, format: VoiceFormat, sources: list[Source]) -> None:
        self.sources = sources
        self._format = format
        self.entries: dict[str, VoiceEntry] = {}
        self._classify = lru_cache(2**16)(format.classify)
        self._settings_paths = lru_cache(2**16)(format.settings_paths)
        self._aliases: dict[str, str] = {}
        self._listings: list[Listing] = []
        self._seen: dict[str, VoiceEntry] = {}  # what the last look found, even if it was still changing
        self.settled = False

    def look(self, at_once: bool = False) -> list[str]:
        """Returns the names that changed. A change counts once two looks agree on it, unless `at_once`.

        So a file that is being written, or replaced by way of deleting it, goes on as it was.
        """
        listings = [source.list() for source in self.sources]
        if self.settled and listings == self._listings:
            return []
        seen = self._name(listings)
        changed = [
            name for name in self.entries.keys() | seen.keys() if seen.get(name) is not self.entries.get(name)
        ]
        agreed = [name for name in changed if at_once or seen.get(name) is self._seen.get(name)]
        entries = self.entries | {name: seen[name] for name in agreed if name in seen}
        for name in agreed:
            if name not in seen:
                del entries[name]
        self._listings, self._seen, self.settled = listings, seen, len(agreed) == len(changed)
        self.entries = dict(sorted(entries.items()))
        usable_last = sorted(self.entries.values(), key=lambda entry: not entry.reason)
        self._aliases = {without_audio_suffix(entry.name): entry.name for entry in usable_last}
        return agreed

    @property
    def arriving(self) -> list[VoiceEntry]:
        """New files that were still changing at the last look."""
        return [entry for name, entry in self._seen.items() if name not in self.entries]

    def find(self, name: str) -> VoiceEntry | None:
        """The name may be given with or without the file's suffixes."""
        name = canonical_name(name[:MAX_NAME_CHARACTERS])
        bare, entries = self._format.bare_name(name), self.entries
        found = [
            entries[key]
            for key in (name, bare, self._aliases.get(bare), without_audio_suffix(bare))
            if key in entries
        ]
        return min(found, key=lambda entry: entry.is_refused, default=None)

    def find_with_speaker(self, name: str) -> tuple[VoiceEntry, str | None] | None:
        """Also takes `NAME#SPEAKER`. The longest name that is a voice's wins, since a name may hold `#`."""
        if entry := self.find(name):
            return entry, None
        parts = canonical_name(name[:MAX_NAME_CHARACTERS]).split(SPEAKER_MARK)
        for count in reversed(range(1, len(parts))):
            if entry := self.find(SPEAKER_MARK.join(parts[:count])):
                return entry, SPEAKER_MARK.join(parts[count:])
        return None

    def nearest(self, name: str) -> str | None:
        usable = [entry.name for entry in self.entries.values() if not entry.reason]
        best = process.extractOne(
            canonical_name(name[:100]), usable, scorer=fuzz.WRatio, processor=str.casefold
        )
        return best[0] if best else None

    def _name(self, listings: list[Listing]) -> dict[str, VoiceEntry]:
        candidates = sorted(
            (bool(candidate.refusal), index, candidate, path)
            for index, listing in enumerate(listings)
            for path in listing
            if (candidate := self._classify(path))
        )
        seen: dict[str, VoiceEntry] = {}
        new: list[VoiceEntry] = []
        for _, index, (refusal, _, name), path in candidates:
            if name not in seen:
                source, listing = self.sources[index], listings[index]
                settings = next((each for each in self._settings_paths(path) if each in listing), None)
                version = listing[path], settings, listing.get(settings or "")
                same = (
                    entry
                    for entry in (self.entries.get(name), self._seen.get(name))
                    if entry and (entry.source, entry.path, entry.version) == (source, path, version)
                )
                if (entry := next(same, None)) is None:
                    entry = VoiceEntry(name, source, path, version, refusal, settings_path=settings)
                    entry.traits = self._format.traits_by_name(path)
                    new.append(entry)
                seen[name] = entry
        self._read_all_traits([entry for entry in new if entry.settings_path and not entry.reason])
        return seen

    def _read_all_traits(self, entries: list[VoiceEntry]) -> None:
        """Done before the entries can be found, so that no stream sees a voice without its traits."""
        if any(isinstance(entry.source, Snapshot) for entry in entries):
            with ThreadPool(DOWNLOAD_THREADS) as pool:
                pool.map(self.read_traits, entries)
        else:
            for entry in entries:
                self.read_traits(entry)

    def read_traits(self, entry: VoiceEntry) -> None:
        """The last good settings stand in for bad ones. Those that a voice needs fail its check later."""
        if entry.settings_path:
            try:
                entry.traits = self._format.read_traits(entry.source.fetch(entry.settings_path))
            except (RequestError, SetupError) as error:
                if not self._format.needs_settings:
                    logger.warning("ignoring the settings of the voice %r: %s", entry.name, error)
                entry.traits = self.entries.get(entry.name, entry).traits
