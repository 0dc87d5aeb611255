"""The batched engine. Imports are lazy, so that the gateway never loads torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..common.errors import SetupError
from .interface.config import parse_config
from .interface.slots import Flag

if TYPE_CHECKING:
    from .serving.service import Service

__all__ = ["Flag", "SetupError", "init"]


def init(batch_size: int, config: Mapping[str, Any]) -> "Service":
    """Load and warm Kyutai's model with `batch_size` slots. Raises `SetupError` if that cannot be done."""
    from .interface.voices import check_folders
    from .models.kyutai.family import KYUTAI
    from .serving.service import Service, check_model

    settings = parse_config(config)
    check_model(settings)
    check_folders(KYUTAI, settings)
    from .models.kyutai.model import KyutaiModel  # It needs torch, which another model's user may lack.

    return Service(KyutaiModel(batch_size, settings))
