"""The pages at `/` and `/docs`."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response

from ...common.errors import RequestError
from ..web.access import KEY
from ..web.dialect import gateway_of

router = APIRouter(include_in_schema=False)

MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
ASSETS = {file.name for file in files(__name__).iterdir() if file.name.endswith((".css", ".js"))}
POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
# Swagger UI has inline styles, and an answer is played from memory.
DOCS_POLICY = f"{POLICY}; style-src 'self' 'unsafe-inline'; media-src blob:"


@router.get("/")
async def page() -> Response:
    return _file("index.html")


@router.get("/docs")
async def docs() -> Response:
    return _file("docs.html", DOCS_POLICY)


@router.get("/playground/{name}")
async def asset(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    return _file(name)


@router.get("/playground/socket/refusal", dependencies=KEY)
async def why_refused(request: Request) -> dict[str, str | None]:
    """Why `/v1/stream` would refuse a socket now, since a browser hides that answer from the page."""
    gateway = gateway_of(request)
    try:
        with gateway.counting_socket():
            gateway.models.find(None)
            gateway.models.check_any_has_room()
    except RequestError as error:
        return {"reason": str(error)}
    return {"reason": None}


def _file(name: str, policy: str = POLICY) -> Response:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }
    content = files(__name__).joinpath(name).read_bytes()
    return Response(content, headers=headers, media_type=MEDIA_TYPES[PurePath(name).suffix])
