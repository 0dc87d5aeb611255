"""Where the model API may load from."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ..engine.config import BUILT_IN_MODELS, Config
from ..engine.dsm.files import expand
from ..engine.voice_setup import addresses
from ..voices.errors import RequestError
from ..voices.sources import SNAPSHOT_SCHEME

_HUB_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_HUB_FILE = re.compile(rf"hf://{_HUB_ID.pattern}(/\w[\w.@-]*)+", re.ASCII)


class AllowedSources:
    def __init__(self, roots: Iterable[str], owners: Iterable[str], started_with: Iterable[Config]) -> None:
        """The models and voices that the server started with allow their own folders and owners."""
        self._roots = [expand(root).resolve() for root in roots]
        self._owners = set(owners)
        for config in started_with:
            for source in (str(config.hf_repo), *addresses(config)):
                if source not in BUILT_IN_MODELS and expand(source).exists():
                    self._roots.append(expand(source).resolve())
                elif hub := _HUB_ID.match(source.removeprefix(SNAPSHOT_SCHEME).removeprefix("hf://")):
                    self._owners.add(hub[1])

    def model(self, source: str) -> str:
        if source in BUILT_IN_MODELS:
            return source
        if path := self._below_root(source, Path.exists):  # A codec may be one file.
            return path
        # The engine would take a folder of that name before the Hub.
        if (
            (hub := _HUB_ID.fullmatch(source) or _HUB_FILE.fullmatch(source))
            and hub[1] in self._owners
            and not Path(source).exists()
        ):
            return source
        raise _forbidden("source")

    def voices(self, address: str) -> str:
        if address.startswith(SNAPSHOT_SCHEME):
            if (hub := _HUB_ID.match(address.removeprefix(SNAPSHOT_SCHEME))) and hub[1] in self._owners:
                return address
        elif folder := self._below_root(address, Path.is_dir):
            return folder
        raise _forbidden("voices", f"{SNAPSHOT_SCHEME}OWNER/REPO")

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
