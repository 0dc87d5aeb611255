"""Where the model API may load from."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ...common.errors import RequestError
from ...common.hub import FILE_SCHEME, SNAPSHOT_SCHEME, parse_address
from ...common.paths import expand
from ...engine.interface.config import Config
from ...engine.interface.family import FamilyRegistry
from ...engine.interface.messages import Load
from ...engine.interface.voices import voice_addresses


class AllowedSources:
    def __init__(
        self,
        roots: Iterable[str],
        owners: Iterable[str],
        started_with: Iterable[Load],
        families: FamilyRegistry,
    ) -> None:
        """The models and voices that the server started with allow their own folders and owners."""
        self._roots = [expand(root).resolve() for root in roots]
        self._owners = set(owners)
        self._families = families
        for load in started_with:
            own = [] if load.family.is_built_in else [str(load.config.hf_repo)]
            for source in (*own, *voice_addresses(load.family, load.config)):
                if expand(source).exists():
                    self._roots.append(expand(source).resolve())
                elif hub := parse_address(source, "", FILE_SCHEME, SNAPSHOT_SCHEME):
                    self._owners.add(hub.owner)

    def model(self, source: str) -> str:
        if self._families.built_in(source):
            return source
        if path := self._below_root(source, Path.exists):  # A codec may be one file.
            return path
        # The engine would take a folder of that name before the Hub.
        if self._has_allowed_owner(source, "", FILE_SCHEME) and not Path(source).exists():
            return source
        raise _forbidden("source")

    def voices(self, address: str) -> str:
        if address.startswith(SNAPSHOT_SCHEME):
            if self._has_allowed_owner(address, SNAPSHOT_SCHEME):
                return address
        elif folder := self._below_root(address, Path.is_dir):
            return folder
        raise _forbidden("voices", f"{SNAPSHOT_SCHEME}OWNER/REPO")

    def _has_allowed_owner(self, address: str, *schemes: str) -> bool:
        hub = parse_address(address, *schemes)
        return hub is not None and hub.is_plain and hub.owner in self._owners

    def _below_root(self, source: str, is_fit: Callable[[Path], bool]) -> str | None:
        """A relative path is below a root. Links are followed before it is judged."""
        for root in self._roots:
            with suppress(OSError, ValueError, RuntimeError):
                path = (root / source).resolve()
                # The engine expands variables, which would name another path.
                if path.is_relative_to(root) and is_fit(path) and expand(path) == path:
                    return str(path)
        return None


def is_same_source(allowed: str, config: Config) -> bool:
    return allowed in (str(config.hf_repo), str(expand(config.hf_repo).resolve()))


def _forbidden(field: str, on_hub: str = "a Hub id") -> RequestError:
    """The same for a path that exists elsewhere and for one that does not."""
    return RequestError(
        f"{field} is neither a path below a --model-root nor {on_hub} of a --hub-owner", "forbidden"
    )
