"""Downloads from the Hugging Face Hub, with failures that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from .errors import SetupError, first_line

LISTING_SECONDS = 10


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
    # `**/` may stand for no folder at all, and a Piper voice needs the settings beside it.
    patterns = [
        each + suffix for each in (pattern, pattern.replace("**/", "")) for suffix in ("", ".json", "/*")
    ]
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
