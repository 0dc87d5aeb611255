"""Audio codecs whose streaming state is indexed by slot. Imports are lazy, as the gateway loads no torch."""

import os
from typing import TYPE_CHECKING

from ...common.errors import RequestError, SetupError
from ..runtime.installed import require_torch

if TYPE_CHECKING:
    import torch

    from .codec import Codec

__all__ = ["RequestError", "SetupError", "load"]


def load(
    path_or_hub_id: str | os.PathLike[str],
    device: "str | torch.device | None" = None,
    *,
    dtype: "str | torch.dtype | None" = None,
    n_q: int | None = None,
    eager: bool = False,
    keep_encoder: bool = False,
) -> "Codec":
    """Load NanoCodec, Fish's codec, Mimi or the S3 tokenizer, or raise `SetupError`.

    `device` defaults to a GPU if there is one. `n_q` keeps only Mimi's first codebooks. With `keep_encoder`,
    the encoder stays on the device between clips.
    """
    require_torch()
    import torch

    from ..interface.config import parse_config
    from .codec import Codec
    from .loading import LoadedCodec

    settings = {
        "hf_repo": os.fspath(path_or_hub_id),
        "device": str(device or ("cuda" if torch.cuda.is_available() else "cpu")),
        "dtype": dtype and str(dtype).removeprefix("torch."),
    }
    return Codec(LoadedCodec(parse_config(settings | {"n_q": n_q, "eager": eager}), keep_encoder))
