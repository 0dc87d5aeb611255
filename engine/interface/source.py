"""Looks into the folder or Hub repository that a model is named by, without loading any weights."""

from functools import cached_property
from pathlib import Path
from typing import Any

from ...common.errors import SetupError, first_line
from ...common.hub import FILE_SCHEME, download_file, list_files, parse_address
from ...common.paths import expand
from ...voices.json_text import parse_json

SAFETENSORS_SUFFIXES = (".safetensors", ".sft", ".sfts")
WEIGHT_SUFFIXES = (".nemo", ".pth", ".pt", ".ckpt", ".onnx", *SAFETENSORS_SUFFIXES)


class ModelSource:
    """The files are listed once, when they are first asked for. What cannot be read raises `SetupError`."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.path = expand(address).absolute()
        self.is_folder = self.path.is_dir()
        looks_like_file = address.startswith(FILE_SCHEME) or address.lower().endswith(WEIGHT_SUFFIXES)
        self.is_file = not self.is_folder and (looks_like_file or self.path.is_file())  # It need not exist.
        self.is_repo = not (self.is_folder or self.is_file) and parse_address(address) is not None
        self._revision: str | None = None

    @cached_property
    def names(self) -> list[str]:
        """What is at the top of the folder or repository. Empty if the source is neither."""
        if self.is_repo:
            self._revision, paths = list_files(self.address, "*")
            return sorted(path for path in paths if "/" not in path)
        if not self.is_folder:
            return []
        try:
            return sorted(file.name for file in self.path.iterdir() if not file.name.startswith("."))
        except OSError as error:
            raise SetupError(f"cannot read {self.address}: {error.strerror}") from None

    @property
    def weight_names(self) -> list[str]:
        return [name for name in self.names if name.lower().endswith(WEIGHT_SUFFIXES)]

    def fetch(self, name: str) -> Path:
        """One of `names`, which is downloaded if need be."""
        return download_file(self.address, name, self._revision) if self.is_repo else self.path / name

    def settings(self, name: str = "config.json") -> dict[str, Any]:
        """The object in a JSON file. Empty if there is no such file."""
        if name not in self.names:
            return {}
        try:
            settings = parse_json(self.fetch(name).read_bytes())
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot read {name}: {first_line(error)}") from None
        return settings if isinstance(settings, dict) else {}
