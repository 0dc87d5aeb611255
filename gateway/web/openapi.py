"""Parts of the OpenAPI document, for routes that read their own bodies and stream their own responses."""

from typing import Any

from pydantic import BaseModel

from .dialect import Error

Responses = dict[int | str, dict[str, Any]]

# For a route's `openapi_extra`, if it calls `uploaded_file`.
FILE_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


def json_body(shape: type[BaseModel]) -> dict[str, Any]:
    """For a route's `openapi_extra`, if it calls `read_json`."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def audio_responses(*media_types: str) -> Responses:
    return {200: {"description": "Audio, as it is made.", "content": {each: {} for each in media_types}}}


def error_responses(shape: type[BaseModel] = Error) -> Responses:
    return {
        "4XX": {"model": shape, "description": "Refused. `message` names the cause."},
        503: {"model": shape, "description": "Starting, full, restarting or shutting down."},
    }
