"""Downloads from the Hugging Face Hub, with failures that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from .errors import SetupError, first_line


def download_file(repo: str, name: str) -> Path:
    with _explained(f"{name} from {repo}"):
        return Path(huggingface_hub.hf_hub_download(repo, name))


def download_folder(repo: str, pattern: str) -> Path:
    with _explained(f"{pattern} from {repo}"):
        return Path(huggingface_hub.snapshot_download(repo, allow_patterns=pattern))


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
