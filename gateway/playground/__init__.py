"""The page at `/`."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(include_in_schema=False)

MEDIA_TYPES = {"page.css": "text/css", "page.js": "text/javascript", "player.js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    return _file("index.html", "text/html")


@router.get("/playground/{name}")
async def asset(name: str) -> Response:
    if name not in MEDIA_TYPES:
        raise HTTPException(404)
    return _file(name, MEDIA_TYPES[name])


def _file(name: str, media_type: str) -> Response:
    return Response(files(__name__).joinpath(name).read_bytes(), headers=HEADERS, media_type=media_type)
