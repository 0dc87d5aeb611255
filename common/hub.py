"""Addresses on the Hugging Face Hub, and downloads whose failures say what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from .errors import SetupError, first_line

LISTING_SECONDS = 10
FILE_SCHEME, SNAPSHOT_SCHEME = "hf://", "hf-snapshot://"
_PLAIN_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_PLAIN_FILE = re.compile(r"\w[\w.@-]*(/\w[\w.@-]*)*", re.ASCII)


class HubAddress(NamedTuple):
    """`OWNER/REPO`, `hf://OWNER/REPO/FILE`, or `hf-snapshot://OWNER/REPO` with an optional `/PATTERN`."""

    scheme: str  # empty for a bare `OWNER/REPO`
    repo: str
    path: str  # the file, or the pattern

    @property
    def owner(self) -> str:
        return self.repo.partition("/")[0]

    @property
    def is_plain(self) -> bool:
        """Whether it holds only ordinary names, so that no part such as `..` can lead to another owner."""
        return bool(
            _PLAIN_REPO.fullmatch(self.repo)
            and (self.scheme != FILE_SCHEME or _PLAIN_FILE.fullmatch(self.path))
        )


def parse_address(text: str, *schemes: str) -> HubAddress | None:
    """`None` unless `text` is an address with one of `schemes`. Without any, it must be a bare `OWNER/REPO`.

    The Hub's client has no parser for these that works without the network.
    """
    scheme = next((each for each in (FILE_SCHEME, SNAPSHOT_SCHEME) if text.startswith(each)), "")
    parts = text.removeprefix(scheme).split("/", 2)
    is_whole = {
        "": len(parts) == 2 and not text.startswith((".", "/", "~")),
        FILE_SCHEME: len(parts) == 3 and all(parts),
        SNAPSHOT_SCHEME: True,
    }[scheme]
    if not is_whole or scheme not in (schemes or ("",)):
        return None
    return HubAddress(scheme, "/".join(parts[:2]), "".join(parts[2:]))


def download_file(repo: str, name: str, revision: str | None = None) -> Path:
    with _explained(f"{name} from {repo}"):
        return Path(huggingface_hub.hf_hub_download(repo, name, revision=revision))


def list_files(repo: str, pattern: str) -> tuple[str, list[str]]:
    """The newest revision and its files. Without the Hub, those that have been downloaded before."""
    with _explained(f"the list of files of {repo}"):
        try:
            info = huggingface_hub.HfApi().model_info(repo, timeout=LISTING_SECONDS)
            revision, paths = str(info.sha), [file.rfilename for file in info.siblings or ()]
        except OSError:
            snapshots = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
            # The Hub client finds only revisions that were asked for by a branch's name.
            folder = max(snapshots.glob("*"), key=lambda snapshot: snapshot.stat().st_mtime, default=None)
            if folder is None:
                raise
            revision = folder.name
            paths = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    # `**/` may stand for no folder at all, and a file may need the settings in a .json beside it.
    patterns = [each + suffix for each in (pattern, pattern.replace("**/", "")) for suffix in ("", "/*")]
    patterns.append("*.json")
    return revision, [path for path in paths if any(fnmatchcase(path, each) for each in patterns)]


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, HFValidationError) as error:
        raise SetupError(
            f"cannot download {what} ({_reason(error)}): check the name, the network and HF_TOKEN, "
            "or pass a local folder"
        ) from error


def _reason(error: BaseException) -> str:
    """The Hub client reports a refusal as "not in the cache"; the refusal itself is the cause."""
    for candidate in (error, error.__cause__):
        if (response := getattr(candidate, "response", None)) is not None:
            return f"HTTP {response.status_code}"
    return "the Hub cannot be reached" if isinstance(error, LocalEntryNotFoundError) else first_line(error)
