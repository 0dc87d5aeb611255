"""`/v1/models`: list, load and unload."""

import asyncio
import re
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from ...common.errors import RequestError, SetupError
from ...common.event_loop import until_first
from ...engine.interface.config import parse_config
from ...engine.interface.messages import Load, loads_for
from ..models.loaded import LoadedModel
from ..models.sources import is_same_source
from ..models.table import NAME_PATTERN, NAME_RULE
from ..session.gateway import Gateway
from ..web.access import ADMIN_KEY, KEY
from ..web.bodies import read_json
from ..web.dialect import gateway_of
from ..web.openapi import error_responses, json_body
from .load_request import INHERITED, LoadRequest

router = APIRouter(prefix="/v1/models", tags=["models"], responses=error_responses())


class Codec(BaseModel):
    sample_rate: int
    frame_samples: int
    codebook_sizes: list[int]
    can_decode: bool


class Model(BaseModel):
    """With the fields of OpenAI's models."""

    name: str
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "voxtick"
    source: str
    devices: list[str]
    slots: int
    default: bool
    codec: Codec | None = Field(description="`null` for a model that speaks text.")


class ModelList(BaseModel):
    models: list[str]
    object: Literal["list"] = "list"
    data: list[Model]


class Unloaded(BaseModel):
    message: str = "Model deleted."
    finishing: int = Field(
        description="Streams that are still open on it. Its memory is freed after the last."
    )


@router.get("", dependencies=KEY)
async def list_models(request: Request) -> ModelList:
    gateway = gateway_of(request)
    current = gateway.models.current
    return ModelList(models=list(current), data=[describe(gateway, model) for model in current.values()])


@router.get("/{name}", dependencies=KEY)
async def get_model(request: Request, name: str) -> Model:
    return describe(gateway := gateway_of(request), gateway.models.find(name))


@router.put("/{name}", dependencies=ADMIN_KEY, openapi_extra=json_body(LoadRequest))
async def load_model(request: Request, name: str) -> Model:
    """Answers once the model is warm and has taken over the name. Streams on the old one finish there."""
    body, gateway = await read_json(request, LoadRequest), gateway_of(request)
    if not re.fullmatch(NAME_PATTERN, name):
        raise RequestError(f"a model's name is {NAME_RULE}")
    gateway.drain.check_not_started()
    if gateway.models.is_starting:
        raise RequestError("the server is still starting", "overloaded")

    async def load() -> None:
        await gateway.models.load(name, await _requests(gateway, name, body))

    async def unless_draining() -> None:
        await gateway.drain.started.wait()
        gateway.drain.check_not_started()

    try:
        await until_first(load(), unless_draining())
    except SetupError as error:
        raise RequestError(str(error), "load_failed") from None
    return describe(gateway, gateway.models.find(name))


@router.delete("/{name}", dependencies=ADMIN_KEY)
async def unload_model(request: Request, name: str) -> Unloaded:
    return Unloaded(finishing=await gateway_of(request).models.unload(name))


async def _requests(gateway: Gateway, name: str, body: LoadRequest) -> list[Load]:
    source = gateway.sources.model(body.source)
    old = gateway.models.current.get(name)
    if old and is_same_source(source, old.config):  # A reload changes only what it names.
        usual, slots = [worker.request for worker in old.workers], old.workers[0].request.slots or "auto"
        settings = old.config.model_dump()
    else:
        usual, slots = next(iter(gateway.first_models.values())), gateway.settings.slots
        settings = usual[0].config.model_dump(include=INHERITED) | {"hf_repo": source}
    settings["device"] = ",".join(each.config.device for each in usual)
    if body.voices is not None:
        settings["default_voice"] = None
    settings |= body.engine_settings(gateway.sources.voices)
    # This may ask the Hub, so it comes after the checks of what is allowed, and runs in a thread.
    family = await asyncio.to_thread(gateway.families.recognise, parse_config(settings))
    if family.cpu_only and not body.device and "cuda" in settings["device"]:
        settings["device"] = "cpu"
    return loads_for(family, parse_config(settings), body.slots or slots)


def describe(gateway: Gateway, model: LoadedModel) -> Model:
    codes = model.info.codes
    return Model(
        name=model.name,
        id=model.name,
        created=gateway.models.loaded_at[model.name],
        source=str(model.config.hf_repo),
        devices=[worker.request.config.device for worker in model.workers],
        slots=model.allocator.slots,
        default=model is gateway.models.default,
        codec=codes
        and Codec(
            sample_rate=codes.sample_rate,
            frame_samples=codes.frame_samples,
            codebook_sizes=list(codes.sizes),
            can_decode=codes.decodes,
        ),
    )
