"""Speech in your own program, with no server: see `load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .local import Audio, Synthesizer, VoxtickError, Word, load

__all__ = ["Audio", "Synthesizer", "VoxtickError", "Word", "load"]


def __getattr__(name: str) -> Any:
    """Every process of a server imports this file, so it leaves the rest until that is used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".local", __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
