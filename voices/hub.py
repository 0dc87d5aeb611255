"""Downloads from the Hugging Face Hub, with failures that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HFValidationError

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
    except (OSError, HFValidationError) as error:
        # The Hub client reports a refusal as "not in the cache"; the refusal itself is the cause.
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        reason = first_line(error) if response is None else f"HTTP {response.status_code}"
        raise SetupError(
            f"cannot download {what} ({reason}): check the name, the network and HF_TOKEN, "
            "or pass a local folder"
        ) from error
