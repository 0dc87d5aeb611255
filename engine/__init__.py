"""The batched engine. Imports are lazy, so that the gateway never loads torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..voices.errors import SetupError
from .config import parse_config
from .slots import Flag

if TYPE_CHECKING:
    from .service import Service

__all__ = ["Flag", "SetupError", "init"]


def init(batch_size: int, config: Mapping[str, Any]) -> "Service":
    """Load and warm Kyutai's model with `batch_size` slots. Raises `SetupError` if that cannot be done."""
    from .dsm.model import DsmModel
    from .service import Service
    from .voice_setup import check_folders

    settings = parse_config(config)
    check_folders(settings)
    return Service(DsmModel(batch_size, settings))
