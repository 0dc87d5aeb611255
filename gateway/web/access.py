"""Who may call: keys, and the origins of browsers."""

import hashlib
import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from fastapi import Depends, Request, Security, WebSocket
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from ...common.errors import RequestError
from .dialect import dialect_of, gateway_of
from .errors import refusal


def check_key(connection: HTTPConnection, *others: bytes) -> None:
    """`others` are keys that came later than the request."""
    settings = gateway_of(connection).settings
    if settings.api_keys and not _offers(connection, settings.api_keys + settings.admin_keys, others):
        raise RequestError("send a valid key, as a Bearer token or as api_key in the query", "unauthorized")


async def _needs_key(request: Request) -> None:
    check_key(request)


async def _needs_admin_key(request: Request) -> None:
    settings = gateway_of(request).settings
    if not settings.admin_keys:
        raise RequestError(
            "this needs an admin key, and the server was started without --admin-key", "forbidden"
        )
    if not _offers(request, settings.admin_keys):
        is_user = _offers(request, settings.api_keys)
        raise RequestError("send the admin key as a Bearer token", "forbidden" if is_user else "unauthorized")


# A route's dependencies. The scheme is only for the OpenAPI document, since a key may come in other ways too.
KEY = [Depends(_needs_key), Security(HTTPBearer(scheme_name="key", auto_error=False))]
ADMIN_KEY = [Depends(_needs_admin_key), Security(HTTPBearer(scheme_name="admin", auto_error=False))]


def owes_key(connection: HTTPConnection) -> bool:
    """It needs one, and has offered none at all."""
    return bool(gateway_of(connection).settings.api_keys) and not any(dialect_of(connection).keys(connection))


def _offers(connection: HTTPConnection, keys: tuple[str, ...], others: Iterable[bytes] = ()) -> bool:
    offered = *dialect_of(connection).keys(connection), *others
    # Digests, so that the time does not tell a key's length either.
    attempts = [hashlib.sha256(attempt).digest() for attempt in offered]
    wanted = [hashlib.sha256(key.encode(errors="surrogateescape")).digest() for key in keys]
    return sum(hmac.compare_digest(key, attempt) for key in wanted for attempt in attempts) > 0


class OriginCheck:
    """CORS alone would not do: it covers no websocket, and lets a page send a POST that it cannot read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        if (origin := connection.headers.get("origin")) is None or _is_allowed(connection, origin):
            return await self._app(scope, receive, send)
        error = RequestError(f"pages from {origin!r:.200} may not call: see --allow-origin", "forbidden")
        response = refusal(connection, error)
        if scope["type"] == "websocket":
            await WebSocket(scope, receive, send).send_denial_response(response)
        else:
            await response(scope, receive, send)


def _is_allowed(connection: HTTPConnection, origin: str) -> bool:
    settings = gateway_of(connection).settings
    if {origin, "*"} & set(settings.allow_origins):
        return True
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    if page.netloc.lower() != connection.headers.get("host", "").lower():
        return False
    # Any site can point a name of its own at loopback, and its pages would then pass as ours.
    is_exposed = not settings.api_keys and _is_loopback((connection.scope.get("server") or [""])[0])
    return not is_exposed or _is_loopback(page.hostname or "")


def _is_loopback(host: str) -> bool:
    try:
        return (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
