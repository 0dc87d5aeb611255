"""Parts of the OpenAPI document, for routes that read their own bodies and stream their own responses."""

from typing import Any

from pydantic import BaseModel

from .dialect import Error

Responses = dict[int | str, dict[str, Any]]

EXAMPLE_TEXT = "Hello there."
EXAMPLE_NAME = "default"  # Every server takes it for its default model, and for its default voice.

# For a route's `openapi_extra`, if it calls `uploaded_file`.
FILE_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


def json_body(shape: type[BaseModel]) -> dict[str, Any]:
    """For a route's `openapi_extra`, if it calls `read_json`.

    Left to itself, `/docs` would fill every field with a placeholder, which the route refuses. So a shape
    that needs more than a text must state an example of its own.
    """
    schema = shape.model_json_schema()
    schema = _inlined(schema, schema.pop("$defs", {}))
    if schema.get("additionalProperties") is True:
        del schema["additionalProperties"]  # It is the default, and `/docs` would list it as a field.
    example = schema.get("examples", [dict.fromkeys(schema.get("required", ()), EXAMPLE_TEXT)])[0]
    content = {"application/json": {"schema": schema, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """pydantic's references start from the schema, but in the document they would start from its root."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]] | schema
    return {key: _inlined(value, definitions) for key, value in schema.items() if key != "$ref"}


def with_path_examples(document: dict[str, Any]) -> dict[str, Any]:
    """Names a model or a voice in each path, except where a stray click would replace or delete it."""
    for methods in document["paths"].values():
        for method in methods.keys() & {"get", "post"}:
            for parameter in methods[method].get("parameters", ()):
                if parameter["in"] == "path":
                    parameter.setdefault("example", EXAMPLE_NAME)
    return document


def audio_responses(*media_types: str) -> Responses:
    return {200: {"description": "Audio, as it is made.", "content": {each: {} for each in media_types}}}


def error_responses(shape: type[BaseModel] = Error) -> Responses:
    return {
        "4XX": {"model": shape, "description": "Refused. `message` names the cause."},
        503: {"model": shape, "description": "Starting, full, restarting or shutting down."},
    }
