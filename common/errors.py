"""Errors whose message is written for users."""


class VoxtickError(Exception):
    """One line that names the cause and, where there is one, the fix."""


class SetupError(VoxtickError):
    """A model, voice folder or server cannot be started."""


class RequestError(VoxtickError):
    """One stream cannot be served. `code` is for programs, as is the request's `field` that is at fault."""

    def __init__(self, message: str, code: str = "bad_request", field: str | None = None) -> None:
        super().__init__(message)
        self.code, self.field = code, field  # Pickling restores these from the instance's dictionary.


def first_line(error: BaseException) -> str:
    """Condense a library's error for use inside one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
