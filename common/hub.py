"""Addresses on the Hugging Face Hub, and downloads whose failures say what to do."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub import errors as hub_errors

from .errors import SetupError, first_line

LISTING_SECONDS = 10  # for each page
MAX_PAGES = 1000
FILE_SCHEME, SNAPSHOT_SCHEME = "hf://", "hf-snapshot://"
_PLAIN_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_PLAIN_FILE = re.compile(r"\w[\w.@-]*(/\w[\w.@-]*)*", re.ASCII)


class HubRefusal(SetupError):
    """The name is wrong or the Hub denies access, so waiting will not help."""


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
    """Without a revision it is the newest, or else the newest that was downloaded before."""
    with _explained(f"{name} from {repo}", repo):
        try:
            return Path(huggingface_hub.hf_hub_download(repo, name, revision=revision))
        except hub_errors.LocalEntryNotFoundError:
            # The client looks only in the last revision that it saw, which may have had other files fetched.
            for folder in [] if revision else _snapshots(repo):
                if name in _files_in(folder):
                    return folder / name
            raise


def page_url(repo: str, name: str) -> str:
    """Where a person can read the file."""
    return f"{constants.ENDPOINT}/{repo}/blob/main/{quote(name)}"


def list_files(repo: str, pattern: str) -> tuple[str, list[str]]:
    """The newest revision and its files. Without the Hub, the last revision that was downloaded from."""
    try:
        return list_published(repo, pattern)
    except SetupError:
        for folder in _snapshots(repo):
            if paths := _files_in(folder):
                return folder.name, _matching(paths, pattern)
        raise


def list_published(repo: str, pattern: str) -> tuple[str, list[str]]:
    """The newest revision and its files."""
    with _explained(f"the list of files of {repo}", repo):
        api = huggingface_hub.HfApi()
        # This answer names files too, but not all those of a large repository.
        revision = str(api.model_info(repo, timeout=LISTING_SECONDS).sha)
        return revision, _matching(_tree(f"{api.endpoint}/api/models/{repo}/tree/{revision}"), pattern)


def list_cached(repo: str, pattern: str) -> dict[str, str]:
    """Each file that was downloaded before, with the last revision in which it was."""
    folders = reversed(_snapshots(repo))
    return {path: folder.name for folder in folders for path in _matching(_files_in(folder), pattern)}


def _tree(url: str) -> list[str]:
    """The client's own `list_repo_tree` takes no timeout, so it would wait for ever on a silent Hub."""
    hub: Any = import_module("huggingface_hub.utils")  # It is slow to import, and few starts need it.
    paths, query = [], "recursive=true"
    for _ in range(MAX_PAGES):
        page = hub.get_session().get(
            f"{url}?{query}", headers=hub.build_hf_headers(), timeout=LISTING_SECONDS
        )
        hub.hf_raise_for_status(page)
        paths += [each["path"] for each in page.json() if each["type"] == "file"]
        if "next" not in page.links:
            return paths
        query = urlsplit(page.links["next"]["url"]).query  # A mirror's link may name the Hub itself.
    raise ValueError(f"it has more than {MAX_PAGES} pages")


def _snapshots(repo: str) -> list[Path]:
    """The newest first. The client finds only revisions that were asked for by a branch's name."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    return sorted(filter(Path.is_dir, folder.glob("*")), key=lambda each: each.stat().st_mtime, reverse=True)


def _files_in(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]


def _matching(paths: list[str], pattern: str) -> list[str]:
    # `**/` may stand for no folder at all, and a file may need the settings in a .json beside it.
    patterns = [each + suffix for each in (pattern, pattern.replace("**/", "")) for suffix in ("", "/*")]
    patterns.append("*.json")
    return [path for path in paths if any(fnmatchcase(path, each) for each in patterns)]


@contextmanager
def _explained(what: str, repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each major version of the client raises those of another HTTP library.
        # The client reports some refusals as "not in the cache", and the refusal itself is the cause.
        is_uncached = isinstance(error, hub_errors.LocalEntryNotFoundError)
        cause = error.__cause__ or error if is_uncached else error
        response = getattr(cause, "response", None)
        reason = first_line(cause) if response is None else f"HTTP {response.status_code}"
        if advice := _refusal(cause, response, repo):
            raise HubRefusal(f"cannot download {what} ({reason}): {advice}") from error
        advice = "check the name, the network and HF_TOKEN, or pass a local folder"
        if isinstance(cause, hub_errors.OfflineModeIsEnabled):
            reason, advice = "HF_HUB_OFFLINE is set", "unset it, or pass a local folder"
        elif isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            advice = "set HF_HOME to a folder that has room and can be written"
        elif response is None and (is_uncached or getattr(cause, "request", None) is not None):
            reason = "the Hub cannot be reached"
        raise SetupError(f"cannot download {what} ({reason}): {advice}") from error


def _refusal(error: BaseException, response: Any, repo: str) -> str | None:
    if isinstance(error, hub_errors.HFValidationError):
        return "check the name, or pass a local folder"
    if response is None:
        return None
    if isinstance(error, hub_errors.GatedRepoError):  # The client counts it as a kind of "not found".
        return (
            f"the repository is gated. Accept its terms at {constants.ENDPOINT}/{repo}, "
            "and set HF_TOKEN to a token of that account"
        )
    if isinstance(error, hub_errors.DisabledRepoError):
        return "the Hub has disabled the repository. Pass another, or a local folder"
    if isinstance(error, hub_errors.EntryNotFoundError):
        return "the repository has no such file. Check the name, or pass a local folder"
    if response.headers.get("X-Error-Message", "").startswith("Invalid credentials"):
        return "the Hub does not accept the token. Set HF_TOKEN to a valid one, or unset it"
    # The Hub does not tell a caller without a token whether a private repository exists.
    if isinstance(error, hub_errors.RepositoryNotFoundError) or response.status_code == 401:
        return (
            "the repository does not exist, or is private. Check the name, "
            "set HF_TOKEN to a token that may read it, or pass a local folder"
        )
    return None
