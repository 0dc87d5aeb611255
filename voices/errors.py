"""Errors whose message is written for users. They live here because every other package imports this one."""


class VoxtickError(Exception):
    """One line that names the cause and, where there is one, the fix."""


class SetupError(VoxtickError):
    """A model, voice folder or server cannot be started."""


class RequestError(VoxtickError):
    """One stream cannot be served. `code` is for programs."""

    def __init__(self, message: str, code: str = "bad_request") -> None:
        super().__init__(message)
        self.code = code  # Pickling restores this from the instance's dictionary.


def first_line(error: BaseException) -> str:
    """Condense a library's error for use inside one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
